import type { Review } from "../admission/context.ts";
import { isAllowed, type Decision, type Finding } from "../admission/decision.ts";
import type { Outcomes } from "./outcomes.ts";

/**
 * The log line of a review that was denied, warned about, excused, patched or met an error; a plain admission
 * has none. It holds identities only: a violation's message can quote the object, so it is left out.
 */
export function logLineOf({ request, cluster }: Review, decision: Decision, outcomes: Outcomes): string {
  const { findings } = decision;
  const errors = findings.filter(({ error }) => error !== undefined);
  const shadows = findings.filter(({ edits }) => edits);
  const level = findings.some(({ exception }) => !exception) ? "warn" : "info";
  return JSON.stringify({
    time: timestamp(),
    level: errors.length > 0 ? "error" : level,
    cluster: cluster.name,
    uid: request.uid,
    operation: request.operation,
    kind: request.kind.kind,
    subresource: request.subResource,
    namespace: request.namespace,
    name: request.name || request.object?.metadata?.generateName,
    user: request.userInfo?.username,
    dryRun: request.dryRun || undefined,
    allowed: isAllowed(decision),
    patched: outcomes.patched,
    denied: outcomes.denied,
    warned: outcomes.warned,
    audited: outcomes.audited,
    wouldPatch:
      shadows.length > 0 ? shadows.map(({ handler, edits }) => ({ handler, paths: edits })) : undefined,
    excepted: outcomes.excepted && exceptionsUsed(findings),
    errors:
      errors.length > 0
        ? errors.map(({ handler, error, frames }) => ({ handler, cause: error, frames }))
        : undefined,
  });
}

/** One entry for each handler and exception, however many violations it excused. */
function exceptionsUsed(findings: readonly Finding[]): { handler: string; reason: string }[] {
  const uses = new Map<string, { handler: string; reason: string }>();
  for (const { handler, exception } of findings)
    if (exception) uses.set(`${exception.index} ${handler}`, { handler, reason: exception.reason });
  return [...uses.values()];
}

/** The log line of a fault that is no handler's verdict. */
export function errorLine(fields: {
  cluster?: string;
  error: string;
  frames?: string[];
  shed?: object;
}): string {
  return JSON.stringify({ time: timestamp(), level: "error", ...fields });
}

let formattedSecond = Number.NaN;
let upToSecond = "";

/** As `toISOString`, which is slow and so is called once a second. */
function timestamp(): string {
  const now = Date.now();
  const ms = now % 1000;
  if (now - ms !== formattedSecond) {
    formattedSecond = now - ms;
    upToSecond = new Date(now).toISOString().slice(0, -"000Z".length);
  }
  return `${upToSecond}${String(ms).padStart(3, "0")}Z`;
}
