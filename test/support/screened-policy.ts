import { evaluateConditions } from "../../infra/kube/conditions.ts";
import { webhooksOf } from "../../infra/kube/webhook.ts";
import { draftConfigurations } from "../../infra/manifests/generate.ts";
import { screenIn } from "../../infra/manifests/screening.ts";
import { casesOf } from "../../infra/manifests/screens/duties.ts";
import { atomsOf } from "../../infra/manifests/screens/logic/formula.ts";
import { NOWHERE } from "../../infra/manifests/webhooks.ts";
import { objectFacts } from "../../infra/offline/facts.ts";
import { findCluster } from "../../shared/admission/config.ts";
import { Engine, phaseOf } from "../../shared/admission/engine.ts";
import { ReviewBudget } from "../../shared/admission/review-budget.ts";
import { ruleMatches } from "../../shared/kubernetes/rules.ts";
import { createLookups } from "../../shared/lookups/lookups.ts";
import { unique } from "../../shared/values/collections.ts";
import { jsonEqual } from "../../shared/values/json.ts";

const refuseToFetch = () => Promise.reject(new Error("nothing is fetched here"));

/** One handler beside the screens in its generated webhooks. Its lookups find nothing. */
export class ScreenedPolicy {
  constructor(handler) {
    const handlers = [handler];
    const config = { url: "https://localhost", clusters: { test: { sendSecrets: true } }, handlers };
    this.cluster = findCluster(config, "test");
    this.engine = new Engine(handlers, this.cluster);
    this.decide = this.engine.decider(phaseOf(handler), () => true);
    this.lookups = {
      ...createLookups({ handlers, source: objectFacts([], "default"), bindings: {} }),
      fetchJson: () => refuseToFetch,
    };
    this.webhooks = webhooksOf(draftConfigurations(config, this.cluster, NOWHERE)).map(
      ({ webhook }) => webhook,
    );
  }

  get screens() {
    return this.webhooks.flatMap((webhook) => screenIn(webhook) ?? []);
  }

  get obstacles() {
    const cases = this.engine.duties.flatMap((duty) => casesOf(duty, this.cluster, []));
    const all = cases.flatMap(({ formula }) => atomsOf(formula)).flatMap(({ obstacle }) => obstacle ?? []);
    return unique(all.map((obstacle) => `${obstacle.construct} at ${obstacle.place()}`));
  }

  /** Whether the handler has nothing to say, and whether the API server would call it. Undefined outside its rules. */
  async judge(request) {
    const webhooks = this.webhooks.filter(({ rules }) => rules.some((rule) => ruleMatches(rule, request)));
    if (webhooks.length === 0) return undefined;
    const results = webhooks.map((webhook) =>
      evaluateConditions([{ name: "screen", expression: screenIn(webhook) ?? "true" }], request),
    );
    const { cluster, lookups } = this;
    const annotations = [];
    const deadline = performance.now() + 30_000;
    const { findings, object } = await this.decide({
      request,
      cluster,
      lookups,
      deadline,
      budget: new ReviewBudget(),
      annotations,
    });
    return {
      isQuiet:
        findings.length + annotations.length === 0 && jsonEqual(object ?? null, request.object ?? null),
      isSent: results.some(({ result }) => result === "hold"),
      error: results.find(({ cause }) => cause)?.cause,
    };
  }
}
