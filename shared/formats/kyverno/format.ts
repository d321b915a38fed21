import type { Call } from "../../admission/context.ts";
import { modeIn } from "../../admission/contract.ts";
import type { Violation } from "../../admission/handler.ts";
import type { ReviewedObject } from "../../kubernetes/review.ts";
import { CelError } from "../../languages/cel/values.ts";
import { HandlerError } from "../../values/errors.ts";
import { isRecord, jsonEqual, own } from "../../values/json.ts";
import {
  asPod,
  intoTemplate,
  isWorkloadRequest,
  mayEditTemplate,
  placedIn,
  whyLeftAlone,
} from "../common/autogen.ts";
import type { Runner } from "../common/policy.ts";
import { withLookups, type Wait } from "../common/waiting.ts";
import type { KyvernoBody } from "./body.ts";
import { kyvernoQueryFunctions } from "./functions.ts";
import { modeFor } from "./match.ts";
import { CompiledRule, type KyvernoModules, type RuleResult } from "./rule.ts";
import type { Evaluation } from "./scope.ts";
import { Templates } from "./templates.ts";

/** A rule, or its copy for workloads. */
interface Variant {
  compiled: CompiledRule;
  isTemplate: boolean;
}

/** Kyverno's ClusterPolicy and Policy. */
export const kyverno: Runner<KyvernoBody, KyvernoModules> = (
  { type, body, mode, failurePolicy },
  modules,
) => {
  const templates = new Templates(kyvernoQueryFunctions(modules));
  const rules = body.rules.map((rule) => new CompiledRule(rule, templates, modules, failurePolicy));
  // A rule may also name a workload's own kind, and then both apply to it.
  const variants: Variant[] = [
    ...rules.map((compiled) => ({ compiled, isTemplate: false })),
    ...rules.filter(({ rule }) => rule.autogen).map((compiled) => ({ compiled, isTemplate: true })),
  ];
  const readGlobal = modules.globalContext?.(modules);
  const stopsAtFirst = rules.length > 1;

  function evaluationOf(
    { compiled, isTemplate }: Variant,
    subject: ReviewedObject,
    call: Call,
    wait: Wait,
  ): Evaluation {
    const { variables, readsRoles = false } = compiled.rule;
    let request: Evaluation["request"] = call.request;
    const object = request.operation === "DELETE" ? null : subject;
    if (isTemplate)
      request = { ...request, object: asPod(object), oldObject: asPod(request.oldObject), workload: subject };
    else if (object !== request.object) request = { ...request, object };
    const given = variables && (own(variables.byName, call.request.name ?? "") ?? variables.otherwise);
    const { imageMetadata } = modules;
    return {
      call,
      wait,
      request,
      isTemplate,
      confinedTo: body.namespace,
      given,
      readsRoles,
      imageMetadata,
      readGlobal,
    };
  }

  function mutate(
    compiled: CompiledRule,
    evaluation: Evaluation,
    subject: ReviewedObject,
  ): RuleResult<ReviewedObject> {
    const { isTemplate, call, request } = evaluation;
    if (isTemplate && !mayEditTemplate(call.request)) return undefined;
    const result = compiled.mutate(evaluation);
    if (typeof result !== "object") return result;
    if (jsonEqual(result, request.object)) return "it has nothing to change";
    return isTemplate ? intoTemplate(subject, request.object!, result) : result;
  }

  function validate(compiled: CompiledRule, evaluation: Evaluation): RuleResult<readonly Violation[]> {
    const { request, call } = evaluation;
    if (modeFor(compiled.rule, evaluation) !== body.mode) return undefined;
    const violations = compiled.validate(evaluation);
    if (typeof violations !== "object" || violations.length === 0) return violations;
    // The config may have given the rule another mode than its own.
    const isRefusedUpdate = request.operation === "UPDATE" && modeIn(mode, call.cluster) === "deny";
    if (isRefusedUpdate && compiled.excuses(evaluation)) return "the object already broke it";
    const { workload } = request;
    return workload ? violations.map((violation) => placedIn(workload, violation)) : violations;
  }

  function run(subject: ReviewedObject, call: Call, wait: Wait): ReviewedObject | readonly Violation[] {
    let hasApplied = false;
    let object = subject;
    let violations: readonly Violation[] = [];
    let reason: string | undefined;
    for (const variant of variants) {
      const { compiled, isTemplate } = variant;
      if (isTemplate && !isWorkloadRequest(call.request, compiled.rule.autogen ?? [])) continue;
      const evaluation = evaluationOf(variant, object, call, wait);
      const outcome =
        (isTemplate ? whyLeftAlone(call.request) : undefined) ??
        (type === "mutator" ? mutate(compiled, evaluation, object) : validate(compiled, evaluation));
      if (typeof outcome !== "object") {
        reason ??= outcome;
        continue;
      }
      hasApplied = true;
      if (isRecord(outcome)) object = outcome;
      else violations = violations.concat(outcome);
      if (stopsAtFirst) break;
    }
    if (!hasApplied && reason !== undefined) call.skip(reason);
    else if (!hasApplied) call.passOver("its match or exclude spares the request");
    return type === "mutator" ? object : violations;
  }

  return (subject, call) =>
    withLookups(call, (wait) => {
      try {
        return run(subject, call, wait);
      } catch (error) {
        // The string and regex functions are CEL's.
        throw error instanceof CelError ? new HandlerError("a function failed", error.message) : error;
      }
    });
};
