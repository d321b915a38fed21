import type { Finding } from "../../../shared/admission/decision.ts";
import { describeEdit } from "../../../shared/admission/shadow.ts";
import type { UnknownObject } from "../../../shared/kubernetes/objects.ts";
import { unique } from "../../../shared/values/collections.ts";
import { changedPaths } from "../../../shared/values/diff.ts";
import { withApiDefaults } from "../../kube/defaults.ts";
import type { Verdict } from "../../offline/admission.ts";
import type { ObjectFinding } from "./report.ts";

const OUTCOME_OF = { deny: "refused", warn: "warned", audit: "audited" } as const;

/** What the verdict on creating a stored object again says about that object. */
export function findingsOn(object: UnknownObject, verdict: Verdict): ObjectFinding[] {
  return [
    ...verdict.findings.map(fromFinding),
    ...[...verdict.unjudged, ...verdict.screenFaults].map((finding): ObjectFinding => ({
      ...finding,
      outcome: "error",
    })),
    ...missedEdits(object, verdict),
    ...unique(verdict.spared).map((handler): ObjectFinding => ({
      handler,
      outcome: "excused",
      message: "was not run",
      exception: { reason: "a PolicyException" },
    })),
  ];
}

function fromFinding({ handler, effect, message, path, error, edits, exception }: Finding): ObjectFinding {
  if (edits) return { handler, outcome: "unmutated", message };
  const unexcused = error === undefined ? OUTCOME_OF[effect] : "error";
  return { handler, outcome: exception ? "excused" : unexcused, message, path, exception };
}

function missedEdits(object: UnknownObject, { patchedBy, object: after }: Verdict): ObjectFinding[] {
  if (patchedBy.length === 0 || object.kind !== "Pod" || object.apiVersion !== "v1") return [];
  const paths = changedPaths(withApiDefaults(object), after);
  // Two mutators may undo each other.
  if (paths.length === 0) return [];
  return patchedBy.map((handler) => {
    const others = patchedBy.filter((name) => name !== handler);
    const company = others.length > 0 ? `, together with ${others.join(", ")}` : "";
    return { handler, outcome: "unmutated", message: describeEdit(paths) + company };
  });
}
