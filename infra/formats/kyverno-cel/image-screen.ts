// When an ImageValidatingPolicy may have something to say: whenever a pod has an image that it is about.

import type { CelBody } from "../../../shared/formats/cel/body.ts";
import { isWorkloadKind, TEMPLATE_PATHS } from "../../../shared/kubernetes/pods.ts";
import { formatPlace } from "../../base/yaml/read.ts";
import { unscreened } from "../../manifests/screens/front-end.ts";
import { and, not, TRUE, type Formula } from "../../manifests/screens/logic/formula.ts";
import type { Input } from "../../manifests/screens/logic/input.ts";
import { at } from "../../manifests/screens/logic/terms.ts";
import { isLeftAlone, workloadInput } from "../common/cel-screen/autogen.ts";
import type { ReadPolicy } from "../common/reading.ts";
import { mayHaveImage } from "../images/patterns.ts";

export function screenImagePolicy({ policy, place }: ReadPolicy, input: Input): Formula {
  const { images, conditions = [], autogen } = policy.body as CelBody;
  const { kind = "" } = input;
  const obstructed = (construct: string): Formula => unscreened(construct, formatPlace(place));
  if (!images || images.matchers.length + images.extractors.length > 0)
    return obstructed("images that an expression picks");
  if (policy.type === "validator" && !images.isAboutImagesAlone)
    return obstructed("a validation of more than images");
  // One that fails is the function's to report.
  if (conditions.length > 0) return obstructed("an image policy's matchConditions");
  const { globs } = images;
  if (kind === "Pod" && input.object) return mayHaveImage(input.object, globs);
  const { object } = isWorkloadKind(kind) ? workloadInput(input) : input;
  if (!object || !isWorkloadKind(kind)) return TRUE;
  return and(autogen ? not(isLeftAlone(input)) : TRUE, mayHaveImage(at(object, TEMPLATE_PATHS[kind]), globs));
}
