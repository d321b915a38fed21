// Every place where an object breaks a pattern. A verdict names only the first, which would hide a second.

import { paidText, spend } from "../../values/budget.ts";
import { stringifyJson } from "../../values/json-text.ts";
import { isRecord, own } from "../../values/json.ts";
import { hasWildcard } from "../../values/wildcard.ts";
import { patternMatches, unmask } from "./literal.ts";
import { compilePattern, parseKey } from "./patterns.ts";

/** Each offence is a text that holds its place and its value. An item's place is its name, since items move. */
type Offences = (value: unknown, place: string) => string[];

export function compileOffences(pattern: unknown, parents: readonly string[] = []): Offences {
  const inside = offencesInside(pattern, parents);
  return unlessMatched(pattern, parents, (value, place) => {
    const found = inside(value, place);
    return found.length > 0 ? found : [stringifyJson([place, value ?? null])];
  });
}

function unlessMatched(pattern: unknown, parents: readonly string[], offences: Offences): Offences {
  const match = compilePattern(pattern, { parents, isCondition: false });
  return (value, place) => {
    spend(5);
    const mismatch = match(value);
    return mismatch && !mismatch.skip ? offences(value, place).map(paidText) : [];
  };
}

function offencesInside(pattern: unknown, parents: readonly string[]): Offences {
  if (isRecord(pattern)) {
    const fields = Object.entries(pattern).map(([text, wanted]) => offencesOfField(text, wanted, parents));
    return (map, place) => fields.flatMap((field) => field(map ?? {}, place));
  }
  if (!Array.isArray(pattern) || Array.isArray(pattern[0])) return () => [];
  const ofItem = compileOffences(pattern[0]);
  return (items, place) =>
    Array.isArray(items) ? items.flatMap((item: unknown) => ofItem(item, `${place}[${nameOf(item)}]`)) : [];
}

function offencesOfField(text: string, wanted: unknown, parents: readonly string[]): Offences {
  const { anchor, key: written } = parseKey(text);
  const key = unmask(written);
  const field = { [text]: wanted };
  const ofValue = compileOffences(wanted, [key, ...parents]);
  const ofEntry = unlessMatched(field, parents, (entry, place) => [stringifyJson([place, entry])]);
  return unlessMatched(field, parents, (map, place) => {
    const here = `${place}/${text}`;
    const value = isRecord(map) ? own(map, key) : map;
    let found: string[] = [];
    if (hasWildcard(written) && isRecord(map)) {
      const names = Object.keys(map).filter((name) => patternMatches(written, name));
      found = names.flatMap((name) => ofEntry({ [name]: map[name] }, here));
    } else if (anchor === undefined || anchor === "=") {
      found = ofValue(value, here);
    }
    return found.length > 0 ? found : [stringifyJson([here, value ?? null])];
  });
}

function nameOf(item: unknown): string {
  return isRecord(item) && typeof item.name === "string" ? item.name : "";
}
