import * as z from "zod";
import {
  allowsLookups,
  clustersOf,
  handlersOf,
  refersTo,
  type Cluster,
  type Config,
} from "../../shared/admission/config.ts";
import { dutiesOf, includesPods, operationsOf } from "../../shared/admission/contract.ts";
import type { Handler } from "../../shared/admission/handler.ts";
import type { Configured } from "../../shared/admission/presets.ts";
import { resolveKind } from "../../shared/kubernetes/kinds.ts";
import { OPERATIONS } from "../../shared/kubernetes/review.ts";
import { ruleFor } from "../../shared/kubernetes/rules.ts";
import { asNeed, keyOfKind } from "../../shared/lookups/feeds.ts";
import { shortHash } from "../../shared/values/hash.ts";
import { isRecord } from "../../shared/values/json.ts";
import { formatIssue, issuesOf } from "../base/issues.ts";
import { didYouMean } from "../base/suggestions.ts";
import { NEVER_SENT } from "../kube/matching.ts";
import { rulesOverlap } from "../kube/rules.ts";
import { ALWAYS_EXEMPT, SYSTEM_NAMESPACES } from "../manifests/exemptions.ts";
import { namesSecrets, secretsMayLeave } from "../manifests/secrets.ts";
import { schemaOfPodPart } from "./api-types.ts";
import { findEndpointMistakes } from "./endpoints.ts";
import { findExceptionMistakes } from "./exceptions.ts";
import { inspect } from "./inspection.ts";
import { configSchema, handlerSchema } from "./schema.ts";

/** Everything that is wrong with a config, each naming the handler and the field. */
export function findMistakes(value: unknown): string[] {
  if (!isRecord(value)) return ["the default export must be defineConfig({ ... })"];
  const handlers: unknown[] = Array.isArray(value.handlers) ? value.handlers.flat() : [];
  const malformed = [
    ...issuesOf(configSchema, value).map(formatIssue),
    ...handlers.flatMap((handler, index) =>
      shapeMistakes(handler).map((mistake) => `${labelOf(handler, index)}: ${mistake}`),
    ),
  ];
  if (malformed.length > 0) return malformed;

  return findConflicts(value as unknown as Config);
}

/** What is wrong with a config that has the right shape, once it holds the handlers of its policies too. */
export function findConflicts(config: Config): string[] {
  const clusters = clustersOf(config);
  return [
    ...findEndpointMistakes(config),
    ...handlersOf(config)
      .filter(({ name }) => config.retired?.includes(name))
      .map(({ name }) => `retired: "${name}" is still a handler; remove it from one of the two`),
    ...nameMistakes(handlersOf(config)),
    ...findExceptionMistakes(config),
    ...handlersOf(config).flatMap((handler, index) =>
      [
        ...inspect(handler, clusters).mistakes,
        ...kindMistakes(handler),
        ...(handler.rules ? [] : contractMistakes(handler)),
        ...clusterMistakes(handler, clusters),
        ...lookupMistakes(handler, clusters),
      ].map((mistake) => `${labelOf(handler, index)}: ${mistake}`),
    ),
  ];
}

function labelOf(handler: unknown, index: number): string {
  return isRecord(handler) && typeof handler.name === "string"
    ? `handler "${handler.name}"`
    : `handlers[${index}]`;
}

function shapeMistakes(handler: unknown): string[] {
  if (!isRecord(handler) || handler.type === undefined) {
    return ["is not a handler; make one with mutator() or validator(), or call the built-in"];
  }
  const { options } = handler as Configured;
  const optionIssues = options ? issuesOf(options.schema(z, schemaOfPodPart), options.values) : [];
  // `mutator()` turns its `mutate` into `rewrite`, and is by far the more common.
  return [...issuesOf(handlerSchema, handler), ...optionIssues].map((issue) =>
    formatIssue(issue).replace(/^rewrite:/, "mutate:"),
  );
}

/** URLs identify handlers by a hash of the name, so the hashes must differ too. */
function* nameMistakes(handlers: readonly Handler[]): Iterable<string> {
  const names = new Map<string, string>();
  for (const { name } of handlers) {
    const other = names.get(shortHash(name));
    if (other === name) yield `handler "${name}": name: is used twice; give each handler its own`;
    else if (other) yield `handler "${name}": name: has the same hash as "${other}"; rename one`;
    names.set(shortHash(name), name);
  }
}

function* kindMistakes({ type, match }: Handler): Iterable<string> {
  for (const [index, kind] of match.kinds.entries()) {
    const field = `match.kinds[${index}]`;
    const name = typeof kind === "string" ? kind : kind.kind;
    const operations = operationsOf(match, kind);
    if (operations.length === 0) yield `${field}: none of match.operations ever happens to ${name}`;
    if (kind === "*") continue;

    const rule = ruleFor(resolveKind(kind), OPERATIONS);
    if (rulesOverlap(rule, NEVER_SENT)) yield `${field}: the API server never sends ${name} to a webhook`;
    if (ALWAYS_EXEMPT.some((exempt) => rulesOverlap(rule, exempt))) {
      yield `${field}: ${name} is exempt, because a cluster needs it to recover`;
    }
    if (type === "mutator" && includesPods(kind) && !operations.includes("CREATE")) {
      yield `match.operations: pods are mutated on CREATE only`;
    }
  }
}

function* contractMistakes(handler: Handler): Iterable<string> {
  const { kinds, operations = [], namespaces = [], conditions = [] } = handler.match;
  for (const name of namespaces.filter((one) => SYSTEM_NAMESPACES.includes(one))) {
    yield `match.namespaces: ${name} is exempt, because a cluster needs it to recover`;
  }
  if (handler.type === "mutator") {
    if (operations.includes("DELETE")) yield "match.operations: a DELETE has no object to mutate";
    const isOnlyPods = kinds.every((kind) => kind !== "*" && includesPods(kind));
    if (operations.includes("UPDATE") && isOnlyPods && !handler.editsRunningPods) {
      yield "match.operations: pods are mutated on CREATE only";
    }
  } else if (handler.controllers !== undefined && handler.controllers !== "off") {
    if (!kinds.some((kind) => kind !== "*" && includesPods(kind)))
      yield "controllers: applies only to a validator of Pods";
    if (conditions.length > 0)
      yield 'controllers: must be "off" with match.conditions, which are about pods and not workloads';
  }
}

function* clusterMistakes(handler: Handler, clusters: readonly Cluster[]): Iterable<string> {
  const mode = typeof handler.mode === "object" ? handler.mode : {};
  const references = [
    ...(handler.match.clusters ?? []).map((reference) => ({ field: "match.clusters", reference })),
    ...Object.keys(mode).flatMap((reference) =>
      reference === "default" ? [] : { field: "mode", reference },
    ),
  ];
  for (const { field, reference } of references) {
    if (clusters.some((cluster) => refersTo(reference, cluster))) continue;
    yield `${field}: no cluster is "${reference}"${didYouMean(
      reference,
      clusters.map(({ name }) => name),
    )}`;
  }

  const namesSecret = (cluster: Cluster): boolean =>
    dutiesOf(handler, cluster).some(({ rules }) => namesSecrets(rules));
  const withholding = clusters.find((cluster) => !secretsMayLeave(cluster) && namesSecret(cluster));
  if (withholding) {
    yield `match.kinds: Secrets would leave cluster "${withholding.name}"; set sendSecrets: true there, or narrow match.clusters`;
  }
}

function* lookupMistakes(handler: Handler, clusters: readonly Cluster[]): Iterable<string> {
  const { hosts = [], kinds = [], secrets = [] } = handler.needs ?? {};
  if (hosts.length + kinds.length + secrets.length === 0) return;
  const served = clusters.filter((cluster) =>
    dutiesOf(handler, cluster).some((duty) => duty.handler === handler),
  );

  const withholding = served.find((cluster) => !secretsMayLeave(cluster));
  if (withholding && kinds.some((need) => keyOfKind(asNeed(need).kind) === keyOfKind("Secret"))) {
    yield `needs.kinds: Secrets would leave cluster "${withholding.name}"; set sendSecrets: true there, or narrow match.clusters`;
  }
  const open = served.find((cluster) => !allowsLookups(cluster));
  if (open) {
    yield `needs: any user of cluster "${open.name}" can learn its URL, forge reviews and read what is looked up; give it auth: "bearer" or sourceAddresses, or accept that with trustUrlToken: true`;
  }
}
