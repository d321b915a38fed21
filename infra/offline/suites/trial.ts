// Runs handlers one at a time, without the exemptions of the generated webhooks, as a policy's own tool would.

import type { Cluster } from "../../../shared/admission/config.ts";
import { usableMs } from "../../../shared/admission/context.ts";
import { formatFinding, type Finding } from "../../../shared/admission/decision.ts";
import { Engine, phaseOf } from "../../../shared/admission/engine.ts";
import type { Exception } from "../../../shared/admission/exceptions.ts";
import type { Handler } from "../../../shared/admission/handler.ts";
import type { Lookups } from "../../../shared/admission/lookups.ts";
import { coversRequest, excludedBy } from "../../../shared/admission/match.ts";
import { ReviewBudget } from "../../../shared/admission/review-budget.ts";
import type { ReviewedObject } from "../../../shared/kubernetes/review.ts";
import { selectorMatches } from "../../../shared/kubernetes/selectors.ts";
import { jsonEqual } from "../../../shared/values/json.ts";
import { type ReadPolicy } from "../../formats/common/reading.ts";
import { evaluateConditions } from "../../kube/conditions.ts";
import { namespaceLabelsOf, type Attempt } from "../../kube/matching.ts";
import { ScreenCheck } from "../screen-check.ts";

export interface HandlerResult {
  handler: TestedHandler;
  /** `unmatched` when the handler does not cover the request; `skip` when it does, and spares it. */
  status: "pass" | "fail" | "error" | "skip" | "unmatched";
  findings: Finding[];
  explanation: string;
  /** After this handler. */
  object: ReviewedObject | undefined;
  changed: boolean;
  /** What a second run made of `object`, if that is something else. */
  again?: ReviewedObject;
  /** Set if a cluster would not have asked the handler, though it had something to say. */
  screenFault?: string;
}

/** One that was read from a policy file knows its origin. */
export type TestedHandler = Handler & { origin?: ReadPolicy["origin"] };

export class HandlerRunner {
  readonly #handlers: readonly Handler[];
  readonly #cluster: Cluster;
  readonly #lookups: Lookups;
  readonly #engine: Engine;
  readonly #screens: ScreenCheck;

  constructor(
    handlers: readonly Handler[],
    cluster: Cluster,
    lookups: Lookups,
    exceptions?: readonly Exception[],
  ) {
    this.#handlers = [
      // A case is about what a mutator does, also in a cluster where that is not yet sent.
      ...handlers.filter(({ type }) => type === "mutator").map((one) => ({ ...one, mode: undefined })),
      ...handlers.filter(({ type }) => type === "validator"),
    ];
    this.#cluster = cluster;
    this.#lookups = lookups;
    this.#engine = new Engine(this.#handlers, cluster, exceptions);
    this.#screens = new ScreenCheck(this.#engine.duties, cluster);
  }

  /** Mutators first, each on the result of the one before; then validators on the final object. */
  async run(trial: Attempt): Promise<HandlerResult[]> {
    const outcomes: HandlerResult[] = [];
    const on = (object: ReviewedObject | undefined): Attempt => ({
      ...trial,
      request: { ...trial.request, object: object ?? null },
    });
    let object = trial.request.object ?? undefined;
    for (const handler of this.#handlers) {
      const outcome = await this.#runOne(handler, on(object));
      ({ object } = outcome);
      const second = outcome.changed ? await this.#runOne(handler, on(object)) : undefined;
      outcomes.push(second?.changed ? { ...outcome, again: second.object } : outcome);
    }
    return outcomes;
  }

  async #runOne(handler: Handler, trial: Attempt): Promise<HandlerResult> {
    const { request } = trial;
    const untouched = { handler, findings: [], object: request.object ?? undefined, changed: false };
    const mismatch = this.#mismatchOf(handler, trial);
    if (mismatch !== undefined) return { ...untouched, status: "unmatched", explanation: mismatch };
    const conditions = evaluateConditions(handler.match.conditions, request);
    if (conditions.result !== "hold") {
      const cause = conditions.result === "false" ? "is false" : `failed: ${conditions.cause}`;
      return {
        ...untouched,
        status: conditions.result === "false" ? "skip" : "error",
        explanation: `the condition ${conditions.condition.name} ${cause}`,
      };
    }

    let spared: Pick<HandlerResult, "status" | "explanation"> | undefined;
    const decision = await this.#engine.decider(
      phaseOf(handler),
      (duty) => duty.handler === handler,
    )({
      request,
      cluster: this.#cluster,
      lookups: this.#lookups,
      deadline: performance.now() + usableMs(30),
      budget: new ReviewBudget(),
      annotations: [],
      onSkip(_, explanation, matched) {
        spared = { status: matched ? "skip" : "unmatched", explanation };
      },
    });
    const { findings, object } = decision;
    const duties = this.#engine.duties.filter(
      (duty) => duty.handler === handler && coversRequest(duty, request),
    );
    const [fault] = await this.#screens.faultsIn(decision, duties, request);
    const changed = !jsonEqual(object, untouched.object);
    const standing = findings.filter(({ exception }) => !exception);
    if (standing.length < findings.length)
      spared = { status: "skip", explanation: "an exception excuses it" };
    let status: HandlerResult["status"] = standing.length > 0 ? "fail" : "pass";
    if (standing.some(({ error }) => error !== undefined)) status = "error";
    const outcome: HandlerResult = {
      handler,
      status,
      findings,
      explanation: findings.map(formatFinding).join("\n"),
      object,
      changed,
      screenFault: fault && formatFinding(fault),
    };
    return status === "pass" && !changed && spared ? { ...outcome, ...spared } : outcome;
  }

  #mismatchOf(handler: Handler, trial: Attempt): string | undefined {
    const { request } = trial;
    if (!this.#engine.duties.some((duty) => duty.handler === handler && coversRequest(duty, request))) {
      return `it does not match ${request.operation} of ${request.resource.resource}`;
    }
    const labels = namespaceLabelsOf(trial);
    const isTemplate =
      !handler.rules &&
      request.kind.kind !== "Pod" &&
      !handler.match.kinds.includes(request.kind.kind as never);
    const field =
      labels && !selectorMatches(handler.match.namespaceSelector, labels)
        ? "namespaceSelector"
        : excludedBy(handler.match, request);
    return field === undefined || (field === "objectSelector" && isTemplate)
      ? undefined
      : `its ${field} does not match`;
  }
}
