// What a runtime gives the function.

import type { Cluster } from "../admission/config.ts";
import type { Phase } from "../admission/engine.ts";
import type { Handler } from "../admission/handler.ts";
import type { FactStore } from "../lookups/store.ts";
import type { Bindings } from "./credentials.ts";
import type { Environment } from "./environment.ts";
import type { Outcomes } from "./outcomes.ts";
import type { BuildDigests } from "./rules.ts";

export interface Build {
  /** Lets commands tell when a deploy has arrived. */
  version: string;
  /** A function, so that a new isolate does not spend time on them. */
  digests?: () => BuildDigests;
}

/** What differs between hosts. */
export interface Host extends Build {
  log(line: string): void;
  factStore(bindings: Bindings): FactStore | undefined;
  /** Of a review that arrives as a Web request. */
  sourceAddress?: (request: Request) => string | undefined;
  /** Wraps a handler, once for each cluster that calls. */
  instrument?: (handler: Handler, cluster: Cluster) => Handler;
  /** Told of each review that is answered. It must not throw. */
  measure?: (measurement: Measurement, exchange: Exchange) => void;
}

/** As much of an HTTP request as a review needs. */
export interface Exchange {
  readonly bindings: Bindings;
  authorization(): string | undefined;
  sourceAddress(): string | undefined;
  /** Is called only for a caller that has been authenticated. It sheds the review by giving the reply instead. */
  readBody(cluster: Cluster): Promise<string | Reply>;
  /** Lets work go on after its request has ended, on a host that would drop it. */
  keepAlive?: (work: Promise<unknown>) => void;
}

export interface Reply {
  status: number;
  type: string;
  body: string;
  /** Has the API server send the review again at once, in the hope of reaching another instance. */
  isRetried?: boolean;
}

/**
 * An API server resolves a name again only for a new connection, so an instance that cannot serve ends the one
 * it has. A refusal of the body does not, because its sender may still be writing.
 */
export function headersOf({ status, type, isRetried }: Reply): Record<string, string> {
  if (status < 500 && status !== 404) return { "content-type": type };
  return { "content-type": type, connection: "close", ...(isRetried && { "retry-after": "0" }) };
}

export function textReply(status: number, line: string): Reply {
  return { status, type: "text/plain; charset=UTF-8", body: `${line}\n` };
}

/** Holds nothing from the request, so that no metric's label can. */
export interface Measurement {
  cluster: Cluster;
  phase: Phase;
  outcomes: Outcomes | undefined;
  ms: number;
  environment: Environment;
}
