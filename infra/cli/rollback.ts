import { groupBy, unique } from "../../shared/values/collections.ts";
import { Failure, failOn } from "../base/failure.ts";
import { note, shellWord } from "../base/terminal.ts";
import { droppedBy, findOtherNames, findOtherUrls, wrongCluster } from "../fleet/guards.ts";
import { loadBuild, readHistory, updateHistory } from "../fleet/history.ts";
import { planClusters, type Plan } from "../fleet/plan.ts";
import { entriesAfterRollback, planRollback, rollBackStandbys } from "../fleet/rollback.ts";
import { haltOn, prepare, publishAndNarrow } from "../fleet/rollout.ts";
import { acrossClusters, type Target } from "../fleet/targets.ts";
import { publisherOf } from "../hosts/index.ts";
import { requireEndpoint } from "../project/endpoints.ts";
import type { Project } from "../project/project.ts";
import { secretsOf, type Secrets } from "../project/secrets.ts";
import { conclude, review } from "./apply.ts";
import { ask } from "./confirm.ts";
import type { ExitCode } from "./program.ts";
import { loadCallers, settingsOf, type RolloutOptions } from "./rollout.ts";
import { exitOnSignals } from "./signals.ts";

interface Options extends RolloutOptions {
  drop?: string[];
}

export async function run(options: Options): Promise<ExitCode> {
  const settings = settingsOf(options);
  const { project, selected, fleet } = await loadCallers(options);
  const secrets = secretsOf(project);
  const rollout = { ...settings, project, secrets };
  const endpoint = requireEndpoint(project.config, await chooseEndpoint(project, selected, secrets));
  publisherOf(endpoint, options.command);
  exitOnSignals();

  // The function goes back for all of its clusters, whichever were named.
  const targets = fleet.filter(({ cluster }) => cluster.endpoint === endpoint.name);
  const current = await planClusters(project, targets, secrets);
  haltOn(current.failures, options);
  const keepers = withoutStrangers(current.values);

  const answering = keepers.find(({ running }) => running?.secret !== undefined);
  const history = await readHistory(keepers, secrets);
  const entries = entriesAfterRollback(endpoint.name, history, answering?.running?.version);
  const build = await loadBuild(keepers, entries[0]);
  const planned = await acrossClusters("planning", keepers, (plan) => planRollback(plan, build));
  haltOn(planned.failures, options);
  const plans = planned.values.filter((plan) => plan !== undefined);
  const failures = [...current.failures, ...planned.failures];

  note(`rolling ${endpoint.name} back to ${build.version}`);
  await confirmDrops(plans, options.drop ?? []);
  await review({ values: plans, failures }, options);
  await prepare(rollout, plans);
  const applied = await publishAndNarrow(rollout, endpoint, build, plans);
  // After a failure the history stays, so that running this again returns to the same release.
  if (applied.failures.length === 0) {
    const update = { change: () => entries, targets: keepers, isPublished: true };
    for (const problem of await updateHistory(keepers, secrets, update)) note(`warning: ${problem}`);
    failures.push(...(await rollBackStandbys(rollout, build, plans, fleet)));
  }
  return conclude(applied, failures, options);
}

/** A cluster that has yet to move to this endpoint is not affected. One under another name is a mistake. */
function withoutStrangers(plans: readonly Plan[]): Plan[] {
  const misnamed = plans.flatMap((plan) =>
    findOtherNames(plan).map((other) => `${plan.name}: ${wrongCluster(plan.name, other)}`),
  );
  failOn("nothing was rolled back:", misnamed);
  return plans.filter((plan) => {
    const [url] = findOtherUrls(plan);
    if (url !== undefined) note(`${plan.name} is left as it is, because its webhooks call ${url}`);
    return url === undefined;
  });
}

/** The one that was named, or else the one at which a deploy has halted. */
async function chooseEndpoint(
  project: Project,
  selected: readonly Target[],
  secrets: Secrets,
): Promise<string> {
  const names = unique(selected.map(({ cluster }) => cluster.endpoint));
  const halted: string[] = [];
  if (names.length > 1) {
    const { values: plans } = await planClusters(project, selected, secrets);
    for (const [name, keepers] of groupBy(plans, ({ cluster }) => cluster.endpoint)) {
      if ((await readHistory(keepers, secrets)).entries[0]?.isProven === false) halted.push(name);
    }
  }
  const [only, ...more] = names.length > 1 ? halted : names;
  if (only !== undefined && more.length === 0) return only;
  throw new Failure(
    names.length === 0
      ? "no cluster calls that endpoint, so there is no record of its releases"
      : `say with --endpoint which one to roll back: ${names.join(" or ")}`,
  );
}

/** `--yes` is no answer here: each handler that stops being enforced is asked for by name. */
async function confirmDrops(plans: readonly Plan[], given: readonly string[]): Promise<void> {
  const dropped = unique(plans.flatMap(droppedBy));
  for (const name of dropped)
    note(`the earlier release does not have ${name}, so it will no longer be enforced`);
  for (const name of dropped.filter((one) => !given.includes(one))) {
    if (process.stdin.isTTY && (await ask(`Type ${name} to drop it:`)) === name) continue;
    const flags = dropped.map((one) => `--drop ${shellWord(one)}`).join(" ");
    throw new Failure(`nothing was rolled back. To go ahead, pass ${flags}`);
  }
}
