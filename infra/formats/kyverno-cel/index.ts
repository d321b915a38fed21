import { imagePolicy } from "../../../shared/formats/cel/image-policy.ts";
import type { Format } from "../common/format.ts";
import { withField } from "../common/reading.ts";
import { screenImagePolicy } from "./image-screen.ts";
import { POLICY_KINDS, readKyvernoCel } from "./read.ts";

const UNSUPPORTED = {
  GeneratingPolicy: "generating resources",
  NamespacedGeneratingPolicy: "generating resources",
  DeletingPolicy: "deleting existing objects",
  NamespacedDeletingPolicy: "deleting existing objects",
};

export const kyvernoCelFormat: Format = {
  kinds: { "policies.kyverno.io": [...POLICY_KINDS, "PolicyException", ...Object.keys(UNSUPPORTED)] },
  unsupported: UNSUPPORTED,
  read: readKyvernoCel,
  modules: { imagePolicy: { value: imagePolicy, file: "shared/formats/cel/image-policy.ts" } },
  screens: { imagePolicy: screenImagePolicy },
  // Kyverno's CLI runs a policy even if admission is off for it.
  asTested: (manifests) => withField(manifests, POLICY_KINDS, ["spec", "evaluation", "admission"], {}),
};
