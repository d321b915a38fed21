// Kyverno's validation patterns and their anchors.

import { paid, spend } from "../../values/budget.ts";
import { isRecord, own, type JsonRecord } from "../../values/json.ts";
import { hasWildcard } from "../../values/wildcard.ts";
import { patternMatches, unmask } from "./literal.ts";
import { scalarTest } from "./scalars.ts";

export interface Mismatch {
  path: (string | number)[];
  /** A condition did not hold, so the pattern does not apply: one of this map's own, or one further down. */
  skip?: "own" | "nested";
}

export type Matcher = (value: unknown) => Mismatch | undefined;
type MapMatcher = (map: JsonRecord) => Mismatch | undefined;

/** It is "" for `(key)`, and undefined for a plain key. */
type Anchor = string | undefined;

export function parseKey(text: string): { anchor: Anchor; key: string } {
  if (!text.includes("(")) return { anchor: undefined, key: text };
  const [, anchor, key = text] = /^([+<=X^]?)\((.+)\)$/.exec(text.trim()) ?? [];
  return { anchor, key };
}

export function hasAnchor(pattern: unknown, anchors: readonly Anchor[]): boolean {
  if (typeof pattern !== "object" || pattern === null) return false;
  const keys = Object.keys(pattern);
  spend(2 + keys.length * 2);
  return keys.some(
    (key) => anchors.includes(parseKey(key).anchor) || hasAnchor((pattern as JsonRecord)[key], anchors),
  );
}

export const LOCAL_ANCHORS: Anchor[] = ["", "^", "=", "X"];

function under(step: string | number, mismatch: Mismatch | undefined): Mismatch | undefined {
  mismatch?.path.unshift(step);
  return mismatch;
}

interface Place {
  /** The keys above, nearest first. */
  parents: readonly string[];
  /** Under a conditional anchor, a mismatch excuses the object. */
  isCondition: boolean;
}

export function compilePattern(
  pattern: unknown,
  place: Place = { parents: [], isCondition: false },
): Matcher {
  spend(20);
  if (Array.isArray(pattern)) return listMatcher(pattern, { ...place, parents: [] });
  if (isRecord(pattern)) return mapMatcher(pattern, place);
  const test = scalarTest(pattern);
  return (value) =>
    (Array.isArray(value) ? paid(value).every(test) : test(value)) ? undefined : { path: [] };
}

function listMatcher(pattern: readonly unknown[], place: Place): Matcher {
  const isPositional = Array.isArray(pattern[0]);
  const matchers = (isPositional ? pattern : pattern.slice(0, 1)).map((item) => compilePattern(item, place));
  return (items) => {
    if (!Array.isArray(items) || matchers.length === 0 || (isPositional && items.length < matchers.length))
      return { path: [] };
    const count = isPositional ? matchers.length : items.length;
    spend(count);
    let skipped = 0;
    for (let index = 0; index < count; index++) {
      const mismatch = matchers[isPositional ? index : 0]!(items[index]);
      if (mismatch?.skip) skipped++;
      else if (mismatch) return under(index, mismatch);
    }
    return count > 0 && skipped === count ? { path: [], skip: "nested" } : undefined;
  };
}

/**
 * Kyverno checks one of the keys that a wildcard matches, at random. Here a requirement must hold for all of
 * them and a condition for one, so that a further label or annotation never gets an object by.
 */
function wildcardKeyMatcher(key: string, check: Matcher, isCondition: boolean): MapMatcher {
  return (map) => {
    const all = Object.keys(map);
    spend(all.length * 3);
    const names = all.filter((name) => patternMatches(key, name));
    if (names.length === 0) return under(key, check(undefined));
    const results = names.map((name) => under(name, check(map[name])));
    return isCondition && results.includes(undefined) ? undefined : results.find(Boolean);
  };
}

function mapMatcher(pattern: JsonRecord, { parents, isCondition }: Place): Matcher {
  const allowsWildcards =
    parents[1] === "metadata" && (parents[0] === "labels" || parents[0] === "annotations");
  const fields = Object.keys(pattern)
    .sort()
    .map((text) => {
      const { anchor, key } = parseKey(text);
      const name = anchor === "+" ? text : unmask(key);
      const place = {
        parents: [name, ...parents],
        isCondition: isCondition || anchor === "" || anchor === "<",
      };
      const check = fieldMatcher(anchor, pattern[text], place);
      const match: MapMatcher =
        allowsWildcards && hasWildcard(key)
          ? wildcardKeyMatcher(key, check, place.isCondition)
          : (map) => under(name, check(own(map, name)));
      const mayExcuse = anchor === "<" || hasAnchor(pattern[text], [...LOCAL_ANCHORS, "<"]);
      if (LOCAL_ANCHORS.includes(anchor)) return { match, stage: "anchor" };
      return { match, stage: mayExcuse ? "early" : "late" };
    });
  const inStage = (name: string): MapMatcher[] =>
    fields.filter(({ stage }) => stage === name).map(({ match }) => match);
  // A condition further down must get its chance to excuse the object before a plain field fails it.
  const anchors = inStage("anchor");
  const others = [...inStage("early").reverse(), ...inStage("late")];

  return (map) => {
    if (!isRecord(map)) return { path: [] };
    spend(fields.length);
    let skipped = 0;
    for (const match of anchors) {
      const mismatch = match(map);
      if (mismatch?.skip === "own") return { path: [], skip: "nested" };
      if (mismatch?.skip) skipped++;
      else if (mismatch) return mismatch;
    }
    if (skipped > 0 && skipped === anchors.length) return { path: [], skip: "nested" };
    for (const match of others) {
      const mismatch = match(map);
      if (mismatch) return mismatch;
    }
    return undefined;
  };
}

function fieldMatcher(anchor: Anchor, pattern: unknown, place: Place): Matcher {
  const match = compilePattern(pattern, place);
  switch (anchor) {
    case "X":
      return (value) => (value === undefined ? undefined : { path: [] });
    case "=":
      return (value) => (value === undefined ? undefined : match(value));
    case "":
    case "<":
      return (value) =>
        (value === undefined ? anchor === "" : match(value)) ? { path: [], skip: "own" } : undefined;
    case "^": {
      const wanted = [pattern].flat().map((item) => compilePattern(item, place));
      const hasAll = (items: unknown[]): boolean =>
        wanted.every((one) => paid(items).some((item) => !one(item)));
      return (items) =>
        items === undefined || (Array.isArray(items) && hasAll(items)) ? undefined : { path: [] };
    }
    default:
      return pattern === "*" ? (value) => (value == null ? { path: [] } : undefined) : match;
  }
}
