// Holds what the handlers did with one resource against one expected result.

import type { UnknownObject } from "../../../shared/kubernetes/objects.ts";
import { isRecord, jsonEqual } from "../../../shared/values/json.ts";
import type { CaseVerdict } from "../../formats/common/results.ts";
import { SecretData } from "../../kube/secret-data.ts";
import { UNLISTED_IMAGE } from "../images.ts";
import { policyNameOf, type Expectation, type KyvernoSuite } from "./kyverno-suite.ts";
import { isSameRule } from "./kyverno-values.ts";
import type { HandlerResult, TestedHandler } from "./trial.ts";

export function isMeant({ name, origin }: TestedHandler, expectation: Expectation): boolean {
  if (!origin) return name === expectation.policy;
  const { rule } = expectation;
  return (
    origin.policy === policyNameOf(expectation) &&
    (!rule || origin.rule === undefined || isSameRule(origin.rule, rule))
  );
}

interface Case {
  suite: KyvernoSuite;
  expectation: Expectation;
  resource: UnknownObject;
  /** Of every handler in the suite, in order. */
  all: HandlerResult[];
  /** Of those that the expectation names, the one that counts. */
  decisive: HandlerResult;
}

const PRECEDENCE = ["error", "fail", "pass", "skip", "unmatched"] as const;

export function judge(
  suite: KyvernoSuite,
  expectation: Expectation,
  resource: UnknownObject,
  all: HandlerResult[],
): CaseVerdict {
  const outcomes = all.filter(({ handler }) => isMeant(handler, expectation));
  const [decisive] = PRECEDENCE.flatMap((status) => outcomes.filter((one) => one.status === status));
  if (!decisive) return { status: "failed" };
  // Kyverno's CLI would ask the real registry.
  const wantsRegistry = ({ status, explanation }: HandlerResult): boolean =>
    status === "error" &&
    [UNLISTED_IMAGE, "is not in needs.registries"].some((text) => explanation.includes(text));
  if (!suite.isOwn && outcomes.some(wantsRegistry))
    return { status: "skipped", reason: "it reads an image that the suite does not list under `images`" };
  const screenFault = outcomes.find((one) => one.screenFault)?.screenFault;
  if (screenFault) return { status: "failed", reason: screenFault };
  const trial = { suite, expectation, resource, all, decisive };
  const patch = judgePatch(trial);
  // Of a mutation, Kyverno's suites use `fail` to say that the result is not the patched resource.
  const expectsOtherPatch =
    !suite.isOwn && expectation.result === "fail" && decisive.handler.type === "mutator";
  if (expectsOtherPatch && (patch.status === "failed" || patch.leniency))
    return { status: "passed", leniency: "uncompared" };

  const verdicts = [judgeResult(trial), patch, judgeIdempotence(outcomes)];
  const verdict = verdicts.find(({ status }) => status === "failed") ?? {
    status: "passed",
    warning: verdicts.find(({ warning }) => warning)?.warning,
    leniency: verdicts.find(({ leniency }) => leniency)?.leniency,
  };
  return withoutSecretData(verdict, [resource, ...all.map(({ object }) => object), ...suite.facts]);
}

function judgeResult({ suite, expectation, decisive: { status, explanation } }: Case): CaseVerdict {
  const expected = expectation.result;
  const actual = status === "fail" && suite.unscored.has(policyNameOf(expectation)) ? "warn" : status;
  if (actual === expected || (actual === "unmatched" && expected === "skip")) return { status: "passed" };
  if (actual === "unmatched" && expected === "pass" && !suite.isOwn)
    return { status: "passed", leniency: "unmatched" };
  return {
    status: "failed",
    reason: `expected ${expected}, got ${actual}${explanation && `: ${explanation}`}`,
  };
}

function judgePatch({ suite, expectation, resource, all, decisive }: Case): CaseVerdict {
  const file = expectation.patchedResources ?? expectation.patchedResource;
  if (file === undefined) return { status: "passed" };
  const wanted = suite.objectsIn(file).find((other) => isSameResource(resource, other));
  if (!wanted) {
    const reason = `${file} does not hold this resource, so its patch was not compared`;
    if (suite.isOwn || expectation.failOnMissingResources) return { status: "failed", reason };
    const warning = expectation.result === "pass" ? reason : undefined;
    return { status: "passed", warning, leniency: "uncompared" };
  }
  const afterPolicy = all.findLast(
    ({ handler }) => handler.type === "mutator" && isMeant(handler, { ...expectation, rule: undefined }),
  )?.object;
  const expected = comparable(wanted);
  const actual = comparable(afterPolicy ?? decisive.object);
  if (jsonEqual(actual, expected) || jsonEqual(comparable(all.at(-1)?.object), expected))
    return { status: "passed" };
  return { status: "failed", reason: `the result differs from ${file}`, difference: { expected, actual } };
}

function judgeIdempotence(outcomes: readonly HandlerResult[]): CaseVerdict {
  const repeating = outcomes.find(({ again }) => again !== undefined);
  if (!repeating) return { status: "passed" };
  const reason = `${repeating.handler.name} is not idempotent: a second run changes the object again`;
  // A policy's own tool passes it, and Kubernetes may never run it twice.
  if (repeating.handler.origin) return { status: "passed", warning: reason };
  return { status: "failed", reason, difference: { expected: repeating.object, actual: repeating.again } };
}

function withoutSecretData(verdict: CaseVerdict, objects: readonly unknown[]): CaseVerdict {
  const { reason, difference } = verdict;
  if (reason === undefined) return verdict;
  const secrets = new SecretData([...objects, difference?.expected, difference?.actual]);
  return {
    ...verdict,
    reason: secrets.hideInText(reason),
    difference: difference && {
      expected: secrets.hideInObject(difference.expected),
      actual: secrets.hideInObject(difference.actual, difference.expected),
    },
  };
}

function isSameResource(left: UnknownObject, right: UnknownObject): boolean {
  const identityOf = ({ kind, metadata }: UnknownObject): string =>
    [kind, metadata.namespace ?? "default", metadata.name].join();
  return identityOf(left) === identityOf(right);
}

/** As Kyverno compares: without nulls and empty collections, and with `default` the same as no namespace. */
function comparable(object: unknown): unknown {
  const tidy = (value: unknown): unknown => {
    if (!Array.isArray(value) && !isRecord(value)) return value ?? undefined;
    const entries = Object.entries(value)
      .map(([key, item]) => [key, tidy(item)] as const)
      .filter(([, item]) => item !== undefined);
    if (entries.length === 0) return undefined;
    return Array.isArray(value) ? entries.map(([, item]) => item) : Object.fromEntries(entries);
  };
  const { metadata } = (object ?? {}) as Partial<UnknownObject>;
  return tidy({
    ...(object as object),
    metadata: { ...metadata, namespace: metadata?.namespace === "default" ? undefined : metadata?.namespace },
  });
}
