// Why each handler did or did not apply to a request.

import type { Cluster } from "../../shared/admission/config.ts";
import type { Duty } from "../../shared/admission/contract.ts";
import type { Decision } from "../../shared/admission/decision.ts";
import type { Handler } from "../../shared/admission/handler.ts";
import { coversRequest, excludedBy } from "../../shared/admission/match.ts";
import { namespaceInScope, type AdmissionRequest } from "../../shared/kubernetes/review.ts";
import type { Attempt, WebhookMatch } from "../kube/matching.ts";
import { describeRules } from "../manifests/describe.ts";
import { describeExemption, exemptNamespaces } from "../manifests/exemptions.ts";

export interface Explanation {
  handler: string;
  applied: boolean;
  reason: string;
}

/** What happened to a request on its way through the webhooks. */
export class Trace {
  readonly #cluster: Cluster;
  readonly #seen = new Map<string, Omit<Explanation, "handler">>();

  constructor(cluster: Cluster) {
    this.#cluster = cluster;
  }

  visit(duties: readonly Duty[], request: AdmissionRequest, match: WebhookMatch): void {
    const obstacle = this.#obstacleOf(match, namespaceInScope(request) ?? "");
    for (const { handler, role } of duties.filter((duty) => coversRequest(duty, request))) {
      const field = role === "templates" ? undefined : excludedBy(handler.match, request);
      const reason = field ? `its ${field} rule the object out` : obstacle;
      if (!this.#seen.get(handler.name)?.applied)
        this.#seen.set(handler.name, { applied: !reason, reason: reason ?? "" });
    }
  }

  skipped = (handler: string, reason: string): void =>
    void this.#seen.set(handler, { applied: false, reason });

  #obstacleOf(match: WebhookMatch, namespace: string): string | undefined {
    if (match.result === "hold") return undefined;
    if (match.result === "mismatch") {
      const isExempt =
        match.field === "namespaceSelector" && exemptNamespaces(this.#cluster).includes(namespace);
      return isExempt
        ? `the namespace ${namespace} is exempt`
        : `its webhook's ${match.field} does not match`;
    }
    const exemption = describeExemption(match.condition.name);
    return exemption
      ? `this is exempt: ${exemption}`
      : `the condition ${match.condition.name} ${match.result === "false" ? "is false" : "cannot be evaluated"}`;
  }

  #whyUnseen(duties: readonly Duty[], request: AdmissionRequest): string {
    if (duties.length === 0) return `it does not run in cluster ${this.#cluster.name}`;
    if (duties.some((duty) => coversRequest(duty, request)))
      return "a mutator refused the request before its turn";
    return `it matches only ${describeRules(duties.flatMap(({ rules }) => rules)).join("; ")}`;
  }

  explain(
    handlers: readonly Handler[],
    duties: readonly Duty[],
    attempt: Attempt,
    { findings, patchedBy }: Decision,
  ): Explanation[] {
    return handlers.map(({ name: handler }) => {
      const seen = this.#seen.get(handler);
      const own = duties.filter((duty) => duty.handler.name === handler);
      if (!seen) return { handler, applied: false, reason: this.#whyUnseen(own, attempt.request) };
      const finding = findings.find((one) => one.handler === handler);
      const applied = (reason: string): Explanation => ({ handler, applied: true, reason });
      if (finding?.exception) return applied(`an exception excuses it: ${finding.exception.reason}`);
      if (finding?.edits) return applied("it would change the object, but is in audit mode");
      if (finding)
        return applied(finding.error === undefined ? `it objects (${finding.effect})` : "it failed");
      if (patchedBy.includes(handler)) return applied("it changed the object");
      return { handler, ...seen, reason: seen.reason || "it had nothing to say" };
    });
  }
}
