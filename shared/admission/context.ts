import type { Labels } from "../kubernetes/objects.ts";
import {
  isAboutNamespace,
  type AdmissionRequest,
  type Operation,
  type ReviewedObject,
  type User,
} from "../kubernetes/review.ts";
import { defer, deferredAt } from "../values/deferred.ts";
import { HandlerError } from "../values/errors.ts";
import type { Cluster } from "./config.ts";
import type { Duty } from "./contract.ts";
import type { Caller, FactKind, Facts, FetchJson, Lookups, Needs } from "./lookups.ts";
import type { ReviewBudget } from "./review-budget.ts";

/** The second argument of every handler. `N` is the kinds in its `needs`. */
export interface Context<T = ReviewedObject, N extends FactKind = FactKind> {
  readonly operation: Operation;
  /** From the request, since an object need not name its own. Empty for a cluster-scoped object. */
  readonly namespace: string;
  /** The stored object, on UPDATE and DELETE. */
  readonly oldObject: T | undefined;
  readonly user: User;
  readonly dryRun: boolean;
  readonly cluster: { readonly name: string; readonly labels: Readonly<Labels> };
  /** Aborts when the handler's time is up. */
  readonly signal: AbortSignal;
  readonly fetchJson: FetchJson;
  readonly facts: Facts<N>;
  /** The value of a secret that is named in `needs.secrets`. */
  readonly secret: (name: string) => string;
  /** Adds a note to the API server's audit log, under the handler's name and `key`. */
  readonly annotate: (key: string, value: string) => void;
  /** The review's request, as it arrived. */
  readonly request: Readonly<AdmissionRequest>;
}

/** One request on its way through the engine. Times are on the clock of `performance.now()`. */
export interface Review {
  request: AdmissionRequest;
  cluster: Cluster;
  /** When the answer must leave for the API server still to be waiting. */
  deadline: number;
  budget: ReviewBudget;
  lookups: Lookups;
  /** For a host that drops a request's unfinished work when the request ends. */
  keepAlive?: Caller["keepAlive"];
  /** Filled by handlers as they run. */
  annotations: Annotation[];
  /** Is told why a handler had nothing to say. `matched` is false when it does not cover the request at all. */
  onSkip?: (handler: string, reason: string, matched: boolean) => void;
}

export interface Annotation {
  key: string;
  value: string;
}

/** The part of a webhook's timeout that handlers may use. The rest is for the network. */
export function usableMs(timeoutSeconds: number): number {
  return timeoutSeconds * 1000 - Math.min(timeoutSeconds * 200, 500);
}

/** How much of the remaining steps a fail-open handler may take. If it took all, the others would be skipped too. */
const FAIL_OPEN_SHARE = 0.5;

/** One call of one handler. What few handlers use is created on first use. */
export class Call implements Context, Caller {
  readonly operation: Operation;
  readonly namespace: string;
  declare readonly oldObject: ReviewedObject | undefined;
  readonly user: User;
  readonly dryRun: boolean;
  readonly cluster: Cluster;
  readonly request: AdmissionRequest;
  readonly #review: Review;
  readonly #duty: Duty;
  #controller: AbortController | undefined;
  #deadline: number | undefined;
  #steps: number | undefined;

  constructor(duty: Duty, review: Review) {
    const { request } = review;
    this.operation = request.operation;
    this.namespace = request.namespace ?? "";
    const oldObject = deferredAt(request, "oldObject");
    if (oldObject) defer(this, oldObject);
    else this.oldObject = request.oldObject ?? undefined;
    this.user = request.userInfo ?? {};
    this.dryRun = request.dryRun ?? false;
    this.cluster = review.cluster;
    this.request = request;
    this.#review = review;
    this.#duty = duty;
  }

  get signal(): AbortSignal {
    return (this.#controller ??= new AbortController()).signal;
  }

  get needs(): Needs | undefined {
    return this.#duty.handler.needs;
  }

  get existingNamespace(): string | undefined {
    const isBeingCreated = this.operation === "CREATE" && isAboutNamespace(this.request);
    return isBeingCreated ? undefined : this.namespace || undefined;
  }

  get deadline(): number {
    // Until `settle` has fixed it, this is the latest that it can be.
    return (
      this.#deadline ??
      Math.min(this.#review.deadline, performance.now() + usableMs(this.#duty.timeoutSeconds))
    );
  }

  /** For the lookups that are functions of their own, so that only the projects that call them bundle them. */
  get lookups(): Lookups {
    return this.#review.lookups;
  }

  get fetchJson(): FetchJson {
    return this.#review.lookups.fetchJson(this);
  }

  get facts(): Facts {
    return this.#review.lookups.facts(this);
  }

  get secret(): Context["secret"] {
    return (name) => this.#review.lookups.secret(this, name);
  }

  get annotate(): Context["annotate"] {
    return (key, value) => {
      if (value !== "") this.#review.annotations.push({ key: `${this.#duty.handler.name}.${key}`, value });
    };
  }

  keepAlive(work: Promise<unknown>): void {
    this.#review.keepAlive?.(work);
  }

  /** Runs a synchronous stretch of the handler's work, at the review's expense. */
  metered<T>(work: () => T): T {
    const { failurePolicy } = this.#duty;
    const budget = this.#review.budget.of(failurePolicy);
    if (failurePolicy === "Fail") return budget.pay(work);
    const before = budget.left;
    this.#steps ??= before * FAIL_OPEN_SHARE;
    try {
      return budget.pay(work, this.#steps);
    } finally {
      this.#steps -= before - budget.left;
    }
  }

  /** The handler covers the request, but a condition or an exception spares it. */
  skip(reason: string): void {
    this.#review.onSkip?.(this.#duty.handler.name, reason, true);
  }

  /** The handler does not cover the request. */
  passOver(reason: string): void {
    this.#review.onSkip?.(this.#duty.handler.name, reason, false);
  }

  /** Waits for the handler, for at most its own timeout and a `share` of the time that the review has left. */
  async settle<T>(result: PromiseLike<T>, share = 1): Promise<T> {
    const now = performance.now();
    const { deadline } = this.#review;
    const ms = Math.max(0, Math.min(usableMs(this.#duty.timeoutSeconds), (deadline - now) * share));
    this.#deadline = now + ms;
    let timer: ReturnType<typeof setTimeout> | undefined;
    const expiry = new Promise<never>((_, reject) => {
      timer = setTimeout(() => {
        const error = new HandlerError(`no result within its deadline of ${Math.round(ms)} ms`);
        reject(error);
        (this.#controller ??= new AbortController()).abort(error);
      }, ms);
    });
    try {
      return await Promise.race([result, expiry]);
    } finally {
      clearTimeout(timer);
    }
  }
}
