// An object that predates a rule can still be labelled. Such an update is excused from a violation only
// if the old object already had it, and the update plays no part in it.

import { isAboutNamespace, type AdmissionRequest, type ReviewedObject } from "../kubernetes/review.ts";
import { objectSelectorMatches, selectorMatches } from "../kubernetes/selectors.ts";
import type { Awaitable } from "../values/awaitable.ts";
import { isExhaustion } from "../values/budget.ts";
import {
  countValues,
  formatPath,
  isRecord,
  jsonEqual,
  own,
  valueAt,
  withValue,
  type Path,
} from "../values/json.ts";
import type { Match, Violation } from "./handler.ts";

type Judge = (request: AdmissionRequest) => Awaitable<readonly Violation[]>;

/** The maps and lists that such an update may change. The API server keeps the rest of `metadata` itself. */
const PARTS: Path[] = [
  ["metadata", "labels"],
  ["metadata", "annotations"],
  ["metadata", "finalizers"],
  ["metadata", "ownerReferences"],
  ["status"],
];

export function changesOnlyMetadataOrStatus({ operation, object, oldObject }: AdmissionRequest): boolean {
  if (operation !== "UPDATE" || !object || !oldObject) return false;
  const ignored = { metadata: undefined, status: undefined };
  return jsonEqual({ ...object, ...ignored }, { ...oldObject, ...ignored });
}

/** Takes steps from the review's budget, or throws. */
type Pay = (steps: number) => void;

/** A TypeScript validator counts no steps, so each further run pays for what it reads and reports. */
const STEPS_A_VALUE = 2;
const STEPS_AN_ENTRY = 40;
const STEPS_A_VIOLATION = 60;

/** The violations of an update that it did not inherit from the old object. Past a limit, none is excused. */
export async function withoutInherited(
  violations: readonly Violation[],
  request: AdmissionRequest,
  match: Match,
  judge: Judge,
  pay: Pay,
): Promise<readonly Violation[]> {
  try {
    const { object } = request;
    const entries = PARTS.reduce((sum, part) => sum + Object.keys(valueAt(object, part) ?? {}).length, 0);
    const price =
      STEPS_A_VALUE * countValues(object) + STEPS_AN_ENTRY * entries + STEPS_A_VIOLATION * violations.length;
    return await compareRuns(violations, request, match, judge, (runs) => pay(runs * price));
  } catch (error) {
    if (isExhaustion(error)) return violations;
    throw error;
  }
}

async function compareRuns(
  violations: readonly Violation[],
  request: AdmissionRequest,
  match: Match,
  judge: Judge,
  payForRuns: (count: number) => void,
): Promise<readonly Violation[]> {
  const { object, oldObject } = request;
  if (!object || !oldObject) return violations;
  payForRuns(5);
  const changes = changesOf(oldObject, object);
  const changedPaths = new Set(changes.map(({ path }) => path));
  if (!wasInScope(match, request, changes)) return violations;

  const stored = (one: ReviewedObject): Promise<Tally> =>
    tally(judge, { ...request, object: one, oldObject: one });
  const variant = (keep: Keep): Promise<Tally> => stored(withEntries(object, oldObject, keep));
  const [created, old, unchangedOnly, changedOnly, bare] = await Promise.all([
    // A rule about changes passes an object that is updated to itself, and a rule about updates one that is created.
    tally(judge, { ...request, object: oldObject, oldObject: null, operation: "CREATE" }),
    stored(oldObject),
    // A message need not quote the value, so equal messages alone prove nothing.
    variant(({ isChanged }) => !isChanged),
    variant(({ isChanged }) => isChanged),
    variant(() => false),
  ]);
  const caused = new Set(gains(bare, changedOnly));

  // An old entry may hide that a new one breaks the rule too, so each is taken out in turn.
  if (gains(bare, unchangedOnly).length > 0) {
    const unchanged = entryPaths(object).filter((path) => !changedPaths.has(path));
    if (unchanged.length > MAX_ENTRIES) return violations;
    payForRuns(2 * unchanged.length);
    for (const hidden of unchanged) {
      const before = await variant(({ path, isChanged }) => path !== hidden && !isChanged);
      const after = await variant(({ path }) => path !== hidden);
      for (const key of gains(before, after)) caused.add(key);
    }
  }

  const seen: Tally = new Map();
  return violations.filter((violation) => {
    const key = identity(violation);
    const count = (within: Tally): number => within.get(key) ?? 0;
    seen.set(key, count(seen) + 1);
    const isOld = count(seen) <= Math.min(count(created), count(old), count(unchangedOnly));
    return !isOld || caused.has(key) || changedPaths.has(violation.path ?? "");
  });
}

/** Bounds how often a validator is run. An object with more is not excused for a violation that lies in them. */
const MAX_ENTRIES = 100;

function gains(before: Tally, after: Tally): string[] {
  return [...after].filter(([key, count]) => count > (before.get(key) ?? 0)).map(([key]) => key);
}

/** How often a validator reports each violation. */
type Tally = Map<string, number>;

async function tally(judge: Judge, request: AdmissionRequest): Promise<Tally> {
  const counts: Tally = new Map();
  try {
    for (const key of (await judge(request)).map(identity)) counts.set(key, (counts.get(key) ?? 0) + 1);
  } catch (error) {
    // Unless it is known what the update's own entries cause, nothing can be excused.
    if (isExhaustion(error)) throw error;
    // A validator that breaks has shown no violation to be old.
  }
  return counts;
}

function identity({ message, path }: Violation): string {
  return `${path}\n${message}`;
}

interface Change {
  part: Path;
  /** A map's key. A list's items have only their place. */
  key: string | number;
  path: string;
}

/** The entries that an update adds, rewrites or removes. */
function changesOf(before: ReviewedObject, after: ReviewedObject): Change[] {
  return PARTS.flatMap((part) => {
    const old = valueAt(before, part);
    const now = valueAt(after, part);
    return [...changedKeys(old, now), ...changedKeys(now, old)].map((key) => ({
      part,
      key,
      path: formatPath([...part, key]),
    }));
  });
}

/** Where `entries` has something that `other` lacks. */
function changedKeys(entries: unknown, other: unknown): (string | number)[] {
  if (Array.isArray(entries)) {
    const known = new Set((Array.isArray(other) ? other : []).map((item) => JSON.stringify(item)));
    return [...entries.keys()].filter((index) => !known.has(JSON.stringify(entries[index])));
  }
  if (!isRecord(entries)) return [];
  return Object.keys(entries).filter(
    (key) => !jsonEqual(entries[key], own(isRecord(other) ? other : {}, key)),
  );
}

function entryPaths(object: ReviewedObject): string[] {
  return changesOf({}, object).map(({ path }) => path);
}

type Keep = (entry: { path: string; isChanged: boolean }) => boolean;

/** The object with only some entries in each of its parts. */
function withEntries(object: ReviewedObject, oldObject: ReviewedObject, keep: Keep): ReviewedObject {
  let result = object;
  for (const part of PARTS) {
    const entries = valueAt(object, part);
    const changed = new Set(changedKeys(entries, valueAt(oldObject, part)));
    const keeps = (key: string | number): boolean =>
      keep({ path: formatPath([...part, key]), isChanged: changed.has(key) });
    if (Array.isArray(entries)) {
      const kept = entries.filter((_, index) => keeps(index));
      result = withValue(result, part, kept);
    } else if (isRecord(entries)) {
      const kept = Object.entries(entries).filter(([key]) => keeps(key));
      result = withValue(result, part, Object.fromEntries(kept));
    }
  }
  return result;
}

/** An object that the update moves into a validator's reach broke no rule before. */
function wasInScope(match: Match, request: AdmissionRequest, changes: readonly Change[]): boolean {
  const { oldObject } = request;
  if (!objectSelectorMatches(match.objectSelector, { oldObject })) return false;
  if (isAboutNamespace(request) && !selectorMatches(match.namespaceSelector, oldObject?.metadata?.labels))
    return false;
  // Only the API server evaluates conditions, so any that the update may have turned is taken to have been false.
  return !match.conditions?.some(({ expression }) => changes.some((change) => mayRead(expression, change)));
}

/** `labels.a`, `labels["a"]`, `"a" in object.metadata.labels` and `has(object.metadata.labels)`, and so for annotations. */
const READ_OF_ONE_KEY =
  /(?:labels|annotations)(?:\.\??(\w+)\b(?!\s*\()|\[\??["']([^"'\\]+)["']\])|["']([^"'\\]+)["']\s+in\s+[\w.]+|has\([\w.]+\.(?:labels|annotations)\)/g;

function mayRead(expression: string, { part, key }: Change): boolean {
  const field = String(part.at(-1));
  if (!expression.includes(field)) return false;
  if (field !== "labels" && field !== "annotations") return true;
  const namesKey = [...expression.matchAll(READ_OF_ONE_KEY)].some((read) =>
    read.slice(1).includes(String(key)),
  );
  return namesKey || expression.replace(READ_OF_ONE_KEY, "").includes(field);
}
