import type { Call } from "../../admission/context.ts";
import type { FailurePolicy, Violation } from "../../admission/handler.ts";
import type { AdmissionRequest, ReviewedObject } from "../../kubernetes/review.ts";
import {
  asPod,
  intoTemplate,
  isPodRequest,
  mayEditTemplate,
  placedIn,
  whyLeftAlone,
} from "../common/autogen.ts";
import type { Policy, Run, Runner } from "../common/policy.ts";
import { withLookups, type Wait } from "../common/waiting.ts";
import type { CelBody } from "./body.ts";
import type { CelModules, Scope } from "./environment.ts";
import { meetsConstraints, parametersFor } from "./matching.ts";
import { CelRules } from "./rules.ts";

const NO_PARAMETERS = [null];

/** `request` is what the expressions see, which need not be the call's own. */
type Evaluator<Result> = (request: AdmissionRequest, call: Call, wait: Wait) => Result;

export type CelRunner = Runner<CelBody, CelModules> & { validatorOf: typeof validatorOf };

function paramsOf({ parameters }: CelBody, call: Call, wait: Wait): readonly unknown[] {
  return parameters ? parametersFor(parameters, call, wait) : NO_PARAMETERS;
}

function scopeOf(body: CelBody, request: AdmissionRequest, call: Call, wait: Wait, params: unknown): Scope {
  const { object = null } = request;
  return { call, wait, request, object, params, values: [], confinedTo: body.namespace };
}

function validatorOf(
  body: CelBody,
  failurePolicy: FailurePolicy | undefined,
  modules: CelModules,
  rules: CelRules = new CelRules(body, modules),
): Evaluator<Violation[]> {
  return (request, call, wait) => {
    const violations: Violation[] = [];
    for (const params of paramsOf(body, call, wait)) {
      const scope = scopeOf(body, request, call, wait, params);
      const reason = rules.whySkipped(scope);
      if (reason === undefined) violations.push(...rules.validate(scope, failurePolicy));
      else call.skip(reason);
    }
    return violations;
  };
}

function mutatorOf(body: CelBody, rules: CelRules): Evaluator<ReviewedObject> {
  return (request, call, wait) => {
    let object = request.object!;
    for (const params of paramsOf(body, call, wait)) {
      const scope = scopeOf(body, request, call, wait, params);
      scope.object = object;
      const reason = rules.whySkipped(scope);
      if (reason === undefined) object = rules.mutate(scope);
      else call.skip(reason);
    }
    return object;
  };
}

/** Runs a policy with these rules. */
export function runPolicy(
  { type, body, failurePolicy }: Policy<CelBody>,
  modules: CelModules,
  rules: CelRules,
): Run {
  const { constraints = [], autogen = false } = body;
  const mutates = type === "mutator";
  const evaluate: Evaluator<Violation[] | ReviewedObject> = mutates
    ? mutatorOf(body, rules)
    : validatorOf(body, failurePolicy, modules, rules);

  return (subject, call) => {
    const { request } = call;
    const untouched = mutates ? subject : [];
    const isWorkload = autogen && !isPodRequest(request);
    if (
      !constraints.every((one) => meetsConstraints(one, request)) ||
      (mutates && isWorkload && !mayEditTemplate(request))
    ) {
      call.passOver("its resource rules do not match");
      return untouched;
    }
    const object = request.operation === "DELETE" ? null : subject;
    if (!isWorkload) {
      const seen = object === request.object ? request : { ...request, object };
      return withLookups(call, (wait) => evaluate(seen, call, wait));
    }

    const reason = whyLeftAlone(request);
    if (reason !== undefined) {
      call.skip(reason);
      return untouched;
    }
    const pod = asPod(object);
    return withLookups(call, (wait) => {
      const result = evaluate({ ...request, object: pod, oldObject: asPod(request.oldObject) }, call, wait);
      return Array.isArray(result)
        ? result.map((violation) => placedIn(subject, violation))
        : intoTemplate(subject, pod!, result);
    });
  };
}

const format: Runner<CelBody, CelModules> = (policy, modules) =>
  runPolicy(policy, modules, new CelRules(policy.body, modules));

/**
 * ValidatingAdmissionPolicy and MutatingAdmissionPolicy, and Kyverno's ValidatingPolicy and MutatingPolicy.
 * A ClusterPolicy's `validate.cel` uses `validatorOf`.
 */
export const cel: CelRunner = Object.assign(format, { validatorOf });
