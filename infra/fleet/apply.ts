import type { Phase } from "../../shared/admission/engine.ts";
import { FACTS_ID } from "../../shared/http/probe.ts";
import { type HandlerSummary } from "../../shared/http/rules.ts";
import { unique } from "../../shared/values/collections.ts";
import { jsonEqual } from "../../shared/values/json.ts";
import { CONFIGURATION_KINDS, failsClosed, webhooksOf, type Configuration } from "../kube/webhook.ts";
import { addressOf, destinationIn, destinationsIn, enforcedIdsOf, idsOf } from "../manifests/addresses.ts";
import { explainRejection } from "../manifests/autopilot.ts";
import { findExposures } from "../manifests/exposure.ts";
import { describeSuspension, suspensionOf, withSuspension } from "../manifests/suspension.ts";
import type { Destination } from "../manifests/webhooks.ts";
import { readInstalled, updateConfiguration } from "./configurations.ts";
import { requireAsPlanned } from "./guards.ts";
import { factWarnings, isBehind, isInstalled, namesOf, type Plan } from "./plan.ts";
import { ProbeFailure, probeOnce, sweepProbes, type Answer } from "./probe.ts";
import { findStrayScreens } from "./screens.ts";
import type { Link } from "./standby.ts";

/** Makes the live configurations the desired ones, or changes nothing. Returns warnings. */
export async function applyPlan(plan: Plan): Promise<string[]> {
  const warnings: string[] = [];
  if (!plan.changed) return warnings;
  const risk = riskOf(plan);
  try {
    if (risk !== "none") warnings.push(...(await proveEnforcement(plan)));
  } catch (error) {
    if (risk === "refusals" || !(error instanceof ProbeFailure)) throw error;
    warnings.push(`these webhooks fail open, and do nothing until this is fixed. ${error.message}`);
  }
  await install(plan, plan.desired);
  await sweepProbes(plan.api, plan.project);
  return warnings;
}

/** A change that only takes away needs no working function: it may be the way out of an outage. */
function riskOf(plan: Plan): "refusals" | "silence" | "none" {
  const { live, desired } = plan;
  if (strayScreensIn(plan).length > 0) return "refusals";
  const before = webhooksOf(live).map(({ webhook }) => webhook);
  const fresh = webhooksOf(desired)
    .map(({ webhook }) => webhook)
    .filter((webhook) => {
      const old = before.find(({ name }) => name === webhook.name);
      if (!old) return true;
      const was = addressOf(old);
      const is = addressOf(webhook);
      const callsTheSame =
        jsonEqual(destinationIn(old), destinationIn(webhook)) && was?.cluster === is?.cluster;
      return !callsTheSame || is?.ids.some((id) => !was?.ids.includes(id) || was.optional?.includes(id));
    });
  if (fresh.some(failsClosed) || findExposures(live, desired).length > 0) return "refusals";
  return fresh.length > 0 ? "silence" : "none";
}

async function proveEnforcement(plan: Plan): Promise<string[]> {
  const { desired, destination } = plan;
  // `customize` may have given the webhooks another address.
  const { url, caBundle } = destinationsIn(desired)[0] ?? destination;
  const [answer] = await proveAccepted(plan, { ...destination, url, caBundle }, [
    FACTS_ID,
    ...idsOf(desired),
  ]);
  const { version, unknown, notClosed } = answer;
  const enforced = enforcedIdsOf(desired);
  // A function that does not say which handlers fail closed takes no token that is good only for those.
  const unenforced = enforced.filter(
    (id) => notClosed?.includes(id) ?? destination.closedTokens !== undefined,
  );
  const missing = [...unknown.filter((id) => id !== FACTS_ID), ...unenforced];
  const names = unique([...namesOf(missing, plan), ...(version === plan.version ? [] : outdatedIn(plan))]);
  if (names.length === 0) return factWarnings(plan, answer);
  throw new ProbeFailure(
    "version",
    `the function (${version}) does not have ${names.join(", ")} as this config does; use \`postern deploy\``,
  );
}

/** The webhooks follow a handler's options, so new ones would send requests that the function does not yet judge. */
function outdatedIn(plan: Plan): string[] {
  if (!isInstalled(plan)) return [];
  const running = new Map(plan.running?.rules?.handlers.map((one) => [one.name, one]));
  const isOutdated = ({ name, failsClosed: isClosed, options, policy }: HandlerSummary): boolean => {
    const was = running.get(name);
    return isClosed && was !== undefined && (was.options !== options || was.policy !== policy);
  };
  return [...plan.rules.handlers.filter(isOutdated).map(({ name }) => name), ...strayScreensIn(plan)];
}

/** A screen from other code than the function's could hide what the function would refuse. */
function strayScreensIn({ live, desired, running }: Plan): string[] {
  return running?.rules ? findStrayScreens(live, desired, running.rules) : [];
}

/** Proves that the API server reaches the function at a destination, and is let in. */
export async function proveAccepted(
  plan: Link,
  destination: Destination,
  ids?: readonly string[],
): Promise<[Answer, ...Answer[]]> {
  const ask = (phase: Phase): Promise<Answer> => probeOnce({ ...plan, destination, phase, ids });
  return plan.cluster.auth === "bearer"
    ? [await ask("validate"), await ask("mutate")]
    : [await ask("validate")];
}

/** Writes both configurations, keeping any suspension, once the API server has accepted both in a dry run. */
export async function install(plan: Plan, configurations: readonly Configuration[]): Promise<void> {
  const { api, project, unfitForAutopilot } = plan;
  const installed = await readInstalled(api, project);
  const mutatorsIn = (all: readonly Configuration[]): string[] =>
    idsOf(all.filter(({ kind }) => kind === CONFIGURATION_KINDS.mutate));
  // A validator may rely on a mutator, so it comes after it and goes before it.
  const dropsMutator = mutatorsIn(installed).some((id) => !mutatorsIn(configurations).includes(id));
  for (const dryRun of [true, false]) {
    for (const configuration of dropsMutator ? configurations.toReversed() : configurations) {
      const change = (live: Configuration | undefined): Configuration => {
        const now = live ? [live] : [];
        requireAsPlanned(plan, now);
        return withSuspension(configuration, suspensionOf([...now, ...installed]));
      };
      await updateConfiguration(api, configuration, change, { dryRun }).catch((error: unknown) => {
        throw explainRejection(error, unfitForAutopilot);
      });
    }
  }
}

export interface Applied {
  cluster: string;
  result: string;
  editedBy: string[];
  warnings: string[];
}

/** `isDeployed` when the function has been brought to the plan's version too. */
export function appliedOf(plan: Plan, warnings: string[], isDeployed = false): Applied {
  const { name: cluster, suspension, editedBy, running, version } = plan;
  const all = [
    ...(suspension ? [`still ${describeSuspension(suspension)}`] : []),
    ...plan.warnings,
    ...warnings,
  ];
  if (isBehind(plan) && !isDeployed)
    all.push(
      `the function is at ${running?.version}, and this project at ${version}: changes to handlers take effect with \`postern deploy\``,
    );
  return { cluster, result: resultOf(plan, isDeployed), editedBy, warnings: all };
}

function resultOf(plan: Plan, isDeployed: boolean): string {
  const { changed, live, editedBy } = plan;
  if (changed && live.length === 0) return "installed";
  if (changed) return editedBy.length > 0 ? "drift removed" : "updated";
  if (!isBehind(plan)) return "in sync";
  return isDeployed ? "updated" : "unchanged";
}
