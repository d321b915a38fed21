// When a ClusterPolicy's handler may have something to say. It follows shared/formats/kyverno/rule.ts.

import type {
  Exception,
  ImageRule,
  KyvernoBody,
  KyvernoRule,
} from "../../../../shared/formats/kyverno/body.ts";
import { matchesAny } from "../../../../shared/formats/kyverno/match.ts";
import { MAX_RULE_NAME_LENGTH } from "../../../../shared/formats/kyverno/rule.ts";
import { hasVariables } from "../../../../shared/formats/kyverno/templates.ts";
import { getOrInsert } from "../../../../shared/values/collections.ts";
import { formatPlace } from "../../../base/yaml/read.ts";
import type { FromCode } from "../../../manifests/screens/front-end.ts";
import {
  and,
  FALSE,
  isOneOf,
  not,
  or,
  TRUE,
  unknown,
  type Formula,
} from "../../../manifests/screens/logic/formula.ts";
import type { Input } from "../../../manifests/screens/logic/input.ts";
import { isLeftAlone, mayEditTemplate, workloadInput } from "../../common/cel-screen/autogen.ts";
import { screenCelBody } from "../../common/cel-screen/index.ts";
import type { ReadPolicy } from "../../common/reading.ts";
import { mayHaveImage } from "../../images/patterns.ts";
import { conditionsHold } from "./conditions.ts";
import { filtersHold, hasMode, KIND } from "./match.ts";
import { mayBreach } from "./pod-security.ts";
import { objectOf, podOf, requestOf, rootScope, type View } from "./request.ts";
import { traceCheck, traceEdit } from "./steps.ts";
import { withContext, withVariables, type Scope } from "./templates.ts";
import { Trace } from "./trace.ts";

export function screenOfKyverno(read: ReadPolicy, input: Input, fromCode: FromCode): Formula {
  const alternatives = (read.policy.body as KyvernoBody).rules.map((rule) => {
    const { autogen = [] } = rule;
    const asItIs = screenOfRule(read, rule, { input, isTemplate: false }, fromCode);
    // A workload that comes in under a rule for every resource has no types to go by.
    if (input.kind === undefined) return or(asItIs, and(isOneOf(KIND, autogen), unknown([])));
    return autogen.includes(input.kind) ? or(asItIs, screenOfCopy(read, rule, input, fromCode)) : asItIs;
  });
  return or(...alternatives);
}

const copies = new WeakMap<ReadPolicy, Map<KyvernoRule, Map<Input, Formula>>>();

/** A rule's copies for workloads share one formula, unless they see more of a workload than its template. */
function screenOfCopy(read: ReadPolicy, rule: KyvernoRule, actual: Input, fromCode: FromCode): Formula {
  const seesWorkload =
    Boolean(rule.exceptions?.length) || /request\.(?:\\"object|workload)/.test(JSON.stringify(rule));
  const input = seesWorkload ? actual : workloadInput(actual);
  const byRule = copies.get(read) ?? new Map<KyvernoRule, Map<Input, Formula>>();
  copies.set(read, byRule);
  return getOrInsert(
    getOrInsert(byRule, rule, () => new Map<Input, Formula>()),
    input,
    () => {
      const isSubject = and(not(isLeftAlone(input)), rule.mutate ? mayEditTemplate(input) : TRUE);
      return and(
        isSubject,
        screenOfRule(read, rule, { input, isTemplate: true, isShared: !seesWorkload }, fromCode),
      );
    },
  );
}

function screenOfRule(
  { policy, place }: ReadPolicy,
  rule: KyvernoRule,
  view: View,
  fromCode: FromCode,
): Formula {
  const trace = new Trace(formatPlace(place), fromCode);
  const isInMode = rule.validate ? hasMode(trace, rule, (policy.body as KyvernoBody).mode, view.input) : TRUE;
  trace.where(isInMode, () => traceRule(trace, rule, view));
  return trace.screen;
}

function traceRule(trace: Trace, rule: KyvernoRule, view: View): void {
  const { match, exclude, context, preconditions, validate } = rule;
  const isMatched = filtersHold(trace, match, view);
  const isExcluded = (exclude && trace.where(isMatched, () => filtersHold(trace, exclude, view))) ?? FALSE;
  trace.where(and(isMatched, not(isExcluded)), () => {
    const scope = withContext(rootScope(trace, view), context);
    trace.where(conditionsHold(scope, preconditions), () => {
      const exceptions = exceptionsOf(scope, rule, view);
      const whole = exceptions.filter(({ podSecurity }) => !podSecurity || !validate?.podSecurity);
      const isExcepted = or(...whole.map(({ applies }) => applies));
      trace.where(not(isExcepted), () => traceBody(scope, rule, view, exceptions));
    });
  });
}

type TracedException = Exception & { applies: Formula };

/** An exception names a rule's copy for workloads, and matches the workload itself. */
function exceptionsOf(
  scope: Scope,
  { name, exceptions = [] }: KyvernoRule,
  { input, isTemplate }: View,
): TracedException[] {
  const { trace } = scope;
  const prefix = input.kind === "CronJob" ? "autogen-cronjob-" : "autogen-";
  const ruleName = (isTemplate ? prefix + name : name).slice(0, MAX_RULE_NAME_LENGTH);
  const actual = { input, isTemplate: false };
  const seen = isTemplate ? withVariables(scope, ["request"], () => requestOf(trace, actual)) : scope;
  return exceptions
    .filter(({ ruleNames }) => matchesAny(ruleNames, ruleName))
    .map((exception) => {
      const matches = filtersHold(trace, exception.match, actual);
      // One whose conditions name a missing key does not apply.
      const met = trace.where(matches, () =>
        trace.catchMissing(() => conditionsHold(seen, exception.conditions, false)),
      );
      return { ...exception, applies: met ? and(matches, not(met.missing), met.result) : FALSE };
    });
}

function traceImages(trace: Trace, { extractors, checks }: ImageRule, input: Input): void {
  const pod = podOf(input);
  const patterns = checks.flatMap(({ references }) => references);
  if (extractors || !pod) trace.giveUp("the images of a custom kind");
  else if (hasVariables([patterns, checks.map(({ skipped }) => skipped)]))
    trace.giveUp("a variable in imageReferences");
  else trace.sendIf(mayHaveImage(pod, patterns));
}

function traceBody(
  scope: Scope,
  { validate, mutate }: KyvernoRule,
  view: View,
  exceptions: readonly TracedException[],
): void {
  const { trace } = scope;
  const { input } = view;
  const images = (validate ?? mutate)?.images;
  if (images) {
    traceImages(trace, images, input);
  } else if (!validate) {
    if (mutate && input.object) traceEdit(scope, mutate, objectOf(trace, view, "object"));
    else trace.giveUp("a mutation of a deleted object");
  } else if (validate.cel) {
    trace.sendIf(screenCelBody(validate.cel, input, view.isTemplate));
  } else if (!validate.podSecurity) {
    traceCheck(scope, validate, objectOf(trace, view, "object"));
  } else if (input.object) {
    const { podSecurity } = validate;
    const { exclude = [] } = podSecurity;
    // A pod that needs two exceptions at once is left to the function.
    const despiteEach = exceptions.map(({ applies, podSecurity: excepted = [] }) =>
      or(not(applies), mayBreach(trace, podSecurity, [...exclude, ...excepted], input)),
    );
    trace.sendIf(and(mayBreach(trace, podSecurity, exclude, input), ...despiteEach));
  }
}
