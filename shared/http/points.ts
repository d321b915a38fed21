// Metrics for a host that nothing scrapes: each review reports itself, as a few points.

import { factAges } from "./facts-routes.ts";
import type { Measurement } from "./host.ts";
import { OUTCOMES, reviewOutcome } from "./outcomes.ts";

export interface Point {
  type: "review" | "handler" | "facts";
  /** A phase, a handler or a kind. */
  subject: string;
  outcome: string;
  /** The review's milliseconds. For facts, their age in seconds or -1, and then the greatest allowed. */
  values: number[];
}

const FACTS_INTERVAL_MS = 60_000;

export class Reporter {
  readonly #factsDueAt = new Map<string, number>();

  /** The age of facts rides on a review now and then. The promise is for those points, which come later. */
  report(measurement: Measurement, write: (point: Point) => void): Promise<void> | undefined {
    const { cluster, phase, outcomes, ms, environment } = measurement;
    write({ type: "review", subject: phase, outcome: reviewOutcome(outcomes), values: [ms] });
    for (const outcome of OUTCOMES)
      for (const subject of outcomes?.[outcome] ?? [])
        write({ type: "handler", subject, outcome, values: [ms] });

    const feeds = environment.lookups.feedsOf(cluster);
    if (feeds.size === 0 || Date.now() < (this.#factsDueAt.get(cluster.name) ?? 0)) return undefined;
    this.#factsDueAt.set(cluster.name, Date.now() + FACTS_INTERVAL_MS);
    return factAges(cluster, environment).then((ages) => {
      for (const [subject, { maxAgeSeconds }] of feeds) {
        const age = ages[subject];
        const outcome = freshnessOf(age, maxAgeSeconds);
        write({ type: "facts", subject, outcome, values: [age ?? -1, maxAgeSeconds] });
      }
    });
  }
}

function freshnessOf(age: number | null | undefined, maxAgeSeconds: number): string {
  if (age == null) return "missing";
  return age > maxAgeSeconds ? "stale" : "fresh";
}
