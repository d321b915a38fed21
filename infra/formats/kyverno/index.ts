import { podSecurityStandard } from "../../../functions/pod-security/standard.ts";
import { kyverno } from "../../../shared/formats/kyverno/format.ts";
import * as imageRules from "../../../shared/formats/kyverno/verify-images.ts";
import type { Format } from "../common/format.ts";
import { withField } from "../common/reading.ts";
import { POLICY_KINDS, readKyverno } from "./read.ts";
import { screenOfKyverno } from "./screen/index.ts";

const UNSUPPORTED = {
  CleanupPolicy: "deleting existing objects",
  ClusterCleanupPolicy: "deleting existing objects",
};

export const kyvernoFormat: Format = {
  kinds: {
    "kyverno.io": [...POLICY_KINDS, "PolicyException", "GlobalContextEntry", ...Object.keys(UNSUPPORTED)],
  },
  unsupported: UNSUPPORTED,
  read: readKyverno,
  modules: {
    kyverno: { value: kyverno, file: "shared/formats/kyverno/format.ts" },
    imageRules: { value: imageRules, file: "shared/formats/kyverno/verify-images.ts", isWholeFile: true },
    podSecurityStandard: { value: podSecurityStandard, file: "functions/pod-security/standard.ts" },
  },
  screens: { kyverno: screenOfKyverno },
  // Kyverno's CLI runs a policy even if admission is off for it.
  asTested: (manifests) => withField(manifests, POLICY_KINDS, ["spec", "admission"], true),
};
