import type { Kind, ObjectOf, ResourceKind } from "../kubernetes/kinds.ts";
import type { LabelSelector } from "../kubernetes/objects.ts";
import type { Operation, ReviewedObject } from "../kubernetes/review.ts";
import type { Rule } from "../kubernetes/rules.ts";
import type { Awaitable } from "../values/awaitable.ts";
import type { DeepReadonly } from "../values/freeze.ts";
import type { Context } from "./context.ts";
import { onDraft } from "./draft.ts";
import type { DeclaredIn, FactNeeds, Needs } from "./lookups.ts";

export type FailurePolicy = "Ignore" | "Fail";
export type Mode = "deny" | "warn" | "audit";

/**
 * One mode, or one for each cluster. A key is a cluster's name, a `label=value` that clusters carry,
 * or `default`, and they take precedence in that order.
 */
export type ModeSetting = Mode | Readonly<Record<string, Mode>>;

export interface Condition {
  name: string;
  /** CEL, evaluated by the API server. */
  expression: string;
}

/** Which requests a handler sees. Every field that is given must hold. */
export interface Match<K extends Kind = Kind> {
  kinds: readonly K[];
  /** CREATE and UPDATE unless given. Pods are mutated on CREATE only. */
  operations?: readonly Operation[];
  namespaces?: readonly string[];
  excludeNamespaces?: readonly string[];
  namespaceSelector?: LabelSelector;
  objectSelector?: LabelSelector;
  conditions?: readonly Condition[];
  /** Cluster names, or `label=value`. */
  clusters?: readonly string[];
}

export interface Violation {
  /** What is wrong, and what to change. */
  message: string;
  /** Where, such as `spec.containers[0].image`. */
  path?: string;
}

/** `N` is the list in `needs.kinds`. */
export interface HandlerOptions<K extends Kind = Kind, N extends FactNeeds = FactNeeds> {
  name: string;
  match: Match<K>;
  /** `deny` unless given. A mutator takes `audit`, in which its edit is logged and not sent. */
  mode?: ModeSetting;
  /** What happens when the function is away or the handler breaks. See docs/failure-modes.md. */
  failurePolicy?: FailurePolicy;
  timeoutSeconds?: number;
  needs?: Needs<N>;
  /** `false` has it called for every request that it matches, even one about which it is sure to say nothing. */
  screen?: boolean;
}

export interface MutatorOptions<K extends Kind, N extends FactNeeds = FactNeeds> extends HandlerOptions<
  K,
  N
> {
  /** Edits the object in place. It may be called twice for one request, and must have no side effects. */
  mutate: (object: ObjectOf<K>, context: Context<ObjectOf<K>, DeclaredIn<N>>) => unknown;
}

export interface PureMutatorOptions<K extends Kind, N extends FactNeeds = FactNeeds> extends HandlerOptions<
  K,
  N
> {
  /** Returns the object, or a copy that shares whatever did not change. It must not edit its argument. */
  rewrite(object: ObjectOf<K>, context: Context<ObjectOf<K>, DeclaredIn<N>>): Awaitable<ObjectOf<K>>;
}

export interface Enforcement {
  /** What a Pod validator does with the templates of workloads. */
  controllers?: "warn" | "deny" | "off";
}

export interface ValidatorOptions<K extends Kind, N extends FactNeeds = FactNeeds>
  extends HandlerOptions<K, N>, Enforcement {
  /** Returns every violation. The object is frozen, because other validators read it too. */
  validate: (
    object: DeepReadonly<ObjectOf<K>>,
    context: Context<DeepReadonly<ObjectOf<K>>, DeclaredIn<N>>,
  ) => Awaitable<readonly Violation[]>;
}

/** What a handler may have beyond the options that users write. */
interface HandlerBase extends HandlerOptions {
  /** The policy of which it is one rule. An exception for that covers it. */
  partOf?: string;
  /** Exactly the requests that it sees. Without them, they follow from `match.kinds` and `match.operations`. */
  rules?: Rule[];
  /** What the custom kinds in its `rules` are called, for the offline commands. */
  customKinds?: ResourceKind[];
}

export interface Mutator extends HandlerBase {
  type: "mutator";
  /** Further rules, for the workloads whose pod templates it edits. They fail as its rule for pods does. */
  podRules?: Rule[];
  /** It must not be called a second time for one request. */
  once?: boolean;
  /** Mutators with this run again, in order, until they change nothing more. */
  repeats?: boolean;
  /** It runs after the other mutators of its webhook, wherever the config lists it. */
  runsLast?: boolean;
  /** It also sees the updates of pods, which may change an image. */
  editsRunningPods?: boolean;
  /** Its edits are kept even if the API server would refuse them. */
  skipsEditChecks?: boolean;
  rewrite(object: ReviewedObject, context: Context): Awaitable<ReviewedObject>;
}

export interface Validator extends HandlerBase, Enforcement {
  type: "validator";
  /** Takes its place in a cluster that allows no lookups. */
  withoutLookups?: Validator;
  /** It is known to leave its arguments alone, which saves freezing them. */
  neverEdits?: boolean;
  /** It decides for itself which updates an old violator may make, so the engine excuses none. */
  judgesOldViolators?: boolean;
  validate(object: ReviewedObject, context: Context): Awaitable<readonly Violation[]>;
}

/** The one thing that the engine runs, whatever it was written in. */
export type Handler = Mutator | Validator;

/**
 * A handler that edits objects before they are stored.
 *
 * @example
 * const teamLabel = mutator({
 *   name: "team-label",
 *   match: { kinds: ["Pod"] },
 *   mutate(pod, { namespace }) {
 *     pod.metadata.labels ??= {};
 *     pod.metadata.labels.team ??= namespace;
 *   },
 * });
 */
export function mutator<const K extends Kind, const N extends FactNeeds = []>(
  options: MutatorOptions<K, N>,
): Mutator {
  const { mutate, ...rest } = options;
  const rewrite: PureMutatorOptions<K, N>["rewrite"] = (object, context) =>
    onDraft(object, (draft) => mutate(draft, context));
  // Anything but a function is passed on as it is, for the build to report.
  if (typeof mutate !== "function") return pureMutator({ ...rest, rewrite: mutate });
  // The build derives a screen from the edit itself.
  return pureMutator({ ...rest, rewrite: Object.assign(rewrite, { edit: mutate }) });
}

/**
 * A mutator that returns a new object instead of editing a draft. It is the faster of the two.
 *
 * @example
 * const noToken = pureMutator({
 *   name: "no-token",
 *   match: { kinds: ["Pod"] },
 *   rewrite: (pod) => withValue(pod, ["spec", "automountServiceAccountToken"], false),
 * });
 */
export function pureMutator<const K extends Kind, const N extends FactNeeds = []>(
  options: PureMutatorOptions<K, N>,
): Mutator {
  // The engine passes only objects of the matched kinds, which is what makes forgetting K sound.
  return { ...options, type: "mutator" } as Mutator;
}

/**
 * A handler that refuses objects.
 *
 * @example
 * const noHostNetwork = validator({
 *   name: "no-host-network",
 *   match: { kinds: ["Pod"] },
 *   validate: (pod) =>
 *     pod.spec.hostNetwork ? [{ message: "hostNetwork is not allowed", path: "spec.hostNetwork" }] : [],
 * });
 */
export function validator<const K extends Kind, const N extends FactNeeds = []>(
  options: ValidatorOptions<K, N>,
): Validator {
  return { ...options, type: "validator" } as Validator;
}
