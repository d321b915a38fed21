// A policy source's `exclude`: what is left to another engine.

import type { UnknownObject } from "../../shared/kubernetes/objects.ts";
import { unique } from "../../shared/values/collections.ts";
import { valueAt } from "../../shared/values/json.ts";
import { didYouMean } from "../base/suggestions.ts";
import type { Manifest } from "../base/yaml/objects.ts";
import { fullNameOf, type Diagnostic, type ReadPolicy } from "./common/reading.ts";

/** A policy, or one of its rules. A namespaced policy's `fullName` has its namespace first. */
interface Subject {
  fullName: string;
  policy: string;
  rule?: string;
}

function namesOf({ fullName, policy, rule }: Subject): string[] {
  return [fullName, policy].flatMap((name) => (rule === undefined ? name : [name, `${name}/${rule}`]));
}

export function isExcluded(subject: Subject, exclude: readonly string[] = []): boolean {
  return namesOf(subject).some((name) => exclude.includes(name));
}

export function subjectOf({ fullName, origin }: ReadPolicy): Subject {
  return { fullName, ...origin };
}

/** The first rule that applies ends such a policy, so another would apply in the place of one that is left out. */
function hasFirstMatch(policy: UnknownObject): boolean {
  return valueAt(policy, ["spec", "applyRules"]) === "One";
}

/** A name that matches nothing would leave in force what was meant to be left out. */
export function findExclusionMistakes(exclude: readonly string[], manifests: readonly Manifest[]): string[] {
  const subjects = manifests.flatMap(({ value }) => {
    const whole = { fullName: fullNameOf(value), policy: value.metadata.name ?? "" };
    const rules = [valueAt(value, ["spec", "rules"]) ?? []]
      .flat()
      .map((rule) => String(valueAt(rule, ["name"])));
    const isIndivisible = hasFirstMatch(value) && rules.length > 1;
    return [whole, ...rules.map((rule) => ({ ...whole, rule }))].map((one: Subject) => ({
      ...one,
      isIndivisible,
    }));
  });
  const known = unique(subjects.flatMap(namesOf));
  return exclude.flatMap((name) => {
    const named = subjects.filter((one) => isExcluded(one, [name]));
    if (named.length === 0) return `no policy or rule there is named "${name}"${didYouMean(name, known)}`;
    const isRule = named.every(({ rule }) => rule !== undefined);
    return isRule && named.some(({ isIndivisible }) => isIndivisible)
      ? `"${name}" is a rule of a policy with applyRules: One; exclude the whole policy`
      : [];
  });
}

/** The line for a source's settings that leaves out these too. Undefined if none of them is a matter of support. */
export function excludeLineFor(
  diagnostics: readonly Diagnostic[],
  { manifests, exclude = [] }: { manifests: readonly Manifest[]; exclude?: readonly string[] },
): string | undefined {
  const indivisible = manifests
    .filter(({ value }) => hasFirstMatch(value))
    .map(({ value }) => fullNameOf(value));
  const names = diagnostics
    .filter(({ severity }) => severity === "unsupported" || severity === "unserved")
    .map(({ policy, fullName = policy, rule }) =>
      rule && !indivisible.includes(fullName) ? `${fullName}/${rule}` : fullName,
    );
  if (names.length === 0) return undefined;
  return `exclude: [${unique([...exclude, ...names])
    .map((name) => JSON.stringify(name))
    .join(", ")}]`;
}
