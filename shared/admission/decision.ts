import type { ReviewedObject } from "../kubernetes/review.ts";
import { isExhaustion } from "../values/budget.ts";
import { describeError, framesOf, summarizeError } from "../values/errors.ts";
import type { Duty } from "./contract.ts";

/** What one handler had to say about a request. */
export interface Finding {
  handler: string;
  /** `deny` refuses the request, `warn` tells whoever made it, and `audit` is only recorded. */
  effect: "deny" | "warn" | "audit";
  message: string;
  path?: string;
  /** Set when the handler broke rather than objected: the cause, free of object contents. */
  error?: string;
  /** The error is that a limit was passed, which whoever wrote the object can bring about. */
  isPastLimit?: true;
  /** Where it crashed, for the log. */
  frames?: string[];
  /** The paths that a mutator in audit mode would have edited. */
  edits?: string[];
  /** Set when one of the config's exceptions excused it. */
  exception?: { index: number; reason: string };
}

export interface Decision {
  findings: Finding[];
  /** The mutators that changed something. */
  patchedBy: string[];
  /** The object after every edit that stands. */
  object: ReviewedObject | undefined;
}

export function isAllowed({ findings }: Pick<Decision, "findings">): boolean {
  return !findings.some(({ effect }) => effect === "deny");
}

/** Applies a handler's failure policy to an error of its own. */
export function errorFinding({ handler, mode, failurePolicy }: Duty, error: unknown): Finding {
  const enforced = failurePolicy === "Fail" ? "deny" : "warn";
  const effect = mode === "deny" ? enforced : "audit";
  const outcome = effect === "deny" ? "failed" : "failed and was skipped";
  return {
    handler: handler.name,
    effect,
    message: `${outcome}: ${describeError(error)}`,
    error: summarizeError(error),
    frames: framesOf(error),
    ...(isExhaustion(error) && { isPastLimit: true }),
  };
}

export function formatFinding({
  handler,
  message,
  path,
}: Pick<Finding, "handler" | "message" | "path">): string {
  return path ? `${handler}: ${message} (${path})` : `${handler}: ${message}`;
}
