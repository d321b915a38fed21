import type { Call } from "../../admission/context.ts";
import type { Handler, Match, Mutator, Validator, Violation } from "../../admission/handler.ts";
import type { ReviewedObject } from "../../kubernetes/review.ts";
import type { Rule } from "../../kubernetes/rules.ts";
import type { Awaitable } from "../../values/awaitable.ts";
import type { Modules } from "./modules.ts";

type HandlerSettings = Pick<
  Handler,
  | "name"
  | "partOf"
  | "type"
  | "mode"
  | "failurePolicy"
  | "timeoutSeconds"
  | "needs"
  | "customKinds"
  | "screen"
> &
  Pick<Mutator, "podRules" | "once" | "repeats" | "runsLast">;

/** Why a policy passed over a request. An audit lists such objects as excused. */
export const EXCEPTED = "a PolicyException covers it";

/** One handler as the build leaves it: checked, parsed, and plain JSON. */
export interface Policy<Body = unknown> extends HandlerSettings {
  /** The name of the module that runs its body. */
  runner: string;
  rules: Rule[];
  match: Omit<Match, "kinds">;
  body: Body;
}

/** Gives a validator's violations, or a mutator's new object. */
export type Run = (object: ReviewedObject, call: Call) => Awaitable<readonly Violation[] | ReviewedObject>;

export type Runner<Body, Needed = Modules> = (policy: Policy<Body>, modules: Needed) => Run;

/** Each policy is compiled when a request first matches it, so a new isolate pays only for those. */
export function handlersFor(policies: readonly Policy[], modules: Record<string, unknown>): Handler[] {
  return policies.map((policy): Handler => {
    const { runner, type, body: _, match, ...rest } = policy;
    const settings = { ...rest, match: { ...match, kinds: [] } };
    let compiled: Run | undefined;
    const run: Run = (object, call) => {
      compiled ??= (modules[runner] as Runner<unknown>)(policy, modules);
      return compiled(object, call);
    };
    if (type === "mutator") return { ...settings, type, rewrite: run as Mutator["rewrite"] };
    const validate = run as Validator["validate"];
    return { ...settings, type, validate, neverEdits: true, judgesOldViolators: true };
  });
}
