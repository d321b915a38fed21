// Mutators in audit mode. Each works out its edit and says where it would fall, and none is sent.

import { changedPaths } from "../values/diff.ts";
import type { Review } from "./context.ts";
import type { Duty } from "./contract.ts";
import type { Decision, Finding } from "./decision.ts";
import type { Mutator } from "./handler.ts";
import { runMutators } from "./mutate.ts";

const PATHS_SHOWN = 6;
const PATHS_LOGGED = 50;

export function isShadow({ mode }: Duty): boolean {
  return mode === "audit";
}

/** Shadows run last, so that no edit which is sent can depend on theirs. They do see one another's. */
export async function runWithShadows(duties: readonly Duty<Mutator>[], review: Review): Promise<Decision> {
  const decision = await runMutators(
    duties.filter((duty) => !isShadow(duty)),
    review,
  );
  let { object } = decision;
  for (const duty of duties.filter(isShadow)) {
    const tried = await runMutators([duty], { ...review, request: { ...review.request, object } });
    const paths = changedPaths(object, tried.object);
    decision.findings.push(...tried.findings, ...(paths.length > 0 ? [findingOf(duty, paths)] : []));
    ({ object } = tried);
  }
  return decision;
}

function findingOf({ handler }: Duty, paths: string[]): Finding {
  return {
    handler: handler.name,
    effect: "audit",
    message: describeEdit(paths),
    edits: paths.slice(0, PATHS_LOGGED),
  };
}

/** Names fields and never values, which can be credentials. */
export function describeEdit(paths: readonly string[]): string {
  const more = paths.length > PATHS_SHOWN ? ` and ${paths.length - PATHS_SHOWN} more` : "";
  return `would change ${paths.slice(0, PATHS_SHOWN).join(", ")}${more}`;
}
