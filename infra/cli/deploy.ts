import { unique } from "../../shared/values/collections.ts";
import { note, shellWord } from "../base/terminal.ts";
import { deployInOrder, recordBuild, type Deployed, type Deployment } from "../fleet/deploy.ts";
import { endpointsToDeploy } from "../fleet/order.ts";
import { concernsAbout, ensureSecret, survey } from "../fleet/preflight.ts";
import { buildForEveryHost, publisherOf } from "../hosts/index.ts";
import type { Endpoint } from "../project/endpoints.ts";
import { secretsOf } from "../project/secrets.ts";
import { tryBuild } from "../tools/audit/trial.ts";
import { conclude, review } from "./apply.ts";
import type { ExitCode } from "./program.ts";
import { loadCallers, millisecondsOf, settingsOf, type RolloutOptions } from "./rollout.ts";
import { exitOnSignals } from "./signals.ts";

interface Options extends RolloutOptions {
  watch?: string;
}

export async function run(options: Options): Promise<ExitCode> {
  const settings = settingsOf(options);
  const watchMs = options.watch === undefined ? undefined : millisecondsOf("--watch", options.watch);
  const { project, selected, fleet } = await loadCallers(options);
  const endpoints = endpointsToDeploy(project.config, {
    fleet: fleet.map(({ cluster }) => cluster),
    selected: selected.map(({ cluster }) => cluster),
    isEverything: (options.cluster ?? options.endpoint ?? options.selector ?? options.context) === undefined,
    named: options.endpoint,
  });
  // An endpoint that cannot be published must stop the ones before it too.
  for (const endpoint of endpoints) publisherOf(endpoint, options.command);
  const outputs = await buildForEveryHost(project);
  exitOnSignals();
  await ensureSecret(project, options);
  const secrets = secretsOf(project);
  const deployment: Deployment = {
    ...settings,
    project,
    secrets,
    watchMs,
    build: await recordBuild(project, outputs, secrets.POSTERN_SECRET),
    tryBuild: (plan, handlers) => tryBuild(project, plan, handlers),
  };

  const scope = { endpoints, selected, fleet, takeOver: options.takeOver };
  const surveyed = await survey(deployment, scope);
  const { plans, failures } = surveyed;
  await review({ values: plans, failures }, options, await concernsAbout(deployment, endpoints, plans));

  const deployed = await deployInOrder(deployment, scope, surveyed);
  const code = conclude(deployed, failures, options);
  explainHalt(deployed, endpoints);
  for (const name of unique(selected.flatMap(({ cluster }) => cluster.standby ?? [])))
    if (!endpoints.some((one) => one.name === name))
      note(`${name} stands by for these clusters, and was left as it is. Deploy it before they need it.`);
  return code;
}

function explainHalt({ halt }: Deployed, endpoints: readonly Endpoint[]): void {
  if (!halt) return;
  const { name } = halt.endpoint;
  const later = endpoints.slice(endpoints.indexOf(halt.endpoint) + 1).map((one) => one.name);
  note(`The deploy halted at ${name}.${later.length > 0 ? ` Left as they were: ${later.join(", ")}.` : ""}`);
  if (halt.isPublished)
    note(
      `The new build was published there. To go back, run: postern rollback --endpoint ${shellWord(name)}`,
    );
}
