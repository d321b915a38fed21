import { factAges } from "./facts-routes.ts";
import type { Exchange, Measurement } from "./host.ts";
import { OUTCOMES, reviewOutcome } from "./outcomes.ts";

/** A Workers Analytics Engine binding. */
interface Dataset {
  writeDataPoint(point: { indexes: string[]; blobs: string[]; doubles: number[] }): void;
}

/** Analytics Engine takes 250 points from one invocation, and an index of 96 bytes. */
const MAX_POINTS = 250;
const MAX_INDEX_BYTES = 96;
const FACTS_INTERVAL_MS = 60_000;

/** Writes reviews to `POSTERN_METRICS`, if that is bound. Queries name blobs by position, so their order is fixed. */
export function createAnalytics(): (measurement: Measurement, exchange: Exchange) => void {
  const factsDueAt = new Map<string, number>();

  return ({ cluster, phase, outcomes, ms, environment }, { bindings, keepAlive }) => {
    const dataset = bindings.POSTERN_METRICS as Dataset | undefined;
    if (!dataset) return;
    // Sampling is by index, so a busy cluster does not drown a quiet one. Clusters' names are ASCII.
    const indexes = [cluster.name.slice(0, MAX_INDEX_BYTES)];
    let room = MAX_POINTS;
    const write = (type: string, subject: string, outcome: string, ...doubles: number[]): void => {
      try {
        if (room-- > 0)
          dataset.writeDataPoint({ indexes, blobs: [type, cluster.name, subject, outcome], doubles });
      } catch {
        // A lost point must not cost a request its answer.
      }
    };

    write("review", phase, reviewOutcome(outcomes), ms);
    for (const outcome of OUTCOMES)
      for (const handler of outcomes?.[outcome] ?? []) write("handler", handler, outcome, ms);

    // Nothing scrapes a Worker, so the age of facts rides on a review, after its answer.
    const feeds = environment.lookups.feedsOf(cluster);
    if (feeds.size === 0 || Date.now() < (factsDueAt.get(cluster.name) ?? 0)) return;
    factsDueAt.set(cluster.name, Date.now() + FACTS_INTERVAL_MS);
    keepAlive?.(
      factAges(cluster, environment).then((ages) => {
        for (const [kind, { maxAgeSeconds }] of feeds) {
          const age = ages[kind];
          if (age == null) write("facts", kind, "missing", -1, maxAgeSeconds);
          else write("facts", kind, age > maxAgeSeconds ? "stale" : "fresh", age, maxAgeSeconds);
        }
      }),
    );
  };
}
