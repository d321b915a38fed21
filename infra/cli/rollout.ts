// What `deploy` and `rollback` share.

import { Failure } from "../base/failure.ts";
import { everyTarget } from "../fleet/preflight.ts";
import type { Rollout } from "../fleet/rollout.ts";
import { locateAll } from "../fleet/standby.ts";
import type { Target } from "../fleet/targets.ts";
import { requireEndpoint } from "../project/endpoints.ts";
import type { Project } from "../project/project.ts";
import type { ApplyOptions } from "./apply.ts";
import { loadFleet } from "./selection.ts";

export interface RolloutOptions extends ApplyOptions {
  command?: string;
  force?: boolean;
  settle: string;
  timeout: string;
}

interface Callers {
  project: Project;
  selected: Target[];
  /** Every cluster of the config. */
  fleet: Target[];
}

/** A release goes by the endpoint that a cluster calls now, so `--endpoint` does too. */
export async function loadCallers(options: RolloutOptions): Promise<Callers> {
  const { project, targets } = await loadFleet({ ...options, endpoint: undefined });
  for (const name of options.endpoint ?? []) requireEndpoint(project.config, name);
  const chosen = new Map(targets.map((target) => [target.name, target]));
  const fleet = await locateAll(
    project,
    everyTarget(project, options).map((one) => chosen.get(one.name) ?? one),
  );
  const selected = targets
    .map(({ name }) => fleet.find((one) => one.name === name)!)
    .filter(({ cluster }) => options.endpoint?.includes(cluster.endpoint) ?? true);
  return { project, selected, fleet };
}

export function settingsOf({
  command,
  force,
  settle,
  timeout,
}: RolloutOptions): Omit<Rollout, "project" | "secrets"> {
  return {
    command,
    force,
    settleMs: millisecondsOf("--settle", settle),
    timeoutMs: millisecondsOf("--timeout", timeout),
  };
}

export function millisecondsOf(flag: string, text: string): number {
  if (/^\d+(\.\d+)?s?$/.test(text)) return Number.parseFloat(text) * 1000;
  throw new Failure(`${flag} must be a number of seconds, not "${text}"`);
}
