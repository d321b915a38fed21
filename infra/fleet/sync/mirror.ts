import type { UnknownObject } from "../../../shared/kubernetes/objects.ts";
import { compareResourceVersions } from "../../../shared/kubernetes/resource-versions.ts";
import { belongsIn, project, type Feed } from "../../../shared/lookups/feeds.ts";
import type { Stamp } from "../../../shared/lookups/store.ts";
import { jsonEqual } from "../../../shared/values/json.ts";
import { Failure } from "../../base/failure.ts";
import { ApiError, type Api } from "../../kube/api.ts";
import { listPages } from "../../kube/lists.ts";
import type { WatchEvent } from "../../kube/watch.ts";
import { keyOf } from "./chunks.ts";

/**
 * A copy of one feed, and the time up to which it is known to hold every change.
 *
 * A watch cannot give that time. The API server sends bookmarks and ends watches on timers, however far
 * its cache is behind etcd. A list without a resource version does reflect etcd. So the copy is current
 * as of the start of such a list, once the watch has reached that list's resource version.
 */
export class Mirror {
  /** Replaced, never edited, when the objects change or are shown to be current. */
  stamp: Stamp;
  readonly #feed: Feed;
  readonly #byKey: Map<string, UnknownObject>;
  #objects: readonly UnknownObject[] | undefined;
  /** How far the watch has come. */
  #reached: string | undefined;
  /** The stamp that the copy earns when the watch gets that far. */
  #checkpoint: Stamp | undefined;

  private constructor(feed: Feed, byKey: Map<string, UnknownObject>, stamp: Stamp) {
    this.#feed = feed;
    this.#byKey = byKey;
    this.#reached = stamp.resourceVersion;
    this.stamp = stamp;
  }

  /** `now` was read before the call. Keeps only what the feed needs of each page, so that a large kind fits in memory. */
  static async list(source: Api, feed: Feed, now: number): Promise<Mirror> {
    const byKey = new Map<string, UnknownObject>();
    let resourceVersion: string | undefined;
    for await (const { items, metadata } of listPages(source, feed.kind)) {
      for (const object of items)
        if (belongsIn(feed, object)) byKey.set(keyOf(object), project(object, feed));
      ({ resourceVersion } = metadata);
    }
    return new Mirror(feed, byKey, { syncedAt: now, resourceVersion });
  }

  /** The same list until something changes. */
  get objects(): readonly UnknownObject[] {
    return (this.#objects ??= [...this.#byKey.values()]);
  }

  get awaitsCheckpoint(): boolean {
    return this.#checkpoint !== undefined;
  }

  apply({ type, object }: WatchEvent): void {
    this.#reached = object.metadata.resourceVersion;
    if (type !== "BOOKMARK" && belongsIn(this.#feed, object)) {
      const key = keyOf(object);
      const before = this.#byKey.get(key);
      if (type === "DELETED") this.#byKey.delete(key);
      else this.#byKey.set(key, project(object, this.#feed));
      if (!jsonEqual(before, this.#byKey.get(key))) {
        this.#objects = undefined;
        this.stamp = { ...this.stamp, resourceVersion: this.#reached };
      }
    }
    this.#passCheckpoint();
  }

  /** Asks how far the cluster has come. `now` was read before the call. */
  async setCheckpoint(source: Api, now: number): Promise<void> {
    const before = this.#reached;
    for await (const { metadata } of listPages(source, this.#feed.kind, { pageSize: 1 })) {
      const { resourceVersion } = metadata;
      if (compareResourceVersions(resourceVersion, before) === -1)
        throw new Failure("the cluster's resource version went back, as it does when etcd is restored");
      this.#checkpoint = { syncedAt: now, resourceVersion };
      break;
    }
    this.#passCheckpoint();
  }

  #passCheckpoint(): void {
    if (!this.#checkpoint) return;
    const order = compareResourceVersions(this.#reached, this.#checkpoint.resourceVersion);
    if (order === undefined || order < 0) return;
    this.stamp = { syncedAt: this.#checkpoint.syncedAt, resourceVersion: this.#reached };
    this.#checkpoint = undefined;
  }
}

export function explainListError({ kind }: Feed, error: unknown): unknown {
  if (!(error instanceof ApiError) || error.status !== 404) return error;
  return new Failure(`the cluster does not serve ${kind.kind} in ${kind.group}/${kind.version}`);
}
