import { setTimeout as sleep } from "node:timers/promises";
import { CHUNKS_PER_CHECK } from "../../../shared/http/facts-routes.ts";
import type { Feed } from "../../../shared/lookups/feeds.ts";
import { describeError } from "../../../shared/values/errors.ts";
import { Failure } from "../../base/failure.ts";
import type { Api } from "../../kube/api.ts";
import { watchKind } from "../../kube/watch.ts";
import { explainListError, Mirror } from "./mirror.ts";
import { pushFeed } from "./push.ts";
import { readClock } from "./routes.ts";

interface WatchOptions {
  source: Api;
  target: Api;
  /** Asked again now and then, so that a deploy can change the feeds. */
  feeds: () => Promise<readonly Feed[]>;
  log: (message: string) => void;
  signal: AbortSignal;
  /** How long changes are gathered for one push. */
  pushIntervalMs?: number;
}

/** Pushes a mirror if it has changed, or if the store is due for a check. */
type Publish = (mirror: Mirror) => Promise<void>;

/** KV takes one write a second for a key. */
const PUSH_INTERVAL_MS = 1500;
const FEED_POLL_MS = 10_000;
const FIRST_RETRY_MS = 500;
const MAX_RETRY_MS = 15_000;
const STORE_CHECK_MS = 10_000;
/** Three watch requests, each of which should bring a bookmark. */
const MAX_LAG_MS = 15_000;
/** Longer than a request may take, so that only a credential plugin that hangs gets this far. */
const MAX_CALL_MS = 60_000;

function pause(ms: number, signal: AbortSignal): Promise<void> {
  return sleep(ms, undefined, { signal }).catch(() => {});
}

/** Keeps a cluster's facts current until `signal` aborts. It outlasts any failure, and logs each once. */
export async function watchFeeds(options: WatchOptions): Promise<void> {
  const running = new Map<string, AbortController>();
  const complain = complainer(options.log);
  while (!options.signal.aborted) {
    try {
      const wanted = new Map((await options.feeds()).map((feed) => [JSON.stringify(feed), feed]));
      for (const [key, controller] of running) {
        if (wanted.has(key)) continue;
        controller.abort();
        running.delete(key);
      }
      for (const [key, feed] of wanted) {
        if (running.has(key)) continue;
        const controller = new AbortController();
        running.set(key, controller);
        void watchFeed(feed, { ...options, signal: AbortSignal.any([options.signal, controller.signal]) });
      }
      complain(undefined);
    } catch (error) {
      complain(error);
    }
    await pause(running.size === 0 ? PUSH_INTERVAL_MS : FEED_POLL_MS, options.signal);
  }
}

/** Tries until the kubeconfig can be read. Undefined if `signal` aborts first. */
export async function connectPatiently(
  connect: () => Promise<Api>,
  { log, signal }: Pick<WatchOptions, "log" | "signal">,
): Promise<Api | undefined> {
  const complain = complainer(log);
  for (; !signal.aborted; await pause(PUSH_INTERVAL_MS, signal)) {
    const api = await connect().catch(complain);
    if (api) return api;
  }
  return undefined;
}

/** Logs an error unless it repeats the last one. Undefined says that all is well again. */
function complainer(log: (message: string) => void): (error: unknown) => void {
  let last: string | undefined;
  return (error) => {
    const message = error === undefined ? undefined : `${describeError(error)}; retrying`;
    if (message !== undefined && message !== last) log(message);
    last = message;
  };
}

/** How often a feed is shown to be current. */
function heartbeatOf({ maxAgeSeconds }: Feed): number {
  return Math.min(60_000, (maxAgeSeconds * 1000) / 4);
}

/** Lists again whenever the watch breaks, expires or falls behind. */
async function watchFeed(feed: Feed, parent: WatchOptions): Promise<void> {
  const log = (message: string): void => parent.log(`${feed.kind.kind}: ${message}`);
  const options = { ...parent, log, source: unattended(parent.source) };
  const publish = publisher(feed, options);
  const complain = complainer(log);
  const maxRetryMs = Math.min(MAX_RETRY_MS, heartbeatOf(feed));
  let retryMs = FIRST_RETRY_MS;
  let hasFallenBack = false;
  function onCurrent(): void {
    retryMs = FIRST_RETRY_MS;
    complain(undefined);
  }

  while (!options.signal.aborted) {
    const startedAt = performance.now();
    try {
      await follow(feed, options, publish, onCurrent);
      if (options.signal.aborted) return;
      // This is no fault where etcd is too old to report its progress, so it is said only once.
      if (!hasFallenBack)
        log("the watch has not shown that it is current; listing again whenever it does not");
      hasFallenBack = true;
      onCurrent();
    } catch (error) {
      complain(explainListError(feed, error));
    }
    // The time that the attempt took counts, so that lists alone can keep the facts fresh.
    await pause(Math.max(0, startedAt + retryMs - performance.now()), options.signal);
    retryMs = Math.min(2 * retryMs, maxRetryMs);
  }
}

/** Other commands wait for a credential plugin without limit, since their user may be logging in. */
function unattended(api: Api): Api {
  async function tooLate(): Promise<never> {
    await sleep(MAX_CALL_MS, undefined, { ref: false });
    throw new Failure("the kubeconfig's credential plugin did not answer");
  }
  return { ...api, send: (request) => Promise.race([api.send(request), tooLate()]) };
}

/** Lists, then watches until the watch misses a checkpoint. `onCurrent` is called for each that it passes. */
async function follow(
  feed: Feed,
  { source, target, signal, pushIntervalMs = PUSH_INTERVAL_MS }: WatchOptions,
  publish: Publish,
  onCurrent: () => void,
): Promise<void> {
  const heartbeatMs = heartbeatOf(feed);
  let askedAt = performance.now();
  const mirror = await Mirror.list(source, feed, await readClock(target));
  const ended = new AbortController();

  async function listen(): Promise<void> {
    // A shorter request would get no bookmark.
    const seconds = heartbeatMs < MAX_LAG_MS ? 3 : 5;
    const { resourceVersion } = mirror.stamp;
    for await (const event of watchKind(source, feed.kind, {
      resourceVersion,
      seconds,
      signal: ended.signal,
    }))
      mirror.apply(event);
  }
  listen().catch((error: unknown) => ended.abort(error));

  try {
    for (let { syncedAt } = mirror.stamp; ;) {
      await publish(mirror);
      await pause(pushIntervalMs, signal);
      if (signal.aborted) return;
      ended.signal.throwIfAborted();
      const waitedMs = performance.now() - askedAt;
      if (mirror.awaitsCheckpoint && waitedMs >= Math.min(MAX_LAG_MS, heartbeatMs)) return;
      if (!mirror.awaitsCheckpoint && waitedMs >= heartbeatMs - pushIntervalMs) {
        // While the function is away, `publish` says so, and the watch is worth keeping.
        const now = await readClock(target).catch(() => undefined);
        if (now === undefined) continue;
        askedAt = performance.now();
        await mirror.setCheckpoint(source, now);
      }
      if (mirror.stamp.syncedAt !== syncedAt) onCurrent();
      ({ syncedAt } = mirror.stamp);
    }
  } finally {
    ended.abort();
  }
}

function publisher(feed: Feed, { target, log }: WatchOptions): Publish {
  const complain = complainer(log);
  let last: Pick<Mirror, "objects" | "stamp"> | undefined;
  let checkFrom = 0;
  let checkAt = 0;
  return async ({ objects, stamp }) => {
    const isCheckDue = performance.now() >= checkAt;
    if (stamp === last?.stamp && !isCheckDue) return;
    try {
      const { sent, repaired } = await pushFeed(target, feed, objects, {
        stamp,
        checkFrom: isCheckDue ? checkFrom : undefined,
      });
      if (repaired > 0) log(`repaired ${repaired} of the store's chunks`);
      if (objects.length !== last?.objects.length || sent > repaired) log(`synced ${objects.length}`);
      last = { objects, stamp };
      complain(undefined);
      if (!isCheckDue) return;
      checkFrom += CHUNKS_PER_CHECK;
      // Where some chunks were lost, the next may be too.
      if (repaired === 0) checkAt = performance.now() + Math.min(STORE_CHECK_MS, heartbeatOf(feed));
    } catch (error) {
      complain(error);
    }
  };
}
