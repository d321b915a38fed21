import type { Cluster } from "../../shared/admission/config.ts";
import { CHUNKS_PER_CHECK } from "../../shared/http/facts-routes.ts";
import type { Feed } from "../../shared/lookups/feeds.ts";
import { describeError } from "../../shared/values/errors.ts";
import type { Api } from "../kube/api.ts";
import type { Project } from "../project/project.ts";
import type { Secrets } from "../project/secrets.ts";
import { askFunction } from "./running.ts";
import { factsApi } from "./sync/project.ts";
import { readIndex } from "./sync/routes.ts";

/** Finds nothing if this machine has no way to the function. The probe is too short for so many reads. */
export async function findDamage(
  project: Project,
  { cluster, feeds }: { cluster: Cluster; feeds: readonly Feed[] },
  secrets: Secrets,
): Promise<string[]> {
  const secret = (await askFunction(project, cluster, secrets))?.secret;
  return secret === undefined ? [] : damageWarnings(await factsApi(project, cluster, secret), feeds);
}

/** Has the function check every chunk of these feeds. A lost index shows in the probe, as facts without an age. */
export async function damageWarnings(target: Api, feeds: readonly Feed[]): Promise<string[]> {
  const warnings = feeds.map(async (feed) => {
    const subject = `the ${feed.kind.kind} facts`;
    try {
      const { damaged, total } = await countDamage(target, feed);
      if (damaged === 0) return [];
      return `${subject} are incomplete in the store (chunks lost or damaged: ${damaged} of ${total}), so handlers that look them up fail; run \`postern sync\``;
    } catch (error) {
      return `${subject} could not be checked: ${describeError(error)}`;
    }
  });
  return (await Promise.all(warnings)).flat();
}

async function countDamage(target: Api, feed: Feed): Promise<{ damaged: number; total: number }> {
  const names = new Set<string>();
  for (let from = 0; ; from += CHUNKS_PER_CHECK) {
    const { chunks = [], damaged = [] } = await readIndex(target, feed, from);
    for (const name of damaged) names.add(name);
    if (from + CHUNKS_PER_CHECK >= chunks.length) return { damaged: names.size, total: chunks.length };
  }
}
