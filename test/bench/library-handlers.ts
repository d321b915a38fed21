// Every built-in, and every policy of a library that Postern can run, as handlers with distinct names.

import { dirname, join, relative } from "node:path";
import * as builtIn from "../../functions/index.ts";
import { readDocuments } from "../../infra/base/yaml/read.ts";
import { handlersOfPolicies } from "../../infra/formats/handlers.ts";
import { readLibrary, readPolicyFiles } from "../../infra/formats/load.ts";
import { findSuites } from "../../infra/offline/suites/run.ts";
import { groupBy, unique } from "../../shared/values/collections.ts";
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

/** Those that the library's suites name. Its samples repeat one name, so each constraint gets its own. */
function templatesAndConstraintsIn(folder) {
  const files = findSuites(folder).flatMap((suite) =>
    readDocuments(suite)
      .flatMap(({ value }) => (value.tests ? trialsOf(value) : []))
      .flatMap(({ policies }) => policies.map((path) => join(dirname(suite), path))),
  );
  const manifests = unique(files).flatMap((file) => readPolicyFiles(file).manifests);
  for (const [at, { value }] of manifests.entries())
    if (value.kind !== "ConstraintTemplate") value.metadata.name += `-${at}`;
  return manifests;
}

/** Constraints are read together, so that they share one WebAssembly module as in a project. Other files are read singly. */
function policySetsIn(folder) {
  const byFile = groupBy(readPolicyFiles(folder).manifests, (manifest) => manifest.placeOf().file);
  return [templatesAndConstraintsIn(folder), ...byFile.values()];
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
