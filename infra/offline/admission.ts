import { handlersOf, type Cluster, type Config } from "../../shared/admission/config.ts";
import { usableMs } from "../../shared/admission/context.ts";
import type { Duty } from "../../shared/admission/contract.ts";
import {
  errorFinding,
  formatFinding,
  isAllowed,
  type Decision,
  type Finding,
} from "../../shared/admission/decision.ts";
import { Engine, type Decide } from "../../shared/admission/engine.ts";
import type { Handler } from "../../shared/admission/handler.ts";
import type { Lookups } from "../../shared/admission/lookups.ts";
import { excludedBy } from "../../shared/admission/match.ts";
import { ReviewBudget } from "../../shared/admission/review-budget.ts";
import { EXCEPTED } from "../../shared/formats/common/policy.ts";
import { dutyId, parseAddress } from "../../shared/http/addresses.ts";
import type { LabelSelector, UnknownObject } from "../../shared/kubernetes/objects.ts";
import type { AdmissionRequest, ReviewedObject } from "../../shared/kubernetes/review.ts";
import { ruleMatches, ruleMatchesSomeVersion } from "../../shared/kubernetes/rules.ts";
import { getOrInsert, unique } from "../../shared/values/collections.ts";
import { HandlerError } from "../../shared/values/errors.ts";
import { parseJson, stringifyJson } from "../../shared/values/json-text.ts";
import { jsonEqual } from "../../shared/values/json.ts";
import { withApiDefaults } from "../kube/defaults.ts";
import { findMismatch, matchWebhook, type Attempt } from "../kube/matching.ts";
import { routeKeyOf } from "../kube/rules.ts";
import { type SecretData } from "../kube/secret-data.ts";
import { timeoutOf, webhooksOf, type PlacedWebhook } from "../kube/webhook.ts";
import { unscreenedConfigurations } from "../manifests/webhooks.ts";
import { Trace, type Explanation } from "./explain.ts";
import { ScreenCheck } from "./screen-check.ts";

export interface Verdict extends Decision {
  /** Handlers that a cluster would run but that cannot be run here. Such an object has not passed. */
  unjudged: Pick<Finding, "handler" | "message">[];
  /** Handlers that had something to say, and that a cluster would not have asked. */
  screenFaults: Pick<Finding, "handler" | "message">[];
  /** The duties that the request reached. Offline, no screen stands before them. */
  reached: Visit[];
  /** The handlers from which a PolicyException spared it. */
  spared: string[];
  explanations?: Explanation[];
  /** The handlers for which a cluster would call the function. It comes with the explanations. */
  calledFor?: string[];
}

interface Visit {
  duty: Duty;
  /** As its webhook got it. */
  request: AdmissionRequest;
}

interface Hook extends PlacedWebhook {
  duties: Duty[];
  /** Those whose rules cover each sort of request. */
  covering: Map<string, Duty[]>;
  decide: Decide;
}

/**
 * Takes requests through a cluster's generated webhooks as its API server would, without either. Handlers run
 * whatever their screens say, and the screens are held to what they found.
 */
export class OfflineAdmission {
  readonly #cluster: Cluster;
  readonly #lookups: Lookups;
  readonly #hooks: Hook[];
  readonly #handlers: Handler[];
  readonly #screens: ScreenCheck;

  constructor(config: Config, cluster: Cluster, lookups: Lookups) {
    this.#lookups = lookups;
    this.#cluster = cluster;
    this.#handlers = handlersOf(config);
    const engine = new Engine(this.#handlers, cluster, config.exceptions);
    this.#screens = new ScreenCheck(engine.duties, cluster);
    const configurations = unscreenedConfigurations(config, cluster);
    this.#hooks = webhooksOf(configurations).map((placed) => {
      const { url, service } = placed.webhook.clientConfig;
      const ids = new Set(parseAddress(url ?? service?.path ?? "")?.ids);
      const listed = (duty: Duty): boolean => ids.has(dutyId(duty));
      const decide = engine.decider(placed.mutating ? "mutate" : "validate", listed);
      return { ...placed, duties: engine.duties.filter(listed), covering: new Map(), decide };
    });
  }

  /** Those of the webhooks whose rules cover a request. */
  namespaceSelectorsFor(request: AdmissionRequest): (LabelSelector | undefined)[] {
    return this.#hooks
      .filter(({ webhook }) => findMismatch(webhook, { request }) !== "rules")
      .map(({ webhook }) => webhook.namespaceSelector);
  }

  async explain(attempt: Attempt): Promise<Verdict> {
    const trace = new Trace(this.#cluster);
    const verdict = await this.admit(attempt, trace);
    const screens = await this.#screens.load();
    const sent = verdict.reached.filter(({ duty, request }) => screens.sends(duty, request));
    return {
      ...verdict,
      calledFor: unique(sent.map(({ duty }) => duty.handler.name)),
      explanations: trace.explain(
        this.#handlers,
        this.#hooks.flatMap(({ duties }) => duties),
        attempt,
        verdict,
      ),
    };
  }

  /** Whether a cluster would have called the function at all. */
  async needsCall({ reached, findings, patchedBy }: Verdict): Promise<boolean> {
    if (patchedBy.length > 0 || findings.length > 0) return true;
    if (reached.length === 0) return false;
    const screens = await this.#screens.load();
    return reached.some(({ duty, request }) => screens.sends(duty, request));
  }

  async admit(attempt: Attempt, trace?: Trace): Promise<Verdict> {
    const verdict: Verdict = {
      findings: [],
      patchedBy: [],
      unjudged: [],
      screenFaults: [],
      reached: [],
      spared: [],
      object: attempt.request.object ?? undefined,
    };
    const mutating = this.#hooks.filter((hook) => hook.mutating);

    // A webhook is called once more if the object changed after its first call.
    const lastSeen = new Map<Hook, ReviewedObject | undefined>();
    for (const round of ["first", "again"]) {
      for (const hook of mutating) {
        if (!isAllowed(verdict)) return verdict;
        const isStale = lastSeen.has(hook) && !jsonEqual(lastSeen.get(hook), verdict.object);
        if (round === "again" && !(isStale && hook.webhook.reinvocationPolicy === "IfNeeded")) continue;
        if (await this.#call(hook, attempt, verdict, trace)) lastSeen.set(hook, verdict.object);
      }
    }
    if (!isAllowed(verdict)) return verdict;
    for (const hook of this.#hooks) if (!hook.mutating) await this.#call(hook, attempt, verdict, trace);
    return verdict;
  }

  /** Adds one webhook's answer to the verdict, and says whether it was called. */
  async #call(hook: Hook, attempt: Attempt, verdict: Verdict, trace: Trace | undefined): Promise<boolean> {
    const request = { ...attempt.request, object: verdict.object ?? null };
    const match = matchWebhook(hook.webhook, { ...attempt, request });
    trace?.visit(hook.duties, request, match);
    if (match.result === "mismatch" || match.result === "false") return false;
    const covering = getOrInsert(hook.covering, routeKeyOf(request), () =>
      hook.duties.filter(({ rules }) => rules.some((rule) => ruleMatchesSomeVersion(rule, request))),
    );
    const concerned = covering.filter(({ handler }) => !excludedBy(handler.match, request));
    if (match.result !== "hold") {
      const cause = `the condition ${match.condition.name}: ${match.cause}`;
      if (match.result === "error")
        verdict.findings.push(
          ...concerned.map((duty) => errorFinding(duty, new HandlerError("a condition failed", cause))),
        );
      else
        verdict.unjudged.push(
          ...concerned.map(({ handler }) => ({ handler: handler.name, message: `cannot judge ${cause}` })),
        );
      return false;
    }
    verdict.reached.push(...concerned.map((duty) => ({ duty, request })));
    verdict.unjudged.push(...concerned.flatMap((duty) => versionObstacle(duty, request)));

    const deadline = performance.now() + usableMs(timeoutOf(hook.webhook));
    const decision = await hook.decide({
      request,
      cluster: this.#cluster,
      deadline,
      budget: new ReviewBudget(),
      lookups: this.#lookups,
      annotations: [],
      onSkip(handler, reason) {
        if (reason === EXCEPTED) verdict.spared.push(handler);
        trace?.skipped(handler, reason);
      },
    });
    verdict.screenFaults.push(...(await this.#screens.faultsIn(decision, concerned, request)));
    const { findings, patchedBy, object } = decision;
    if (findings.length > 0) {
      const known = new Set(verdict.findings.map(formatFinding));
      verdict.findings.push(...findings.filter((finding) => !known.has(formatFinding(finding))));
    }
    verdict.patchedBy.push(...patchedBy.filter((name) => !verdict.patchedBy.includes(name)));
    // As it would be after a trip through the API server: plain JSON, with defaults filled in again.
    if (patchedBy.length > 0)
      verdict.object = withApiDefaults(parseJson(stringifyJson(object)) as UnknownObject);
    return true;
  }
}

function versionObstacle(duty: Duty, request: AdmissionRequest): Verdict["unjudged"] {
  if (duty.rules.some((rule) => ruleMatches(rule, request))) return [];
  const rules = duty.rules.filter((rule) => ruleMatchesSomeVersion(rule, request));
  const message = `cannot judge ${request.kind.version} offline: only an API server converts it to ${rules[0]!.apiVersions.join(" or ")}`;
  return [{ handler: duty.handler.name, message }];
}

/** Hides the data in a verdict's messages. Its object is left as it is. */
export function hideInVerdict(verdict: Verdict, secrets: SecretData): Verdict {
  const hide = <T extends { message: string }>(one: T): T => ({
    ...one,
    message: secrets.hideInText(one.message),
  });
  return {
    ...verdict,
    findings: verdict.findings.map(hide),
    unjudged: verdict.unjudged.map(hide),
    explanations: verdict.explanations?.map((one) => ({ ...one, reason: secrets.hideInText(one.reason) })),
  };
}
