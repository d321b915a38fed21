import { deriveToken } from "../../shared/http/credentials.ts";
import type { Feed } from "../../shared/lookups/feeds.ts";
import { Failure } from "../base/failure.ts";
import { VERSION } from "../base/installation.ts";
import { note, print } from "../base/terminal.ts";
import { toYamlStream } from "../base/yaml/write.ts";
import { syncManifests } from "../fleet/sync/manifests.ts";
import { factsApi, feedsIn } from "../fleet/sync/project.ts";
import { declaredFeeds } from "../fleet/sync/routes.ts";
import { exemptNamespaces } from "../manifests/exemptions.ts";
import { secretsMayLeave } from "../manifests/secrets.ts";
import { projectName } from "../manifests/webhooks.ts";
import { functionAddressOf } from "../project/destination.ts";
import { secretOf } from "../project/secrets.ts";
import { labelOf, sidesOf } from "../project/sides.ts";
import type { ExitCode } from "./program.ts";
import { loadFleet } from "./selection.ts";
import { standaloneRoute, syncAlong, type Route, type SyncOptions } from "./sync-routes.ts";

interface Options extends SyncOptions {
  rbac?: boolean;
  namespace: string;
  image?: string;
  url?: string;
}

export async function run(options: Options): Promise<ExitCode> {
  if (options.rbac) return printManifests(options);
  const routes =
    options.url === undefined ? await projectRoutes(options) : [standaloneRoute(options.url, options)];
  return syncAlong(routes, options);
}

async function projectRoutes(options: Options): Promise<Route[]> {
  const { project, targets } = await loadFleet(options);
  const secret = secretOf(project);
  // Each side has a route of its own, so that an endpoint which is down does not hold up the other's facts.
  const sides = targets.flatMap(({ cluster, connect }) =>
    sidesOf(project.config, cluster).map((side) => ({ cluster: side, connect })),
  );
  return Promise.all(
    sides.map(async ({ cluster, connect }) => {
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
      return { name: labelOf(cluster), connect, target, feeds };
    }),
  );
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
  const addresses = sidesOf(project.config, cluster).map((side) => functionAddressOf(project, side));
  print(toYamlStream(syncManifests({ ...deployment, addresses })));
  if (options.image === undefined) note("Build the image from infra/Dockerfile, and name it with --image.");
  return 0;
}
