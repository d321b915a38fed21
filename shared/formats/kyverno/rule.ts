// One compiled rule: whether it applies, and what it then says or does.

import type { FailurePolicy, Violation } from "../../admission/handler.ts";
import { containersOf, templateOf } from "../../kubernetes/pods.ts";
import type { ReviewedObject } from "../../kubernetes/review.ts";
import { isExpressionError } from "../../languages/jmespath/compile.ts";
import { spend } from "../../values/budget.ts";
import { HandlerError } from "../../values/errors.ts";
import { stringifyJson } from "../../values/json-text.ts";
import type { CelBody } from "../cel/body.ts";
import type { CelModules } from "../cel/environment.ts";
import type { CelRunner } from "../cel/format.ts";
import { asPod, placedIn } from "../common/autogen.ts";
import { EXCEPTED } from "../common/policy.ts";
import type { Exception, KyvernoRule, Validation } from "./body.ts";
import { compileConditions, compileExceptionConditions } from "./conditions.ts";
import { compileContext } from "./context.ts";
import { byFootprint, byOffences, creationOfOld, refusesByAsker, type AddsNothing } from "./existing.ts";
import { widensGrant } from "./grants.ts";
import { filtersHold, forAnyUser, forNobody, matchesAny } from "./match.ts";
import { compileEdit } from "./mutate.ts";
import { compileOffences } from "./offences.ts";
import { isExcluded, type Breach, type PodSecurityStandard } from "./pod-security.ts";
import { Revision } from "./revision.ts";
import { rootScope, type Evaluation, type Scope } from "./scope.ts";
import type { Fill, Templates } from "./templates.ts";
import { compileCheck, type Judge } from "./validate.ts";
import type * as imageRules from "./verify-images.ts";

/** A string says why the rule was skipped, and undefined that it does not match. */
export type RuleResult<T> = T | string | undefined;

/** Kyverno cuts the names of a rule's copies for workloads to this. */
export const MAX_RULE_NAME_LENGTH = 63;

/** Against the Pod Security Standards. */
const STEPS_TO_CHECK_CONTAINER = 40;

export interface KyvernoModules extends CelModules {
  cel?: CelRunner;
  podSecurityStandard?: PodSecurityStandard;
  imageRules?: typeof imageRules;
}

export class CompiledRule {
  readonly rule: KyvernoRule;
  readonly #templates: Templates;
  readonly #modules: KyvernoModules;
  readonly #failurePolicy: FailurePolicy | undefined;
  readonly #withContext: Fill<Scope>;
  readonly #applies: Fill;
  readonly #exceptions: (Exception & { holds: Fill })[];
  readonly #judge: Judge | undefined;
  readonly #rewrite: Fill<ReviewedObject> | undefined;
  /** Few updates are refused, so this is compiled at its first use. */
  #addsNothing: AddsNothing | undefined;

  constructor(
    rule: KyvernoRule,
    templates: Templates,
    modules: KyvernoModules,
    failurePolicy: FailurePolicy | undefined,
  ) {
    this.rule = rule;
    this.#templates = templates;
    this.#modules = modules;
    this.#failurePolicy = failurePolicy;
    this.#withContext = compileContext(rule.context, templates);
    this.#applies = compileConditions(rule.preconditions, templates);
    this.#exceptions = (rule.exceptions ?? []).map((one) => ({
      ...one,
      holds: compileExceptionConditions(one.conditions, templates),
    }));
    this.#rewrite = rule.mutate && this.#rewriteOf(rule.mutate);
    this.#judge = rule.validate && this.#judgeOf(rule.validate);
  }

  mutate(evaluation: Evaluation): RuleResult<ReviewedObject> {
    const scope = this.#enter(evaluation);
    if (typeof scope !== "object") return scope;
    return this.#rewrite!(scope);
  }

  validate(evaluation: Evaluation): RuleResult<readonly Violation[]> {
    const scope = this.#enter(evaluation);
    if (typeof scope !== "object") return scope;
    return this.#judge!(scope, evaluation.request.object) ?? "nothing in the object is subject to it";
  }

  /** Whether an update that breaks the rule is let through, because the stored object broke it in the same way. */
  excuses(update: Evaluation): boolean {
    const { match, validate: validation = {} } = this.rule;
    // A rule about images has already left out those that the stored object had.
    if (validation.images) return false;
    if (validation.allowExistingViolations === false || widensGrant(update.request)) return false;
    const before = creationOfOld(update);
    if (!filtersHold(forNobody(match), before, before.isTemplate)) return false;
    this.#addsNothing ??= this.#compileAddsNothing(validation);
    try {
      const old = this.validate(before);
      return typeof old === "object" && old.length > 0 && this.#addsNothing(update, before);
    } catch (error) {
      if (isExpressionError(error)) return false;
      throw error;
    }
  }

  #compileAddsNothing(validation: Validation): AddsNothing {
    const { deny, foreach, pattern, anyPattern = [pattern], podSecurity, cel } = validation;
    const scopeOf = (evaluation: Evaluation): Scope => this.#withContext(rootScope(evaluation));
    if (refusesByAsker(this.rule)) return () => false;
    if (podSecurity) {
      const breachesOf = this.#breachesOf(podSecurity);
      return byOffences((evaluation) => breachesOf(scopeOf(evaluation))?.map(describeBreach) ?? []);
    }
    if (cel ?? deny ?? foreach)
      return byFootprint(this.rule, (clause) => this.#judgeOf(clause), scopeOf, this.#applies);
    const readingsOf = this.#templates.readings(anyPattern);
    return byOffences((evaluation) => {
      const { value, literal } = readingsOf(scopeOf(evaluation));
      const patterns = [value, literal].flat();
      return patterns.flatMap((one, index) => compileOffences(one)(evaluation.request.object, String(index)));
    });
  }

  #enter(evaluation: Evaluation): RuleResult<Scope> {
    const { match, exclude } = this.rule;
    const { isTemplate } = evaluation;
    if (
      !filtersHold(evaluation.given?.["@anyUser"] ? forAnyUser(match) : match, evaluation, isTemplate) ||
      (exclude && filtersHold(exclude, evaluation, isTemplate))
    )
      return undefined;
    const scope = this.#withContext(rootScope(evaluation));
    if (!this.#applies(scope)) return "its preconditions do not hold";
    const isExcepted = this.#exceptionsFor(scope).some(
      ({ podSecurity }) => !podSecurity || !this.rule.validate?.podSecurity,
    );
    return isExcepted ? EXCEPTED : scope;
  }

  /** An exception names a rule's copy for workloads, and matches the workload itself. */
  #exceptionsFor(scope: Scope): Exception[] {
    if (this.#exceptions.length === 0) return this.#exceptions;
    const { isTemplate, call } = scope.evaluation;
    const prefix = call.request.kind.kind === "CronJob" ? "autogen-cronjob-" : "autogen-";
    const name = isTemplate ? prefix + this.rule.name : this.rule.name;
    const actual = isTemplate ? { ...scope.evaluation, request: call.request } : scope.evaluation;
    const root = rootScope(actual);
    const seen = isTemplate
      ? scope.with(
          "request",
          () => root.get("request"),
          () => root.sourcesOf("request"),
        )
      : scope;
    return this.#exceptions.filter(
      ({ ruleNames, match, holds }) =>
        matchesAny(ruleNames, name.slice(0, MAX_RULE_NAME_LENGTH)) &&
        filtersHold(match, actual, false) &&
        isMet(holds, seen),
    );
  }

  #rewriteOf(edit: NonNullable<KyvernoRule["mutate"]>): Fill<ReviewedObject> {
    if (edit.images) return this.#modules.imageRules!.compilePinning(edit.images, this.#templates);
    const rewrite = compileEdit(edit, this.#templates, this.#modules);
    return (scope) => rewrite(scope, Revision.of(scope.evaluation.request.object!)).object;
  }

  #judgeOf(validation: Validation): Judge {
    const { podSecurity, cel, images, message = "" } = validation;
    if (images) {
      const coveredOld = ({ evaluation }: Scope): boolean =>
        isMet(() => typeof this.#enter(creationOfOld(evaluation)) === "object", rootScope(evaluation));
      return this.#modules.imageRules!.compileVerification(
        images,
        this.#templates,
        this.#modules,
        coveredOld,
      );
    }
    if (cel) return this.#celJudgeOf(cel);
    if (!podSecurity) return compileCheck(validation, message, this.#templates);
    const breachesOf = this.#breachesOf(podSecurity);
    return (scope) => {
      const { request, isTemplate } = scope.evaluation;
      const { object } = request;
      const breaches = breachesOf(scope);
      const isNamedWorkload = object && !isTemplate && templateOf(object.kind as string, object);
      return isNamedWorkload ? breaches?.map((breach) => placedIn(object, breach)) : breaches;
    };
  }

  #celJudgeOf(body: CelBody): Judge {
    const failurePolicy = this.#failurePolicy;
    const validate = this.#modules.cel!.validatorOf(body, failurePolicy, this.#modules);
    return ({ evaluation: { call, wait, request } }) => {
      try {
        return validate(request, call, wait);
      } catch (error) {
        // Under Fail, Kyverno counts an expression's error as a violation, in Audit too.
        if (
          failurePolicy === "Ignore" ||
          !(error instanceof HandlerError) ||
          !error.message.startsWith("expression ")
        )
          throw error;
        return [{ message: error.message }];
      }
    };
  }

  /** The result is undefined when there is no object, or exceptions cover all that is wrong with it. */
  #breachesOf({
    level,
    version = "latest",
    exclude = [],
  }: NonNullable<Validation["podSecurity"]>): Fill<Breach[] | undefined> {
    const check = this.#modules.podSecurityStandard!(level, version);
    return (scope) => {
      const { object } = scope.evaluation.request;
      if (!object) return undefined;
      const pod = templateOf(object.kind as string, object) ? asPod(object) : object;
      spend(containersOf(pod as never).length * STEPS_TO_CHECK_CONTAINER);
      const breaches = check(pod as never).filter((breach) => !isExcluded(breach, exclude));
      const excepted = this.#exceptionsFor(scope).flatMap((exception) => exception.podSecurity ?? []);
      const left = breaches.filter((breach) => !isExcluded(breach, excepted));
      return left.length === 0 && breaches.length > 0 ? undefined : left;
    };
  }
}

/** The message names the container, whose index may have changed. */
function describeBreach({ path, value, message }: Breach): string {
  spend(60);
  return stringifyJson([path.replace(/\[\d+\]/g, ""), value ?? null, message]);
}

/** An exception whose conditions cannot be evaluated does not apply, and the rule still does. */
function isMet(conditions: Fill, scope: Scope): boolean {
  try {
    return Boolean(conditions(scope));
  } catch (error) {
    if (isExpressionError(error)) return false;
    throw error;
  }
}
