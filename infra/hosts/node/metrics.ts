import { clustersOf, handlersOf, type Cluster, type Config } from "../../../shared/admission/config.ts";
import type { Context } from "../../../shared/admission/context.ts";
import type { Phase } from "../../../shared/admission/engine.ts";
import type { Handler } from "../../../shared/admission/handler.ts";
import type { Bindings } from "../../../shared/http/credentials.ts";
import { createEnvironment, type Environment } from "../../../shared/http/environment.ts";
import { factAges } from "../../../shared/http/facts-routes.ts";
import type { Measurement } from "../../../shared/http/host.ts";
import { OUTCOMES, reviewOutcome, type Outcome } from "../../../shared/http/outcomes.ts";
import type { ReviewedObject } from "../../../shared/kubernetes/review.ts";
import type { FactStore } from "../../../shared/lookups/store.ts";
import { isPending, type Awaitable } from "../../../shared/values/awaitable.ts";
import { getOrInsert } from "../../../shared/values/collections.ts";
import { family, Histogram, sample, type Labels } from "./prometheus.ts";

interface HandlerSeries {
  calls: Histogram;
  outcomes: Map<Outcome, number>;
}

interface ClusterSeries {
  reviews: Record<Phase, Map<string, Histogram>>;
  handlers: Map<string, HandlerSeries>;
}

/** A request only adds to numbers; text is made at a scrape. Every label is a name from the config or a constant. */
export class Metrics {
  readonly #clusters = new Map<string, ClusterSeries>();
  /** Counts by cluster and cause. */
  readonly #shed = new Map<string, Map<string, number>>();
  readonly #config: Config;
  readonly #version: string;
  readonly #environment: Environment;
  #certificateExpiresAt: Date | undefined;

  constructor(config: Config, version: string, bindings: Bindings, store: FactStore | undefined) {
    this.#config = config;
    this.#version = version;
    this.#environment = createEnvironment(bindings, handlersOf(config), store);
  }

  /** The same handler, with each call timed. */
  instrument(handler: Handler, cluster: Cluster): Handler {
    const { calls } = handlerSeries(this.#seriesOf(cluster), handler.name);
    return handler.type === "mutator"
      ? { ...handler, rewrite: timed(calls, handler.rewrite.bind(handler)) }
      : { ...handler, validate: timed(calls, handler.validate.bind(handler)) };
  }

  record({ cluster, phase, outcomes, ms }: Measurement): void {
    const series = this.#seriesOf(cluster);
    getOrInsert(series.reviews[phase], reviewOutcome(outcomes), () => new Histogram()).observe(ms);
    if (outcomes === undefined) return;
    for (const outcome of OUTCOMES) {
      for (const handler of outcomes[outcome] ?? []) {
        const counts = handlerSeries(series, handler).outcomes;
        counts.set(outcome, (counts.get(outcome) ?? 0) + 1);
      }
    }
  }

  recordShed(cluster: string, cause: string): void {
    const counts = getOrInsert(this.#shed, cluster, () => new Map<string, number>());
    counts.set(cause, (counts.get(cause) ?? 0) + 1);
  }

  recordCertificate(expiresAt: Date): void {
    this.#certificateExpiresAt = expiresAt;
  }

  async render(): Promise<string> {
    const facts = await this.#facts();
    const clusters = [...this.#clusters];
    const reviews = clusters.flatMap(([cluster, series]) =>
      Object.entries(series.reviews).flatMap(([phase, byOutcome]) =>
        [...byOutcome].map(([outcome, histogram]) => ({ labels: { cluster, phase, outcome }, histogram })),
      ),
    );
    const handlers = clusters.flatMap(([cluster, series]) =>
      [...series.handlers].map(([handler, own]) => ({ labels: { cluster, handler }, ...own })),
    );
    return [
      family("postern_build_info", "gauge", "The build that is running.", (name) => [
        sample(name, { version: this.#version }, 1),
      ]),
      family("postern_review_duration_seconds", "histogram", "Time to answer a review.", (name) =>
        reviews.flatMap(({ labels, histogram }) => histogram.samples(name, labels)),
      ),
      family("postern_handler_duration_seconds", "histogram", "Time of one call of a handler.", (name) =>
        handlers.flatMap(({ labels, calls }) => calls.samples(name, labels)),
      ),
      family("postern_handler_outcomes_total", "counter", "Reviews by what a handler did to them.", (name) =>
        handlers.flatMap(({ labels, outcomes }) =>
          [...outcomes].map(([outcome, count]) => sample(name, { ...labels, outcome }, count)),
        ),
      ),
      family("postern_reviews_shed_total", "counter", "Reviews that were refused for overload.", (name) =>
        [...this.#shed].flatMap(([cluster, counts]) =>
          [...counts].map(([cause, count]) => sample(name, { cluster, cause }, count)),
        ),
      ),
      family(
        "postern_certificate_expiry_timestamp_seconds",
        "gauge",
        "When the certificate in use expires.",
        (name) =>
          this.#certificateExpiresAt ? [sample(name, {}, this.#certificateExpiresAt.getTime() / 1000)] : [],
      ),
      family("postern_facts_age_seconds", "gauge", "Time since a kind was synced; +Inf if unknown.", (name) =>
        facts.map(({ labels, age }) => sample(name, labels, age)),
      ),
      family("postern_facts_max_age_seconds", "gauge", "The age past which a handler fails.", (name) =>
        facts.map(({ labels, maxAge }) => sample(name, labels, maxAge)),
      ),
    ].join("");
  }

  /** Of every cluster, whether or not it has called: facts go stale without any request. */
  async #facts(): Promise<{ labels: Labels; age: number; maxAge: number }[]> {
    const byCluster = clustersOf(this.#config).map(async (cluster) => {
      const feeds = this.#environment.lookups.feedsOf(cluster);
      const ages = feeds.size > 0 ? await factAges(cluster, this.#environment) : {};
      return [...feeds].map(([kind, { maxAgeSeconds }]) => ({
        labels: { cluster: cluster.name, kind },
        age: ages[kind] ?? Infinity,
        maxAge: maxAgeSeconds,
      }));
    });
    return (await Promise.all(byCluster)).flat();
  }

  #seriesOf({ name }: Cluster): ClusterSeries {
    return getOrInsert(this.#clusters, name, () => ({
      reviews: { mutate: new Map(), validate: new Map() },
      handlers: new Map(),
    }));
  }
}

function handlerSeries({ handlers }: ClusterSeries, name: string): HandlerSeries {
  return getOrInsert(handlers, name, () => ({ calls: new Histogram(), outcomes: new Map() }));
}

type Body<T> = (object: ReviewedObject, context: Context) => Awaitable<T>;

/** A synchronous handler stays synchronous. One that is abandoned at its deadline is timed when it does end. */
function timed<T>(histogram: Histogram, body: Body<T>): Body<T> {
  return (object, context) => {
    const startedAt = performance.now();
    let waiting = false;
    try {
      const result = body(object, context);
      if (!isPending(result)) return result;
      waiting = true;
      return Promise.resolve(result).finally(() => histogram.observe(performance.now() - startedAt));
    } finally {
      if (!waiting) histogram.observe(performance.now() - startedAt);
    }
  };
}
