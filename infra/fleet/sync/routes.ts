// The function's facts routes, as `sync` and `status` call them.

import { gzipSync } from "node:zlib";
import type { FeedList, IndexReport } from "../../../shared/http/facts-routes.ts";
import type { Feed } from "../../../shared/lookups/feeds.ts";
import { INDEX_NAME } from "../../../shared/lookups/store.ts";
import { stringifyJson } from "../../../shared/values/json-text.ts";
import { Failure } from "../../base/failure.ts";
import { ApiError, type Api, type ApiRequest } from "../../kube/api.ts";

const READ_TIMEOUT_MS = 10_000;

/** What the running function looks up. */
export async function declaredFeeds(target: Api): Promise<Feed[]> {
  return (await callFunction<FeedList>(target, { path: "/facts", timeoutMs: READ_TIMEOUT_MS })).feeds;
}

/** Every time in the store is by the function's clock, so that no other clock needs to be right. */
export async function readClock(target: Api): Promise<number> {
  const list = await callFunction<Partial<FeedList>>(target, { path: "/facts", timeoutMs: READ_TIMEOUT_MS });
  // `deploy` syncs through the version that it replaces, which may stamp facts without being told.
  return list.now ?? Date.now();
}

/** With `checkFrom`, the function also checks a run of chunks that starts at that position. */
export async function readIndex(target: Api, feed: Feed, checkFrom?: number): Promise<IndexReport> {
  const query = checkFrom === undefined ? "" : `?check=${checkFrom}`;
  const report = await callFeed<Partial<IndexReport>>(target, feed, INDEX_NAME + query);
  return { now: Date.now(), ...report };
}

/** Lambda takes 6 MiB, and escaping can make a chunk many times its size on the way. Compressed, any chunk fits. */
export async function putChunk(target: Api, feed: Feed, name: string, objects: unknown): Promise<void> {
  try {
    await callFeed(target, feed, name, { method: "PUT", body: objects });
  } catch (error) {
    if (!(error instanceof ApiError) || error.status !== 413 || !(await takesGzip(target))) throw error;
    const headers = { "content-type": "application/octet-stream", "content-encoding": "gzip" };
    await callFeed(target, feed, name, { method: "PUT", headers, body: gzipSync(stringifyJson(objects)) });
  }
}

/** The 413 may be a proxy's, in front of a function that would store the bytes as they are. */
async function takesGzip(target: Api): Promise<boolean> {
  return (
    (await callFunction<FeedList>(target, { path: "/facts", timeoutMs: READ_TIMEOUT_MS })).takesGzip === true
  );
}

export function callFeed<T>(
  target: Api,
  feed: Feed,
  name: string,
  request: Omit<ApiRequest, "path"> = {},
): Promise<T> {
  return callFunction<T>(target, { ...request, path: `/facts/${feed.id}/${name}` });
}

async function callFunction<T>(target: Api, request: ApiRequest): Promise<T> {
  try {
    return await target.call<T>(request);
  } catch (error) {
    if (!(error instanceof ApiError) || error.status !== 404) throw error;
    throw new Failure(
      "the function answered 404: it does not have this cluster, or not under this secret and keyEpoch",
    );
  }
}
