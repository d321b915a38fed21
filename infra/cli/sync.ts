import { deriveToken } from "../../shared/http/credentials.ts";
import type { Feed } from "../../shared/lookups/feeds.ts";
import { describeError } from "../../shared/values/errors.ts";
import { Failure } from "../base/failure.ts";
import { VERSION } from "../base/installation.ts";
import { note, print } from "../base/terminal.ts";
import { toYamlStream } from "../base/yaml/write.ts";
import { syncManifests } from "../fleet/sync/manifests.ts";
import { factsApi, feedsIn, syncOnce } from "../fleet/sync/project.ts";
import { declaredFeeds } from "../fleet/sync/routes.ts";
import { connectPatiently, watchFeeds } from "../fleet/sync/watch.ts";
import { acrossClusters } from "../fleet/targets.ts";
import type { Api } from "../kube/api.ts";
import { connect } from "../kube/connect.ts";
import { exemptNamespaces } from "../manifests/exemptions.ts";
import { secretsMayLeave } from "../manifests/secrets.ts";
import { projectName } from "../manifests/webhooks.ts";
import { functionAddressOf } from "../project/destination.ts";
import { functionApi } from "../project/function-api.ts";
import { secretOf } from "../project/secrets.ts";
import type { ExitCode } from "./program.ts";
import { loadFleet, report, type FleetOptions } from "./selection.ts";

interface Options extends FleetOptions {
  watch?: boolean;
  rbac?: boolean;
  namespace: string;
  image?: string;
  url?: string;
}

interface Route {
  name: string;
  connect: () => Promise<Api>;
  target: Api;
  feeds: () => Promise<Feed[]>;
}

export async function run(options: Options): Promise<ExitCode> {
  if (options.rbac) return printManifests(options);
  const routes =
    options.url === undefined ? await projectRoutes(options) : [standaloneRoute(options.url, options)];
  return options.watch ? watch(routes) : once(routes, options);
}

async function projectRoutes(options: Options): Promise<Route[]> {
  const { project, targets } = await loadFleet(options);
  const secret = secretOf(project);
  return Promise.all(
    targets.map(async ({ name, cluster, connect }) => {
      const target = await factsApi(project, cluster, secret);
      async function feeds(): Promise<Feed[]> {
        // A watch outlives deploys, so it also follows what the function has come to need.
        const running = options.watch ? await declaredFeeds(target).catch(() => []) : [];
        const permitted = running.filter(
          ({ kind }) => secretsMayLeave(cluster) || kind.resource !== "secrets",
        );
        return [
          ...new Map([...feedsIn(project, cluster), ...permitted].map((feed) => [feed.id, feed])).values(),
        ];
      }
      return { name, connect, target, feeds };
    }),
  );
}

/** Inside a cluster there is no project: the function says what it needs. */
function standaloneRoute(url: string, options: Options): Route {
  const { POSTERN_FACTS_TOKEN: token, POSTERN_CA: ca } = process.env;
  const [name, ...others] = options.cluster ?? [];
  if (!token || name === undefined || others.length > 0 || !url.startsWith("https://")) {
    throw new Failure(
      "--url must be https, and needs one --cluster and its POSTERN_FACTS_TOKEN; `postern sync --rbac` sets that up",
    );
  }
  const target = functionApi({ url: url.replace(/\/+$/, ""), ca }, name, token);
  return { name, target, connect: () => connect(options), feeds: () => declaredFeeds(target) };
}

async function once(routes: Route[], options: Options): Promise<ExitCode> {
  const results = await acrossClusters("syncing", routes, async (route) => {
    const feeds = await route.feeds();
    if (feeds.length === 0) return { cluster: route.name, synced: {}, problems: [] };
    return { cluster: route.name, ...(await syncOnce(await route.connect(), route.target, feeds)) };
  });
  const text = results.values.map(({ cluster, synced, problems }) => {
    const counts = Object.entries(synced).map(([kind, count]) => `${count} ${kind}`);
    if (counts.length > 0) return `${cluster}: synced ${counts.join(", ")}`;
    return `${cluster}: ${problems.length > 0 ? "nothing synced" : "no handler needs facts"}`;
  });
  const failures = [
    ...results.failures,
    ...results.values.flatMap(({ cluster, problems }) => problems.map((error) => ({ cluster, error }))),
  ];
  const records = results.values.map(({ cluster, synced }) => ({ cluster, synced }));
  return report(options, text, records, failures);
}

async function watch(routes: Route[]): Promise<ExitCode> {
  const stop = new AbortController();
  for (const signal of ["SIGINT", "SIGTERM"]) process.once(signal, () => stop.abort());
  const attempts = routes.map((route) => ({
    ...route,
    log: (message: string): void => note(`${route.name}: ${message}`),
    signal: stop.signal,
  }));
  // With no cluster to serve, a mistake in the kubeconfig is better reported than waited out.
  const first = await Promise.allSettled(attempts.map(({ connect }) => connect()));
  const errors = first.flatMap((result) => (result.status === "rejected" ? [result.reason as unknown] : []));
  if (errors.length > 0 && errors.length === routes.length) {
    for (const [at, { log }] of attempts.entries()) log(describeError(errors[at]));
    return 2;
  }
  const connected = await Promise.all(
    attempts.map(async (route) => {
      const source = await connectPatiently(route.connect, route);
      if (source) await watchFeeds({ ...route, source });
      return source !== undefined;
    }),
  );
  return connected.every(Boolean) ? 0 : 2;
}

async function printManifests(options: Options): Promise<ExitCode> {
  const { project, targets } = await loadFleet(options);
  const [target, ...others] = targets;
  if (!target || others.length > 0)
    throw new Failure("each cluster has its own credential; choose one with --cluster");
  const { cluster } = target;
  const { namespace, image = `postern-sync:${VERSION}` } = options;
  if (!exemptNamespaces(cluster).includes(namespace)) {
    throw new Failure(
      `sync must not depend on itself: add "${namespace}" to clusters.${cluster.name}.exemptNamespaces, or use kube-system`,
    );
  }
  const feeds = feedsIn(project, cluster);
  if (feeds.length === 0) throw new Failure(`no handler needs facts from ${cluster.name}`);
  const token = await deriveToken(secretOf(project), "facts", cluster);
  const deployment = { project: projectName(project.config), cluster, feeds, namespace, image, token };
  print(toYamlStream(syncManifests({ ...deployment, ...functionAddressOf(project, cluster) })));
  if (options.image === undefined)
    note("Build the image from infra/fleet/sync/Dockerfile, and name it with --image.");
  return 0;
}
