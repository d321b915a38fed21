import { existsSync } from "node:fs";
import { handlersOf } from "../../shared/admission/config.ts";
import { dutiesOf } from "../../shared/admission/contract.ts";
import { isAllowed } from "../../shared/admission/decision.ts";
import type { User } from "../../shared/kubernetes/review.ts";
import { stringifyJson } from "../../shared/values/json-text.ts";
import { Failure } from "../base/failure.ts";
import { note, plural, print } from "../base/terminal.ts";
import { manifestsOf } from "../base/yaml/objects.ts";
import { readInputs } from "../base/yaml/read.ts";
import { ORDINARY_USER } from "../kube/requests.ts";
import { checkManifests, recordOf, withoutSecretData } from "../offline/check.ts";
import {
  bareProject,
  clusterOrFirst,
  CONFIG_FILE,
  loadProject,
  withPolicies,
  type Project,
} from "../project/project.ts";
import { environmentOf } from "../project/secrets.ts";
import { parseLabels } from "./labels.ts";
import { checkedAsSarif, renderChecked } from "./output/check.ts";
import type { ExitCode, ProjectOptions } from "./program.ts";

interface Options extends ProjectOptions {
  cluster?: string;
  policy?: string[];
  facts?: string[];
  namespace: string;
  namespaceLabels?: string;
  old?: string[];
  as?: string;
  asGroup?: string[];
  explain?: boolean;
  output: "text" | "json" | "sarif";
}

export async function run(files: string[], options: Options): Promise<ExitCode> {
  if (files.length === 0) {
    if (!options.policy)
      throw new Failure("give manifests to check, or --policy PATH to see which of its policies can run");
    return (await import("./survey.ts")).survey(options.policy, options.output);
  }
  const readers = [files, options.facts, options.old].filter((paths) => paths?.includes("-"));
  if (readers.length > 1)
    throw new Failure("standard input can be read only once; give --old and --facts as files");
  const namespaceLabels =
    options.namespaceLabels === undefined
      ? undefined
      : parseLabels("--namespace-labels", options.namespaceLabels);
  const { config, root } = await projectFor(options);
  const cluster = clusterOrFirst(config, options.cluster);
  const manifests = manifestsOf(await readInputs(files));
  // An empty pipe usually means that the command before it failed.
  if (manifests.length === 0) throw new Failure(`no Kubernetes objects in ${files.join(", ")}`);

  const facts = await readInputs(options.facts ?? []);
  const checked = await checkManifests(config, cluster, manifests, {
    namespace: options.namespace,
    namespaceLabels,
    facts,
    bindings: environmentOf(root),
    user: userOf(options),
    old: manifestsOf(await readInputs(options.old ?? [])),
    explain: options.explain,
  });
  const known = manifestsOf(facts).map(({ value }) => value);
  const results = checked.map((one) => withoutSecretData(one, known));
  if (options.output === "json") print(stringifyJson(results.map(recordOf), 2));
  else if (options.output === "sarif") print(checkedAsSarif(results));
  else print(results.map(renderChecked).join("\n"));

  const denied = results.filter(({ verdict }) => !isAllowed(verdict)).length;
  const unjudged = results.filter(({ verdict }) => verdict.unjudged.length > 0).length;
  const counts = `${denied} denied${unjudged > 0 ? `, ${unjudged} could not be judged` : ""}`;
  note(`${plural(results.length, "object")} checked for cluster ${cluster.name}: ${counts}`);
  // The objects are still printed, since their defaults are of use without any handler.
  if (handlersOf(config).every((handler) => dutiesOf(handler, cluster).length === 0))
    throw new Failure(
      `nothing was judged: no handler or bound policy applies to the cluster ${cluster.name}`,
    );
  if (unjudged > 0 || results.some(({ verdict }) => verdict.screenFaults.length > 0)) return 2;
  return denied > 0 ? 1 : 0;
}

/** With the groups that the API server gives an impersonated user. */
function userOf({ as: username = ORDINARY_USER.username!, asGroup = [] }: Options): User {
  const namespace = /^system:serviceaccount:([^:]+):[^:]+$/.exec(username)?.[1];
  const implied =
    namespace && asGroup.length === 0
      ? ["system:serviceaccounts", `system:serviceaccounts:${namespace}`]
      : [];
  return { username, groups: [...asGroup, ...implied, "system:authenticated"] };
}

function projectFor({ config, policy }: Options): Promise<Project> {
  const hasConfig = config !== undefined || existsSync(CONFIG_FILE);
  return hasConfig || !policy ? loadProject(config, policy) : withPolicies(bareProject(), policy);
}
