// A digest of each handler's screen. A configuration and a build both carry them, so anyone can tell whether they agree.

import type { Cluster, Config } from "../../shared/admission/config.ts";
import { dutiesOf, type Duty } from "../../shared/admission/contract.ts";
import { exceptionsFor } from "../../shared/admission/exceptions.ts";
import type { Handler } from "../../shared/admission/handler.ts";
import { unique } from "../../shared/values/collections.ts";
import { shortHash } from "../../shared/values/hash.ts";
import { withValue } from "../../shared/values/json.ts";
import type { Configuration } from "../kube/webhook.ts";
import { casesOf } from "./screens/duties.ts";
import { digestOf } from "./screens/logic/digest.ts";
import { TRUE } from "./screens/logic/formula.ts";
import { joined } from "./screens/screen.ts";

export const SCREENS_ANNOTATION = "postern.dev/screens";

/** That of its code, and after a `+` that of its exceptions. Undefined if it is sent every request. */
export function screenDigestOf(handler: Handler, config: Config, cluster: Cluster): string | undefined {
  const duties = dutiesOf(handler, cluster);
  if (duties.length === 0 || cluster.screen === false) return undefined;
  // The mutators that a template meets have digests of their own.
  const digest = digestOf(joined(duties.flatMap((duty) => casesOf(duty, cluster, []))));
  const exceptions = exceptionsFor(config.exceptions ?? [], handler, cluster).map(
    ({ namespace, name, image, user, expires }) => [namespace, name, image, user, expires],
  );
  if (exceptions.length > 0) return `${digest}+${shortHash(JSON.stringify(exceptions))}`;
  return digest === digestOf(TRUE) ? undefined : digest;
}

export function withoutExceptions(digest: string | undefined): string {
  return digest?.split("+")[0] ?? digestOf(TRUE);
}

/** `duties` are those of the configuration's screened webhooks. */
export function withScreenDigests(
  configuration: Configuration,
  duties: readonly Duty[],
  config: Config,
  cluster: Cluster,
): Configuration {
  const entries = unique(duties.map(({ handler }) => handler)).flatMap((handler) => {
    const digest = screenDigestOf(handler, config, cluster);
    return digest === undefined ? [] : `${shortHash(handler.name)}=${digest}`;
  });
  if (entries.length === 0) return configuration;
  return withValue(configuration, ["metadata", "annotations", SCREENS_ANNOTATION], entries.sort().join(" "));
}

/** By the hash of each handler's name. */
export function screenDigestsIn(configurations: readonly Configuration[]): Map<string, string> {
  const text = configurations.map(({ metadata }) => metadata.annotations?.[SCREENS_ANNOTATION]).join(" ");
  return new Map(Array.from(text.matchAll(/(\w+)=(\S+)/g), ([, hash = "", digest = ""]) => [hash, digest]));
}
