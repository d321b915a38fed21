// `validate.podSecurity`. The checks are the built-in handler's, so their screen comes from its code.

import { checksOf, podSecurityStandard } from "../../../../functions/pod-security/standard.ts";
import type { Handler } from "../../../../shared/admission/handler.ts";
import type { Exclusion, Validation } from "../../../../shared/formats/kyverno/body.ts";
import { CONTROLS, type Breach } from "../../../../shared/formats/kyverno/pod-security.ts";
import { getOrInsert } from "../../../../shared/values/collections.ts";
import { memo } from "../../../base/memos.ts";
import { and, isKind, not, or, type Formula } from "../../../manifests/screens/logic/formula.ts";
import type { Input } from "../../../manifests/screens/logic/input.ts";
import { field } from "../../../manifests/screens/logic/terms.ts";
import { regexOf } from "./functions.ts";
import { podOf } from "./request.ts";
import type { Trace } from "./trace.ts";

const derived = memo<string, Formula>();

/** Whether the pod may break the standard in a way that none of the exclusions covers. */
export function mayBreach(
  trace: Trace,
  { level, version = "latest" }: NonNullable<Validation["podSecurity"]>,
  exclusions: readonly Exclusion[],
  input: Input,
): Formula {
  const pod = podOf(input);
  if (!pod) return trace.doubt("podSecurity for a custom kind");
  const whole = exclusions.filter(({ restrictedField, values }) => !restrictedField && !values?.length);
  // One check at a time, since policies that differ in their level or their exclusions still share most checks.
  const breaches = or(
    ...checksOf(level, version).map((check) => {
      const excluded = whole.filter(({ controlName }) =>
        check.id.startsWith(CONTROLS[controlName] ?? controlName),
      );
      const key = JSON.stringify([pod.id, check.id, check.linuxOnly && level, version, excluded]);
      return getOrInsert(derived, key, () => {
        const validate = excluding(podSecurityStandard(level, version, [check]), excluded);
        const handler = { type: "validator", validate } as unknown as Handler;
        return trace.fromCode(handler, { object: pod, oldObject: input.oldObject, kind: "Pod" });
      });
    }),
  );
  const isLeft =
    whole.length === exclusions.length
      ? breaches
      : and(breaches, trace.doubt("an exclusion of one field or value"));
  return or(not(isKind(field(pod, "spec"), "map")), isLeft);
}

type Judge = (pod: never) => Breach[];

/** The exclusions are all of the check that `judge` makes. */
function excluding(judge: Judge, exclusions: readonly Exclusion[]): Judge {
  if (exclusions.length === 0) return judge;
  const patterns = exclusions.map(({ images = [] }) =>
    images.length > 0
      ? new RegExp(`^(?:${images.map((image) => regexOf(image, "[ -~]")).join("|")})$`)
      : undefined,
  );
  const isExcluded = ({ container }: Breach): boolean =>
    patterns.some((images) =>
      images ? container !== undefined && images.test(container.image ?? "") : container === undefined,
    );
  return (pod) => judge(pod).filter((breach) => !isExcluded(breach));
}
