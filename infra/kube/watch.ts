import type { ResourceKind } from "../../shared/kubernetes/kinds.ts";
import type { UnknownObject } from "../../shared/kubernetes/objects.ts";
import { parseJson } from "../../shared/values/json-text.ts";
import { Failure } from "../base/failure.ts";
import { ApiError, type Api } from "./api.ts";
import { listPath } from "./lists.ts";

export interface WatchEvent {
  type: "ADDED" | "MODIFIED" | "DELETED" | "BOOKMARK";
  object: UnknownObject;
}

interface WatchOptions {
  resourceVersion?: string;
  seconds: number;
  /** No further request is made once it has aborted. */
  signal?: AbortSignal;
}

type Line = WatchEvent | { type: "ERROR"; object: { code: number } };

const GRACE_MS = 10_000;

/**
 * What happens to a kind after the list with this `resourceVersion`. It throws 410 if that version has
 * expired. A connection that hangs looks like a quiet one, so the API server is asked to end each request
 * after `seconds`, and the next goes on from there. A bookmark comes about two seconds before that end.
 */
export async function* watchKind(
  api: Api,
  kind: ResourceKind,
  { resourceVersion = "", seconds, signal }: WatchOptions,
): AsyncIterable<WatchEvent> {
  while (!signal?.aborted) {
    const startedAt = performance.now();
    const query = `watch=true&allowWatchBookmarks=true&timeoutSeconds=${seconds}&resourceVersion=${encodeURIComponent(resourceVersion)}`;
    for await (const line of api.lines({
      path: `${listPath(kind)}?${query}`,
      timeoutMs: seconds * 1000 + GRACE_MS,
    })) {
      const event = parseJson(line) as Line;
      if (event.type === "ERROR")
        throw new ApiError({ status: event.object.code, body: event.object, warnings: [] });
      resourceVersion = event.object.metadata.resourceVersion ?? resourceVersion;
      yield event;
    }
    // A proxy may close every watch at once, and the API server closes one that falls behind.
    if (performance.now() - startedAt < 0.9 * seconds * 1000) throw new Failure("the watch ended early");
  }
}
