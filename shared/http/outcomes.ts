import { isAllowed, type Decision, type Finding } from "../admission/decision.ts";
import { groupBy, unique } from "../values/collections.ts";

/** What a handler can have done to a request. A review goes by the first of these that any handler had. */
export const OUTCOMES = [
  "denied",
  "failed-closed",
  "failed-open",
  "warned",
  "audited",
  "excepted",
  "patched",
] as const;

export type Outcome = (typeof OUTCOMES)[number];

/** Handlers' names by what they did. The log, the audit annotations and the metrics all tell this one story. */
export type Outcomes = Partial<Record<Outcome, string[]>>;

const BY_EFFECT = { deny: "denied", warn: "warned", audit: "audited" } as const;

/** Undefined for a plain admission. */
export function outcomesOf(decision: Decision): Outcomes | undefined {
  const { findings, patchedBy } = decision;
  if (findings.length === 0 && patchedBy.length === 0) return undefined;
  const outcomes: Outcomes = {};
  for (const [outcome, alike] of groupBy(findings, outcomeOf))
    outcomes[outcome] = unique(alike.map(({ handler }) => handler));
  // A denial carries no patch.
  if (patchedBy.length > 0 && isAllowed(decision)) outcomes.patched = patchedBy;
  return outcomes;
}

function outcomeOf({ effect, error, exception }: Finding): Outcome {
  if (exception) return "excepted";
  if (error === undefined) return BY_EFFECT[effect];
  return effect === "deny" ? "failed-closed" : "failed-open";
}

export function reviewOutcome(outcomes: Outcomes | undefined): Outcome | "admitted" {
  return (outcomes && OUTCOMES.find((outcome) => outcomes[outcome])) ?? "admitted";
}
