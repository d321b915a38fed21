// Every built-in, and every policy of a library that Postern can run, as handlers with distinct names.

import { dirname, join, relative } from "node:path";
import * as builtIn from "../../functions/index.ts";
import { readDocuments } from "../../infra/base/yaml/read.ts";
import { handlersOfPolicies } from "../../infra/formats/handlers.ts";
import { readLibrary, readPolicyFiles } from "../../infra/formats/load.ts";
import { findSuites } from "../../infra/offline/suites/run.ts";
import { groupBy } from "../../shared/values/collections.ts";
import { trialsOf } from "./screened-rules.ts";

/** Those that read pods or workloads. */
export function builtInHandlers() {
  return [
    builtIn.addEnv({ env: { REGION: "eu" } }),
    builtIn.addMetadata({ labels: { team: "shop" } }),
    builtIn.defaultResources({ requests: { cpu: "50m", memory: "64Mi" } }),
    builtIn.defaultSecurityContext(),
    builtIn.imagePullSecrets({ secrets: ["pull"] }),
    builtIn.registryMirror({ mirrors: { "docker.io": "mirror.example.com/hub" } }),
    builtIn.scheduling({ nodeSelector: { pool: "general" } }),
    builtIn.sidecar({ container: { name: "log-shipper", image: "registry.example.com/logs:4.0.3" } }),
    builtIn.allowedRegistries({ registries: ["registry.example.com"] }),
    builtIn.immutableFields({ match: { kinds: ["Pod", "Deployment"] }, fields: ["spec", "metadata.labels"] }),
    builtIn.maxResources({ container: { cpu: "2", memory: "4Gi" } }),
    builtIn.noMutableTags(),
    builtIn.podSecurity({ level: "restricted" }),
    builtIn.replicaLimits({ max: 10 }),
    builtIn.requiredMetadata({ labels: ["app", "owner"] }),
    builtIn.requiredResources(),
  ]
    .flat()
    .map((handler) => ({ handler, label: handler.name }));
}

/** A Gatekeeper template is read with each constraint that its suite names, and any other file by itself. */
function policySetsIn(folder) {
  const pairs = findSuites(folder).flatMap((suite) =>
    readDocuments(suite)
      .flatMap(({ value }) => (value.tests ? trialsOf(value) : []))
      .map(({ policies }) =>
        policies.flatMap((path) => readPolicyFiles(join(dirname(suite), path)).manifests),
      ),
  );
  const byFile = groupBy(readPolicyFiles(folder).manifests, (manifest) => manifest.placeOf().file);
  return [...pairs, ...byFile.values()];
}

export function libraryHandlers(folder) {
  const found = new Map();
  for (const manifests of policySetsIn(folder)) {
    const { policies } = readLibrary(manifests);
    for (const [index, handler] of handlersOfPolicies(policies).entries()) {
      const label = `${relative(folder, policies[index].place.file)} ${handler.name}`;
      found.set(label, handler);
    }
  }
  // A library has most policies in several formats, under one name.
  return [...found].map(([label, handler], at) => ({
    handler: { ...handler, name: `${at}-${handler.name}` },
    label,
  }));
}
