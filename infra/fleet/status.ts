import { type Phase } from "../../shared/admission/engine.ts";
import { FACTS_ID, type ProbeReport } from "../../shared/http/probe.ts";
import { unique } from "../../shared/values/collections.ts";
import { Failure } from "../base/failure.ts";
import { readWebhookMetrics } from "../kube/metrics.ts";
import { failsClosed, timeoutOf, webhooksOf } from "../kube/webhook.ts";
import { destinationIn, idsOf } from "../manifests/addresses.ts";
import { isScreened } from "../manifests/screening.ts";
import { describeSuspension, type Suspension } from "../manifests/suspension.ts";
import { type Destination } from "../manifests/webhooks.ts";
import { WIDENED_FOR } from "../manifests/widen.ts";
import { findForeign } from "./guards.ts";
import { countsOf, type Counts } from "./health.ts";
import { factWarnings, namesOf, type Plan } from "./plan.ts";
import { missingFrom, withProbe } from "./probe.ts";
import type { Running } from "./running.ts";
import { findStaleScreens } from "./screens.ts";
import type { Link } from "./standby.ts";

export interface ClusterStatus {
  cluster: string;
  state: "in sync" | "drifted" | "suspended" | "failed over" | "not installed";
  suspension?: Suspension;
  /** The function's, as this cluster's API server finds it. */
  version?: string;
  firstMs?: number;
  warmMs?: number;
  /** The endpoint that it does not call now. Without a version, it gave no answer. */
  standby?: { endpoint: string; version?: string; warmMs?: number };
  /** Absent when /metrics may not be read. */
  counts?: Counts;
  warnings: string[];
}

interface Measurement extends ProbeReport {
  firstMs: number;
  warmMs: number;
}

const WARM_CALLS = 5;

/**
 * `findRunning` is called only if the function is at another version than the plan, and `findDamage`
 * only if it answers and has facts to keep.
 */
export async function statusOf(
  plan: Plan,
  findRunning: () => Promise<Running | undefined>,
  findDamage: (link: Link) => Promise<string[]>,
  idle?: Link,
): Promise<ClusterStatus> {
  const { suspension, live } = plan;
  const warnings = [...(suspension ? [describeSuspension(suspension)] : []), ...plan.warnings];
  const isWidened = live.some(({ metadata }) => metadata.annotations?.[WIDENED_FOR]);
  if (isWidened) warnings.push("a deploy did not finish; run it again");

  warnings.push(...findForeign(plan));

  const measured = await measure({ ...plan, ...liveRoute(plan) }, live, warnings);
  if (measured) warnings.push(...(await functionWarnings(plan, measured, () => findDamage(plan))));
  // Widened webhooks send what either version wants.
  if (measured && !isWidened) warnings.push(...(await screenWarnings(plan, measured, findRunning)));

  const standby = idle && (await standbyStatus(plan, idle, findDamage));
  warnings.push(...(standby?.warnings ?? []));

  const metrics = await readWebhookMetrics(plan.api);
  for (const { webhook } of webhooksOf(live)) {
    const slowest = Math.max(
      metrics?.byWebhook.get(webhook.name)?.slowestSeconds ?? 0,
      (measured?.firstMs ?? 0) / 1000,
    );
    if (timeoutOf(webhook) >= 3 * slowest) continue;
    warnings.push(
      `${webhook.name} times out after ${timeoutOf(webhook)} s, under three times its slowest call (up to ${slowest.toFixed(1)} s); ` +
        `set timeoutSeconds: ${Math.min(30, Math.ceil(3 * slowest))} on its handlers`,
    );
  }
  return {
    cluster: plan.name,
    state: stateOf(plan),
    suspension,
    version: measured?.version,
    firstMs: measured?.firstMs,
    warmMs: measured?.warmMs,
    standby: standby?.status,
    counts: metrics && countsOf(metrics, plan.project),
    warnings,
  };
}

/** Whether a failover, or the way back from one, would work now. */
async function standbyStatus(
  plan: Plan,
  link: Link,
  findDamage: (link: Link) => Promise<string[]>,
): Promise<{ status: ClusterStatus["standby"]; warnings: string[] }> {
  const { endpoint } = link.cluster;
  const warnings: string[] = [];
  const measured = await measure(link, plan.live, warnings);
  if (measured) warnings.push(...(await functionWarnings(plan, measured, () => findDamage(link))));
  return {
    status: { endpoint, version: measured?.version, warmMs: measured?.warmMs },
    warnings: warnings.map((warning) => `at ${endpoint}, which it does not call now: ${warning}`),
  };
}

async function functionWarnings(
  plan: Plan,
  report: ProbeReport,
  findDamage: () => Promise<string[]>,
): Promise<string[]> {
  const behind = `the function is at ${report.version}, and this project at ${plan.version}`;
  return [
    ...(report.version === plan.version ? [] : [behind]),
    ...skewWarnings(plan, report),
    ...factWarnings(plan, report),
    ...(plan.feeds.length > 0 ? await findDamage() : []),
  ];
}

function stateOf({ suspension, live, changed, cluster }: Plan): ClusterStatus["state"] {
  if (suspension) return "suspended";
  if (cluster.isFailedOver && !changed) return "failed over";
  if (live.length === 0) return "not installed";
  return changed ? "drifted" : "in sync";
}

/** The API server's wait for the function: a dry run that calls it, less one that does not. A failure is a warning. */
function measure(
  link: Link & { phase?: Phase },
  live: Plan["live"],
  warnings: string[],
): Promise<Measurement | undefined> {
  const measuring = withProbe({ ...link, ids: [FACTS_ID, ...idsOf(live)] }, async (probe) => {
    const first = await probe.ask();
    const calls: number[] = [];
    const baselines: number[] = [];
    for (let round = 0; round < WARM_CALLS; round++) {
      calls.push((await probe.ask()).ms);
      baselines.push(await probe.baselineMs());
    }
    const net = (ms: number): number => Math.max(0, Math.round((ms - median(baselines)) * 10) / 10);
    return { ...first, firstMs: net(first.ms), warmMs: net(median(calls)) };
  });
  return measuring.catch((error: unknown) => {
    if (!(error instanceof Failure)) throw error;
    warnings.push(error.message);
    return undefined;
  });
}

/** The way that the cluster really calls. The token that opens most stands in for those that go with it. */
function liveRoute({ live, destination }: Plan): { destination: Destination; phase?: Phase } {
  const [first] = webhooksOf(live).filter(({ webhook }) => destinationIn(webhook));
  const found = first && destinationIn(first.webhook);
  if (!found) return { destination };
  const isOurs = Object.values(destination.closedTokens ?? {}).includes(found.token);
  if (isOurs) return { destination: { ...found, token: destination.token } };
  return { destination: found, phase: first.mutating ? "mutate" : "validate" };
}

function median(values: readonly number[]): number {
  return values.toSorted((left, right) => left - right)[Math.floor(values.length / 2)] ?? 0;
}

async function screenWarnings(
  plan: Plan,
  { version }: ProbeReport,
  findRunning: () => Promise<Running | undefined>,
): Promise<string[]> {
  if (!webhooksOf(plan.live).some(({ webhook }) => isScreened(webhook))) return [];
  const running = version === plan.version ? plan : await findRunning();
  if (running?.version !== version || !running.rules)
    return ["the function did not give this machine its rules, so the screens here may be behind them"];
  const names = findStaleScreens(plan.live, running.rules);
  if (names.length === 0) return [];
  return [
    `the screen is behind the function's version of ${names.join(", ")}, and may keep violators from it. ` +
      "Deploy, or install the webhooks of the commit that the function was built from",
  ];
}

function skewWarnings(plan: Plan, report: ProbeReport): string[] {
  return webhooksOf(plan.live).flatMap(({ webhook }) => {
    const missing = missingFrom(report, webhook);
    if (missing.length === 0) return [];
    const effect = failsClosed(webhook) ? "refuses everything" : "skips them";
    const names = unique(namesOf(missing, plan)).join(", ");
    return `the function and the cluster are out of step: ${webhook.name} calls handlers that the function does not have (${names}), and ${effect}`;
  });
}
