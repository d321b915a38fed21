import type { IncomingMessage } from "node:http";
import { MAX_BODY_BYTES } from "../../../shared/http/body.ts";
import { textReply, type Reply } from "../../../shared/http/host.ts";
import { errorLine } from "../../../shared/http/log.ts";
import { getOrInsert } from "../../../shared/values/collections.ts";
import { Backlog } from "./backlog.ts";
import { readIncoming } from "./exchange.ts";

interface Load {
  reviews: number;
  bytes: number;
}

type Cause = keyof Load | "cpu";

const MIB = 1024 * 1024;
/** What any cluster may fill. Once it is full, each still has its share. */
const COMMON: Load = { reviews: 512, bytes: 128 * MIB };
const SMALLEST_SHARE: Load = { reviews: 8, bytes: MIB };
const REPORT_INTERVAL_MS = 1000;

const EXPLANATIONS: Record<Cause, string> = {
  reviews: "too many reviews are in flight",
  bytes: "too many bytes are in flight",
  cpu: "reviews arrive faster than they are decided",
};

/** Sheds the reviews of a cluster that takes more than its share of a full server. It sees no unauthenticated call. */
export class Gate {
  readonly backlog = new Backlog();
  readonly #total: Load = { reviews: 0, bytes: 0 };
  readonly #loads = new Map<string, Load>();
  readonly #share: Load;
  readonly #admitted = new Map<IncomingMessage, { load: Load; bytes: number }>();
  readonly #unreported = new Map<string, Partial<Record<Cause, number>>>();
  readonly #log: (line: string) => void;
  readonly #onShed: (cluster: string, cause: Cause) => void;

  constructor(
    clusters: readonly string[],
    log: (line: string) => void,
    onShed: (cluster: string, cause: Cause) => void,
  ) {
    this.#share = {
      reviews: Math.max(COMMON.reviews / clusters.length, SMALLEST_SHARE.reviews),
      bytes: Math.max(COMMON.bytes / clusters.length, SMALLEST_SHARE.bytes),
    };
    this.#log = log;
    this.#onShed = onShed;
  }

  /** The body of a review that may run, or else the answer that sheds it. */
  async enter(cluster: string, incoming: IncomingMessage): Promise<string | Reply> {
    const load = getOrInsert(this.#loads, cluster, () => ({ reviews: 0, bytes: 0 }));
    const declared = incoming.headers["content-length"];
    const bytes = Math.min(Number(declared ?? Infinity), MAX_BODY_BYTES);
    if (this.#total.reviews >= COMMON.reviews && load.reviews >= this.#share.reviews)
      return this.#shed(cluster, "reviews");
    if (this.#total.bytes + bytes > COMMON.bytes && load.bytes + bytes > this.#share.bytes)
      return this.#shed(cluster, "bytes");

    const place = { load, bytes };
    this.#admitted.set(incoming, place);
    this.#add(load, 1, bytes);
    const body = await readIncoming(incoming);
    if (declared === undefined) {
      this.#add(load, 0, body.length - bytes);
      place.bytes = body.length;
    }
    return this.backlog.start(cluster) ? body : this.#shed(cluster, "cpu");
  }

  /** For when the work is done, not when the caller hangs up: its lookups and its memory outlast that. */
  leave(incoming: IncomingMessage): void {
    const place = this.#admitted.get(incoming);
    if (place === undefined) return;
    this.#admitted.delete(incoming);
    this.#add(place.load, -1, -place.bytes);
  }

  /** Logs what was shed since the last time, in one line a cluster. */
  report(): void {
    for (const [cluster, shed] of this.#unreported)
      this.#log(errorLine({ cluster, error: "overloaded", shed }));
    this.#unreported.clear();
  }

  #add(load: Load, reviews: number, bytes: number): void {
    load.reviews += reviews;
    load.bytes += bytes;
    this.#total.reviews += reviews;
    this.#total.bytes += bytes;
  }

  #shed(cluster: string, cause: Cause): Reply {
    if (this.#unreported.size === 0) setTimeout(() => this.report(), REPORT_INTERVAL_MS).unref();
    const counts = getOrInsert(this.#unreported, cluster, () => ({}));
    counts[cause] = (counts[cause] ?? 0) + 1;
    this.#onShed(cluster, cause);
    // No Retry-After, which would make the API server send the review again.
    return textReply(503, `postern is overloaded: ${EXPLANATIONS[cause]}`);
  }
}
