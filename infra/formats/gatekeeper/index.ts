import { gatekeeper } from "../../../shared/formats/gatekeeper/format.ts";
import { gatekeeperMutation } from "../../../shared/formats/gatekeeper/mutation.ts";
import { rego } from "../../../shared/formats/gatekeeper/rego.ts";
import { valueAt, withValue } from "../../../shared/values/json.ts";
import type { Manifest } from "../../base/yaml/objects.ts";
import type { Format } from "../common/format.ts";
import { withField } from "../common/reading.ts";
import { orderMutators } from "./mutators.ts";
import { readGatekeeper, scopedActions } from "./read.ts";
import { screenConstraint, screenMutator } from "./screen.ts";
import { runGatorSuite } from "./suite.ts";

export const gatekeeperFormat: Format = {
  kinds: {
    "templates.gatekeeper.sh": ["ConstraintTemplate"],
    "mutations.gatekeeper.sh": ["Assign", "AssignMetadata", "ModifySet", "AssignImage"],
    "expansion.gatekeeper.sh": ["ExpansionTemplate"],
    "externaldata.gatekeeper.sh": ["Provider"],
  },
  unsupported: { ExpansionTemplate: "expanding workloads", Provider: "external data" },
  read: readGatekeeper,
  dependentsOf({ value }, all) {
    const kind =
      value.kind === "ConstraintTemplate" && valueAt(value, ["spec", "crd", "spec", "names", "kind"]);
    return all.filter(
      (one) => one.value.kind === kind && one.value.apiVersion.startsWith("constraints.gatekeeper.sh/"),
    );
  },
  reorder: orderMutators,
  modules: {
    gatekeeper: { value: gatekeeper, file: "shared/formats/gatekeeper/format.ts" },
    gatekeeperMutation: { value: gatekeeperMutation, file: "shared/formats/gatekeeper/mutation.ts" },
    rego: { value: rego, file: "shared/formats/gatekeeper/rego.ts" },
  },
  screens: { gatekeeper: screenConstraint, gatekeeperMutation: screenMutator },
  asTested(manifests) {
    // gator has no API server to prune the parameters that a schema does not name.
    const path = ["spec", "crd", "spec", "validation", "legacySchema"];
    return withField(manifests, ["ConstraintTemplate"], path, true).map(scopedToGator);
  },
  suites: { group: "test.gatekeeper.sh", kind: "Suite", run: runGatorSuite },
};

/** The actions that are scoped to gator take the place of those for admission. */
function scopedToGator(manifest: Manifest): Manifest {
  const path = ["spec", "scopedEnforcementActions"];
  const parsed = scopedActions.safeParse(valueAt(manifest.value, path));
  if (!parsed.success) return manifest;
  const actions = parsed.data.map(({ action, enforcementPoints }) => {
    const isForGator = enforcementPoints.some(({ name }) => name === "*" || name === "gator.gatekeeper.sh");
    return { action, enforcementPoints: isForGator ? [{ name: "*" }] : [] };
  });
  return { ...manifest, value: withValue(manifest.value, path, actions) };
}
