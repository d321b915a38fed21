import { once } from "node:events";
import { existsSync } from "node:fs";
import { createServer } from "node:net";
import { join } from "node:path";
import type { Feed } from "../../../shared/lookups/feeds.ts";
import { Failure } from "../../base/failure.ts";
import { writePrivately } from "../../base/private-files.ts";
import { note } from "../../base/terminal.ts";
import { waitFor } from "../../base/wait.ts";
import { toYamlStream } from "../../base/yaml/write.ts";
import { putConfiguration } from "../../fleet/configurations.ts";
import { feedsIn } from "../../fleet/sync/project.ts";
import { watchFeeds } from "../../fleet/sync/watch.ts";
import { OUTPUT_FOLDER, type Output } from "../../hosts/common/host.ts";
import { HOSTS } from "../../hosts/index.ts";
import { WORKER_FILE } from "../../hosts/workers/index.ts";
import {
  COMPATIBILITY_DATE,
  CONFIG_FILES,
  QUIET_WRANGLER,
  wranglerScript,
} from "../../hosts/workers/wrangler.ts";
import type { Configuration } from "../../kube/webhook.ts";
import { generateConfigurations } from "../../manifests/generate.ts";
import { NOWHERE, type Destination } from "../../manifests/webhooks.ts";
import { widen } from "../../manifests/widen.ts";
import { versionOf } from "../../project/build.ts";
import { urlTokensOf } from "../../project/destination.ts";
import { authorizedApi } from "../../project/function-api.ts";
import { clusterOrFirst, type Project } from "../../project/project.ts";
import { startControlPlane, type ControlPlane } from "../sandbox/control-plane.ts";
import { restartable, startDaemon } from "../sandbox/daemon.ts";
import { freePort } from "../sandbox/ports.ts";
import { devIdentity, type DevIdentity } from "./identity.ts";

export interface DevOptions {
  host: string;
  port: number;
  /** Where a cluster reaches this machine, when that is not `host` and `port`. */
  url?: string;
  cluster?: string;
  sandbox?: boolean;
}

/** The function under `wrangler dev`, with the webhook configurations that point at it. */
export interface DevSession {
  url: string;
  manifestsFile: string;
  plane: ControlPlane | undefined;
  /** Resolves if wrangler exits without being told to. */
  crashed: Promise<void>;
  /** An outage: the sandbox and its webhooks stay. */
  stopFunction(): Promise<void>;
  startFunction(): Promise<void>;
  /** Serves a changed project. Says whether its webhook configurations changed too. */
  reload(project: Project): Promise<boolean>;
  stop(): Promise<void>;
}

const DEV_FOLDER = join(OUTPUT_FOLDER, "dev");

/** A development cluster has neither the real one's bearer token nor its addresses. */
const URL_TOKENS_ONLY = `
  for (const cluster of Object.values(config.clusters)) Object.assign(cluster, { auth: "url", sourceAddresses: undefined });`;

export async function startDev(first: Project, options: DevOptions): Promise<DevSession> {
  const script = wranglerScript();
  await requireFreePort(options);
  const folder = join(first.root, DEV_FOLDER);
  const localHost = options.host === "0.0.0.0" || options.host === "::" ? "127.0.0.1" : options.host;
  const localUrl = `https://${localHost.includes(":") ? `[${localHost}]` : localHost}:${options.port}`;
  const url = options.url ?? localUrl;
  const urlHost = new URL(url).hostname.replace(/^\[|\]$/g, "");
  const identity = await devIdentity(folder, [...new Set(["localhost", "127.0.0.1", localHost, urlHost])]);
  const address = { url: localUrl, ca: identity.cert };
  const caBundle = btoa(identity.cert);
  // A URL without a port is a tunnel, which presents a public certificate of its own.
  const isTunnel = new URL(url).port === "" && options.port !== 443;

  await buildDevWorker(first, options);
  const wrangler = restartable(async () =>
    startDaemon(
      process.execPath,
      [script, "dev", join(folder, WORKER_FILE), ...(await wranglerFlags(first, identity, options))],
      {
        cwd: first.root,
        env: { ...process.env, ...QUIET_WRANGLER },
        stdio: ["ignore", "inherit", "inherit"],
        stopSignal: "SIGTERM",
      },
    ),
  );
  await wrangler.start();
  const plane = options.sandbox ? await startControlPlane() : undefined;
  const manifestsFile = join(folder, "webhooks.yaml");
  let manifests = "";
  let latest = first;
  let installed: Configuration[] = [];

  async function install(configurations: Configuration[]): Promise<void> {
    installed = configurations;
    if (plane) for (const configuration of configurations) await putConfiguration(plane.api, configuration);
  }

  async function sandboxOf(
    project: Project,
  ): Promise<{ desired: Configuration[]; destination: Destination }> {
    const cluster = clusterOrFirst(project.config, options.cluster);
    const tokens = await urlTokensOf({ ...cluster, auth: "url" }, identity.secret);
    const destination = { url: localUrl, ...tokens, caBundle };
    return { desired: generateConfigurations(project.config, cluster, destination), destination };
  }

  async function register(project: Project): Promise<boolean> {
    const cluster = clusterOrFirst(project.config, options.cluster);
    const tokens = await urlTokensOf({ ...cluster, auth: "url" }, identity.secret);
    const status = await authorizedApi(address, cluster, identity.secret, "status");
    const answers = async (): Promise<boolean> => {
      const answer = await status
        .call<{ version: string }>({ path: "/status", timeoutMs: 2000 })
        .catch(() => undefined);
      return answer?.version === versionOf(project);
    };
    const settled = await waitFor(async () => !wrangler.running || (await answers()), { timeoutMs: 60_000 });
    if (!settled || !wrangler.running)
      throw new Failure("wrangler dev did not start the function; see its output above");

    latest = project;
    await install((await sandboxOf(project)).desired);
    const previous = manifests;
    const destination = { url, ...tokens, caBundle: isTunnel ? undefined : caBundle };
    manifests = toYamlStream(generateConfigurations(project.config, cluster, destination));
    writePrivately(manifestsFile, manifests);
    return manifests !== previous;
  }

  await register(first);
  const stopSyncing = new AbortController();
  if (plane) {
    const cluster = clusterOrFirst(first.config, options.cluster);
    const target = await authorizedApi(address, cluster, identity.secret, "facts");
    const feeds = async (): Promise<Feed[]> =>
      feedsIn(latest, clusterOrFirst(latest.config, options.cluster));
    const log = (message: string): void => note(`sync: ${message}`);
    void watchFeeds({ source: plane.api, target, feeds, log, signal: stopSyncing.signal });
  }
  return {
    url,
    manifestsFile,
    plane,
    crashed: wrangler.crashed,
    stopFunction: wrangler.stop,
    async startFunction() {
      await wrangler.start();
      await register(latest);
    },
    async reload(project) {
      const before = installed;
      const { desired, destination } = await sandboxOf(project);
      // Until wrangler has reloaded, either version may answer.
      await install(widen(before, desired, { destination }));
      try {
        await buildDevWorker(project, options);
      } catch (error) {
        await install(before);
        throw error;
      }
      return register(project);
    },
    async stop() {
      stopSyncing.abort();
      await Promise.all([wrangler.stop(), plane?.stop()]);
    },
  };
}

/** Another `postern dev` of this project would answer on the port, and be taken for this one. */
async function requireFreePort({ host, port }: DevOptions): Promise<void> {
  const probe = createServer().listen(port, host);
  await once(probe, "listening").catch((error: NodeJS.ErrnoException) => {
    throw new Failure(`cannot listen on ${host} port ${port} (${error.code}); change --port or --host`);
  });
  await once(probe.close(), "close");
}

/** wrangler serves the file as soon as it is written, so a config that has no valid webhooks must fail first. */
function buildDevWorker(project: Project, { cluster }: DevOptions): Promise<Output[]> {
  generateConfigurations(project.config, clusterOrFirst(project.config, cluster), NOWHERE);
  return HOSTS.workers.build({ ...project, prelude: project.prelude + URL_TOKENS_ONLY }, DEV_FOLDER);
}

async function wranglerFlags(
  { root }: Project,
  { files }: DevIdentity,
  { host, port }: DevOptions,
): Promise<string[]> {
  const inProject = (names: string[]): string[] =>
    names.map((name) => join(root, name)).filter((path) => existsSync(path));
  const hasWranglerConfig = inProject(CONFIG_FILES).length > 0;
  return [
    "--no-bundle",
    `--ip=${host}`,
    `--port=${port}`,
    `--inspector-port=${await freePort()}`,
    "--local-protocol=https",
    `--https-cert-path=${files.cert}`,
    `--https-key-path=${files.key}`,
    "--show-interactive-dev-session=false",
    // Later files win, so the development secret replaces the real one.
    ...[...inProject([".env", ".dev.vars"]), files.env].map((file) => `--env-file=${file}`),
    ...(hasWranglerConfig ? [] : [`--compatibility-date=${COMPATIBILITY_DATE}`]),
  ];
}
