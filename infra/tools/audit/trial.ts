// Runs a build that is about to be deployed over a sample of a cluster's stored objects.

import pMap from "p-map";
import { handlersOf, type Cluster } from "../../../shared/admission/config.ts";
import type { Finding } from "../../../shared/admission/decision.ts";
import type { Handler, Match } from "../../../shared/admission/handler.ts";
import type { UnknownObject } from "../../../shared/kubernetes/objects.ts";
import { NAMESPACE_NAME_LABEL, selectorMatches } from "../../../shared/kubernetes/selectors.ts";
import { groupBy } from "../../../shared/values/collections.ts";
import { failOn } from "../../base/failure.ts";
import { note, plural, printable } from "../../base/terminal.ts";
import type { Target } from "../../fleet/targets.ts";
import { exemptNamespaces } from "../../manifests/exemptions.ts";
import type { Verdict } from "../../offline/admission.ts";
import type { Project } from "../../project/project.ts";
import { environmentOf } from "../../project/secrets.ts";
import { creationRulesOf } from "./listings.ts";
import { CONCURRENCY, startReplay, type Replay } from "./replay.ts";
import { sampleOf, type Scope } from "./sample.ts";

/** One handler's failure to judge one object. */
interface Mishap {
  handler: string;
  object: string;
  cause: string;
  /** False when it says more about this machine than about the handler. */
  isBreak: boolean;
}

const EXAMPLES_FOR_EACH_HANDLER = 3;
/** The function may have secrets, facts and a network that this machine lacks. */
const FAILED_LOOKUP =
  /the secret \w+ is not set|the lookup at \S+ failed|there are no \w+ facts|the registry \S+ (?:is unreachable|refuses access|has no such image)/;

/** Rejects if one of the named handlers breaks. */
export async function tryBuild(
  { config, root }: Project,
  target: Target,
  names: readonly string[],
): Promise<void> {
  const all = handlersOf(config);
  const named = all.filter(({ name }) => names.includes(name));
  const creations = creationRulesOf(named, target.cluster, { everyMutation: true });
  if (creations.length === 0) return;
  // The other mutators run too, because the named handlers get their result.
  const handlers = all.filter((one) => one.type === "mutator" || named.includes(one));
  const options = { config: { ...config, handlers }, bindings: environmentOf(root) };
  const replay = await startReplay(target, creations, options);
  const namespaces = [...(replay.labels?.keys() ?? [])];

  const mishaps: Mishap[] = [];
  let tried = 0;
  for (const listing of replay.listings) {
    const concerned = named.filter(({ name }) => listing.handlers.has(name));
    const scopes = scopesOf(concerned, target.cluster, replay);
    async function judge(object: UnknownObject): Promise<void> {
      const verdict = await replay.admit(object, listing);
      if (verdict.reached.some(({ duty }) => concerned.some(({ name }) => name === duty.handler.name)))
        tried++;
      mishaps.push(...mishapsIn(verdict, object, handlers, replay));
    }
    await sampleOf(replay.api, listing.kind, scopes, namespaces).then(
      (sample) => pMap(sample, judge, { concurrency: CONCURRENCY }),
      (error: unknown) => replay.missListing(listing, error),
    );
  }

  const halts = ({ handler, isBreak }: Mishap): boolean => isBreak && names.includes(handler);
  const notes = [
    `tried ${plural(creations.length, "handler")} on ${plural(tried, "stored object")}`,
    ...replay.gaps.map(({ message }) => `not tried: ${message}`),
    ...examplesOf(mishaps.filter((one) => !halts(one))).map((example) => `not tried: ${example}`),
  ];
  for (const text of notes) note(printable(`${target.name}: ${text}`));
  failOn("the new build breaks on stored objects:", examplesOf(mishaps.filter(halts)).map(printable));
}

/** Handlers that choose namespaces in the same way share one. */
function scopesOf(handlers: readonly Handler[], cluster: Cluster, { labels }: Replay): Scope[] {
  const distinct = new Map<string, Match>();
  for (const { match } of handlers)
    distinct.set(JSON.stringify([match.namespaces, match.excludeNamespaces, match.namespaceSelector]), match);
  return [...distinct.values()].map(({ namespaces, excludeNamespaces = [], namespaceSelector }) => {
    const excluded = new Set([...exemptNamespaces(cluster), ...excludeNamespaces]);
    return (name) =>
      !excluded.has(name) &&
      (namespaces?.includes(name) ?? true) &&
      selectorMatches(namespaceSelector, { ...labels?.get(name), [NAMESPACE_NAME_LABEL]: name });
  });
}

function mishapsIn(
  { findings, unjudged, screenFaults }: Verdict,
  { kind, metadata: { namespace, name } }: UnknownObject,
  handlers: readonly Handler[],
  { secretFacts }: Replay,
): Mishap[] {
  const object = `${kind} ${namespace ? `${namespace}/` : ""}${name}`;
  const mishaps = unjudged.map(({ handler, message }) => ({
    handler,
    object,
    cause: message,
    isBreak: false,
  }));
  for (const { handler, message } of screenFaults)
    mishaps.push({ handler, object, cause: message, isBreak: true });
  for (const finding of findings) {
    const handler = handlers.find((one) => one.name === finding.handler);
    if (!handler || finding.error === undefined || finding.exception) continue;
    // An error can quote part of a value, as JSON.parse does, so hiding whole values would not do.
    const sawSecret =
      kind === "Secret" ||
      Boolean(handler.needs?.secrets?.length) ||
      (secretFacts.length > 0 && Boolean(handler.needs?.kinds?.length));
    const cause = sawSecret ? finding.error : finding.message.replace(/^failed( and was skipped)?: /, "");
    const isUnconverted = unjudged.some((one) => one.handler === handler.name);
    mishaps.push({
      handler: handler.name,
      object,
      cause,
      isBreak: !isUnconverted && isOwnFault(handler, finding),
    });
  }
  return mishaps;
}

function isOwnFault(handler: Handler, { message, error = "" }: Finding): boolean {
  if (FAILED_LOOKUP.test(message)) return false;
  // A firewall drops a lookup without an answer.
  if (handler.needs?.hosts?.length && error.startsWith("no result within its deadline")) return false;
  // A stored object has had its edits, and such a mutator need not bear a second call.
  return !(handler.type === "mutator" && handler.once && error === "invalid edit");
}

/** One line for each of a handler's first few distinct causes. */
function examplesOf(mishaps: readonly Mishap[]): string[] {
  return [...groupBy(mishaps, ({ handler }) => handler)].flatMap(([handler, own]) =>
    [...groupBy(own, ({ cause }) => cause)].slice(0, EXAMPLES_FOR_EACH_HANDLER).map(([cause, same]) => {
      const [first, ...others] = same.map(({ object }) => object).sort();
      return `${handler} on ${first}${others.length > 0 ? ` and ${others.length} more` : ""}: ${cause}`;
    }),
  );
}
