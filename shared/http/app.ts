import type { Context } from "hono";
import { Hono } from "hono/tiny";
import { handlersOf, type Cluster, type Config } from "../admission/config.ts";
import { usableMs } from "../admission/context.ts";
import type { Decision } from "../admission/decision.ts";
import type { Phase } from "../admission/engine.ts";
import type { Handler } from "../admission/handler.ts";
import { ReviewBudget } from "../admission/review-budget.ts";
import type { FactStore } from "../lookups/store.ts";
import { isPending, type Awaitable } from "../values/awaitable.ts";
import { framesOf, summarizeError } from "../values/errors.ts";
import { isRetired, NO_TOKEN_CLOSED, URL_FORMAT } from "./addresses.ts";
import { readBody, Rejection } from "./body.ts";
import {
  fingerprint,
  isUsableSecret,
  MIN_SECRET_LENGTH,
  type Bindings,
  type Purpose,
} from "./credentials.ts";
import { decodeReview } from "./envelope.ts";
import { createEnvironment, isSameBindings, type Environment } from "./environment.ts";
import { accessFacts, factAges, listFeeds } from "./facts-routes.ts";
import { createFleet, type Grant, type Member } from "./fleet.ts";
import { errorLine, logLineOf } from "./log.ts";
import { outcomesOf, type Outcomes } from "./outcomes.ts";
import { FACTS_ID, PROBE_ID, probeDecision } from "./probe.ts";
import { encodeResponse } from "./response.ts";
import { rulesOf, type BuildDigests, type ClusterRules } from "./rules.ts";

export type App = Hono<{ Bindings: Bindings }>;
export type Exchange = Context<{ Bindings: Bindings }>;

export interface Build {
  /** Lets commands tell when a deploy has arrived. */
  version: string;
  /** A function, so that a new isolate does not spend time on them. */
  digests?: () => BuildDigests;
}

/** What differs between Workers and Node. */
export interface Host extends Build {
  log(line: string): void;
  sourceAddress(c: Exchange): string | undefined;
  factStore(bindings: Bindings): FactStore | undefined;
  /** Reads the body of an authenticated review, or sheds it by giving the answer instead. */
  readReview?: (c: Exchange, cluster: Cluster) => Promise<string | Response>;
  /** Lets work go on after its request has ended, on a host that would drop it. */
  keepAlive?: (c: Exchange, work: Promise<unknown>) => void;
  /** Wraps a handler, once for each cluster that calls. */
  instrument?: (handler: Handler, cluster: Cluster) => Handler;
  /** Told of each review that is answered. It must not throw. */
  measure?: (c: Exchange, measurement: Measurement) => void;
}

/** Holds nothing from the request, so that no metric's label can. */
export interface Measurement {
  cluster: Cluster;
  phase: Phase;
  outcomes: Outcomes | undefined;
  ms: number;
  environment: Environment;
}

/** The answer to `GET /v1/CLUSTER/status`. */
export interface FunctionStatus {
  version: string;
  clusters: string[];
  /** For the cluster that asked. */
  rules?: ClusterRules;
}

const URL_GRANTS = {
  mutate: [
    ["review", "all"],
    ["closed-mutate", "closed"],
  ],
  validate: [
    ["closed-validate", "closed"],
    ["review", "all"],
  ],
} as const;

const JSON_RESPONSE = { headers: { "content-type": "application/json" } };

/** The function: authenticate, bound, decode, decide, answer. */
export function createApp(config: Config, host: Host): App {
  const memberOf = createFleet(config, host.instrument);
  let environment: Environment | undefined;

  function environmentOf({ env }: Exchange): Environment {
    if (environment && isSameBindings(environment.bindings, env)) return environment;
    return (environment = createEnvironment(env, handlersOf(config), host.factStore(env)));
  }

  /** Undefined for a caller that is not this cluster's API server. */
  function grantOf(
    c: Exchange,
    member: Member,
    phase: Phase,
    urlToken: string,
  ): Awaitable<Grant | undefined> {
    if (member.isSource?.(host.sourceAddress(c)) === false) return undefined;
    const { keyring } = environmentOf(c);
    if (member.cluster.auth !== "bearer") return keyring.grantOf(urlToken, URL_GRANTS[phase], member.cluster);
    // Any URL token will do here, so that a cluster can switch while its old URLs are live.
    const grant = urlToken === NO_TOKEN_CLOSED ? "closed" : "all";
    return keyring.grantOf<Grant>(bearerOf(c), [["bearer", grant]], member.cluster);
  }

  async function review(c: Exchange, phase: Phase): Promise<Response> {
    const startedAt = performance.now();
    const timeoutSeconds = timeoutOf(c.req.url);
    if (!isUsableSecret(c.env.POSTERN_SECRET)) return withoutSecret(c);

    const { cluster: name = "", token = "", ids = "" } = c.req.param();
    const member = memberOf(name);
    const pending = member && grantOf(c, member, phase, token);
    const grant = isPending(pending) ? await pending : pending;
    if (!member || !grant) return c.notFound();

    const body = await (host.readReview?.(c, member.cluster) ?? readBody(c.req.raw));
    if (typeof body !== "string") return body;
    const request = decodeReview(body);
    if (ids.startsWith(`${PROBE_ID}.`))
      return new Response(encodeResponse(request, await probe(c, member, grant, ids)), JSON_RESPONSE);

    const review = {
      request,
      cluster: member.cluster,
      deadline: startedAt + usableMs(timeoutSeconds),
      budget: new ReviewBudget(startedAt + timeoutSeconds * 1000),
      lookups: environmentOf(c).lookups,
      keepAlive: (work: Promise<unknown>) => host.keepAlive?.(c, work),
      annotations: [],
    };
    const decision = await member.group(grant, phase, ids)(review);
    const outcomes = outcomesOf(decision);
    const answer = encodeResponse(request, decision, review.annotations, outcomes);
    if (outcomes) {
      host.log(logLineOf(review, decision, outcomes));
      member.noteErrors(decision);
    }
    host.measure?.(c, {
      cluster: member.cluster,
      phase,
      outcomes,
      ms: performance.now() - startedAt,
      environment: environmentOf(c),
    });
    return new Response(answer, JSON_RESPONSE);
  }

  async function probe(c: Exchange, member: Member, grant: Grant, idList: string): Promise<Decision> {
    const words = idList.split(".");
    const ids = words.filter((word) => ![PROBE_ID, FACTS_ID, ""].includes(word));
    const unknown = member.missingAmong(ids, grant);
    const report = {
      version: host.version,
      unknown,
      retired: unknown.filter((id) => isRetired(id, config.retired)),
    };
    if (grant === "closed") return probeDecision(report);
    return probeDecision({
      ...report,
      notClosed: member.missingAmong(ids, "closed"),
      errorAges: member.errorAges(),
      address: host.sourceAddress(c),
      factAges: words.includes(FACTS_ID) ? await factAges(member.cluster, environmentOf(c)) : undefined,
      bearer: bearerOf(c) === "" ? undefined : await fingerprint(bearerOf(c)),
    });
  }

  function status(c: Exchange, cluster: Cluster): Response {
    const duties = memberOf(cluster.name)?.engine.duties ?? [];
    const rules = host.digests && rulesOf(cluster, duties, host.digests());
    return c.json({
      version: host.version,
      clusters: Object.keys(config.clusters),
      rules,
    } satisfies FunctionStatus);
  }

  /** A route for Postern's own commands, which hold a credential that no API server has. */
  function guarded(
    purpose: Purpose,
    handle: (c: Exchange, cluster: Cluster, environment: Environment) => Response | Promise<Response>,
  ): (c: Exchange) => Promise<Response> {
    return async (c) => {
      if (!isUsableSecret(c.env.POSTERN_SECRET)) return withoutSecret(c);
      const member = memberOf(c.req.param("cluster") ?? "");
      return member &&
        (await environmentOf(c).keyring.grantOf(bearerOf(c), [[purpose, true]], member.cluster))
        ? handle(c, member.cluster, environmentOf(c))
        : c.notFound();
    };
  }

  const app: App = new Hono({ getPath: pathBelowBase });
  const cluster = `/${URL_FORMAT}/:cluster`;
  app.post(`${cluster}/:token/validate/:ids`, (c) => review(c, "validate"));
  app.post(`${cluster}/:token/mutate/:ids`, (c) => review(c, "mutate"));
  app.get(`${cluster}/status`, guarded("status", status));
  app.get(`${cluster}/facts`, guarded("facts", listFeeds));
  app.on(["GET", "PUT", "DELETE"], `${cluster}/facts/:feed/:name`, guarded("facts", accessFacts));
  app.get("/healthz", (c) => (isUsableSecret(c.env.POSTERN_SECRET) ? c.text("ok\n") : withoutSecret(c)));
  app.notFound((c) => c.text("not found\n", 404));
  app.onError((error, c) => {
    const rejected = error instanceof Rejection;
    const cause = rejected ? error.message : summarizeError(error);
    const frames = rejected ? undefined : framesOf(error);
    host.log(errorLine({ cluster: c.req.param("cluster"), error: cause, frames }));
    return c.text(`${cause}\n`, rejected ? error.status : 500);
  });
  return app;
}

function bearerOf(c: Exchange): string {
  return c.req.header("authorization")?.replace(/^Bearer /i, "") ?? "";
}

function withoutSecret(c: Exchange): Response {
  return c.text(`POSTERN_SECRET is not set, or is shorter than ${MIN_SECRET_LENGTH} characters\n`, 503);
}

/** The API server says how long it will wait. Without that, each handler has its own timeout. */
function timeoutOf(url: string): number {
  const at = url.lastIndexOf("?timeout=");
  const seconds = at < 0 ? 30 : Number.parseFloat(url.slice(at + "?timeout=".length));
  return seconds > 0 ? Math.min(seconds, 30) : 30;
}

/** The function may be mounted below a path, such as a Worker route or an Ingress prefix. */
function pathBelowBase({ url }: Request): string {
  const query = url.indexOf("?");
  const path = url.slice(url.indexOf("/", "https://".length), query < 0 ? undefined : query);
  const start = path.indexOf(`/${URL_FORMAT}/`);
  return start < 0 ? path.slice(path.lastIndexOf("/")) : path.slice(start);
}
