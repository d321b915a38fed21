import { handlersOf, type Cluster } from "../../../shared/admission/config.ts";
import { feedsOf, type Feed } from "../../../shared/lookups/feeds.ts";
import { describeError } from "../../../shared/values/errors.ts";
import type { Api } from "../../kube/api.ts";
import { functionAddressOf } from "../../project/destination.ts";
import { authorizedApi } from "../../project/function-api.ts";
import type { Project } from "../../project/project.ts";
import { explainListError, Mirror } from "./mirror.ts";
import { pushFeed } from "./push.ts";
import { readClock } from "./routes.ts";

export function feedsIn({ config }: Project, cluster: Cluster): Feed[] {
  return [...feedsOf(handlersOf(config), cluster).values()];
}

export function factsApi(project: Project, cluster: Cluster, secret: string): Promise<Api> {
  return authorizedApi(functionAddressOf(project, cluster), cluster, secret, "facts");
}

interface SyncResult {
  synced: Record<string, number>;
  problems: string[];
}

/** One kind that fails does not keep the others from being synced. */
export async function syncOnce(source: Api, target: Api, feeds: readonly Feed[]): Promise<SyncResult> {
  const result: SyncResult = { synced: {}, problems: [] };
  for (const feed of feeds) {
    try {
      const { objects, stamp } = await Mirror.list(source, feed, await readClock(target));
      await pushFeed(target, feed, objects, { stamp, resend: true });
      result.synced[feed.kind.kind] = objects.length;
    } catch (error) {
      result.problems.push(`${feed.kind.kind}: ${describeError(explainListError(feed, error))}`);
    }
  }
  return result;
}
