// Carries facts from clusters to functions, once or until it is stopped.

import type { Feed } from "../../shared/lookups/feeds.ts";
import { describeError } from "../../shared/values/errors.ts";
import { Failure } from "../base/failure.ts";
import { note } from "../base/terminal.ts";
import { syncOnce } from "../fleet/sync/project.ts";
import { declaredFeeds } from "../fleet/sync/routes.ts";
import { connectPatiently, watchFeeds } from "../fleet/sync/watch.ts";
import { acrossClusters } from "../fleet/targets.ts";
import type { Api } from "../kube/api.ts";
import { connect } from "../kube/connect.ts";
import { functionApi } from "../project/function-api.ts";
import type { ExitCode } from "./program.ts";
import { report, type FleetOptions } from "./selection.ts";

export interface SyncOptions extends FleetOptions {
  watch?: boolean;
}

export interface Route {
  name: string;
  connect: () => Promise<Api>;
  target: Api;
  feeds: () => Promise<Feed[]>;
}

export function syncAlong(routes: Route[], options: SyncOptions): Promise<ExitCode> {
  return options.watch ? watch(routes) : once(routes, options);
}

/** Inside a cluster there is no project: the function says what it needs. */
export function standaloneRoute(url: string, options: SyncOptions): Route {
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

async function once(routes: Route[], options: SyncOptions): Promise<ExitCode> {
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
