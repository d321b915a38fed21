// suspend, resume and remove. None of them needs the function, the secret or a handler.

import { userInfo } from "node:os";
import type { V1SelfSubjectReview } from "@kubernetes/client-node";
import { unique } from "../../shared/values/collections.ts";
import { Failure } from "../base/failure.ts";
import type { Api } from "../kube/api.ts";
import { gitOpsToolOf, type GitOpsTool } from "../kube/gitops.ts";
import type { Configuration } from "../kube/webhook.ts";
import { clusterNamesIn } from "../manifests/addresses.ts";
import { PROBE_LABEL } from "../manifests/exemptions.ts";
import {
  describeSuspension,
  isAnyCalled,
  isSuspendedByChart,
  suspensionOf,
  withSuspension,
  type Suspension,
} from "../manifests/suspension.ts";
import { configurationName, PROJECT_LABEL } from "../manifests/webhooks.ts";
import {
  deleteConfiguration,
  listConfigurations,
  readInstalled,
  updateConfiguration,
} from "./configurations.ts";
import { wrongCluster } from "./guards.ts";
import { deleteRecords } from "./history.ts";
import { sweepProbes } from "./probe.ts";

const NOT_INSTALLED = "not installed";

/** A sync that replaces an object, where it would otherwise merge, drops what others added to it. */
const REPLACING: Record<GitOpsTool, string> = {
  "Argo CD": "the sync option Replace=true",
  Flux: "a forced upgrade or a reinstall",
  Helm: "--force-replace (--force in Helm 3)",
};

export async function projectsIn(api: Api): Promise<string[]> {
  // Not by the managed-by label, which Helm overwrites.
  const configurations = await listConfigurations(api, `${PROJECT_LABEL},!${PROBE_LABEL}`);
  return unique(configurations.flatMap(({ metadata }) => metadata.labels?.[PROJECT_LABEL] ?? []));
}

/** A context that reaches another cluster than it should must not disarm that one. */
export async function requireInstalledAs(api: Api, project: string, name: string): Promise<void> {
  const names = clusterNamesIn(await readInstalled(api, project));
  const [other] = names;
  if (other !== undefined && !names.includes(name))
    throw new Failure(`${wrongCluster(name, other)} To act on it anyway, give only --context`);
}

export async function suspend(api: Api, project: string, reason: string): Promise<string> {
  const [installed, by] = await Promise.all([readInstalled(api, project), whoAmI(api)]);
  // Whoever is breaking glass must not be left thinking that it worked.
  if (installed.length === 0)
    throw new Failure(`nothing to suspend: there is no ${configurationName(project)} here`);
  const earlier = suspensionOf(installed);
  const suspension = earlier ?? { by, at: new Date().toISOString().replace(/\.\d+/, ""), reason };
  const result = `${earlier ? "already " : ""}${describeSuspension(suspension)}`;
  if (isSuspendedByChart(installed) && !isAnyCalled(installed)) return result;
  await mark(api, installed.toReversed(), suspension);
  const tool = gitOpsToolOf(installed);
  if (tool === undefined) return result;
  return (
    `${result}. ${tool} manages these webhooks: a sync keeps them suspended, but any webhook that it adds is called, ` +
    `and ${REPLACING[tool]} ends the suspension. To cover both, also set the chart's value suspended to true`
  );
}

export async function resume(api: Api, project: string): Promise<string> {
  const installed = await readInstalled(api, project);
  const suspension = suspensionOf(installed);
  if (!suspension) return installed.length === 0 ? NOT_INSTALLED : "was not suspended";
  if (isSuspendedByChart(installed)) {
    throw new Failure(
      "the chart's value suspended is true, so a sync would suspend it again. Set that to false, sync, and then resume",
    );
  }
  await mark(api, installed, undefined);
  return `resumed; it had been ${describeSuspension(suspension)}`;
}

/** Validators go first, since they may require what the mutators do. */
export async function remove(api: Api, project: string): Promise<string> {
  const installed = await readInstalled(api, project);
  for (const configuration of installed.toReversed()) await deleteConfiguration(api, configuration);
  await sweepProbes(api, project, -Infinity);
  // They do nothing by themselves, so a user who may not list ConfigMaps can still remove the webhooks.
  await deleteRecords(api, project).catch(() => undefined);
  if (installed.length === 0) return NOT_INSTALLED;
  const tool = gitOpsToolOf(installed);
  const caution = tool ? `. ${tool} manages these webhooks, and its next sync may put them back` : "";
  return `removed ${configurationName(project)}${caution}`;
}

/** The field managers stay: a server-side apply removes only the webhooks that it is on record as owning. */
async function mark(api: Api, configurations: Configuration[], suspension?: Suspension): Promise<void> {
  for (const one of configurations)
    await updateConfiguration(api, one, (live) => withSuspension(live ?? one, suspension), {
      keepManagers: true,
    });
}

/** Somebody else's broken webhook may block this question, and must not block the suspension. */
async function whoAmI(api: Api): Promise<string> {
  const review = await api
    .call<V1SelfSubjectReview>({
      method: "POST",
      path: "/apis/authentication.k8s.io/v1/selfsubjectreviews",
      body: { apiVersion: "authentication.k8s.io/v1", kind: "SelfSubjectReview" },
      timeoutMs: 3000,
    })
    .catch(() => undefined);
  return review?.status?.userInfo?.username ?? `${userInfo().username} (local user)`;
}
