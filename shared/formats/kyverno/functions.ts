// What Kyverno adds to JMESPath.

import { replace, split } from "../../languages/cel/library/strings.ts";
import { QueryError, type Functions } from "../../languages/jmespath/compile.ts";
import { STANDARD_FUNCTIONS, toText } from "../../languages/jmespath/functions.ts";
import { isExhaustion, paid, spend } from "../../values/budget.ts";
import { bytesOfLatin1, toBase64 } from "../../values/bytes.ts";
import { parseJson } from "../../values/json-text.ts";
import { jsonEqual, own, type JsonRecord } from "../../values/json.ts";
import { order, roundAwayFromZero } from "../../values/numbers.ts";
import { compareVersions, parseVersion, type Version } from "../../values/semver.ts";
import { expandTemplate } from "../../values/text.ts";
import { wildcardMatches } from "../../values/wildcard.ts";
import type { Modules } from "../common/modules.ts";
import { imageInfoOf } from "../images/names.ts";
import { ARITHMETIC } from "./arithmetic.ts";
import { RELATIONS } from "./scalars.ts";
import { TIME } from "./time.ts";

function reading(what: string, parse: (text: string) => unknown): (text: string) => unknown {
  return (text) => {
    spend(10 + text.length / 4);
    try {
      const value = parse(text);
      if (value !== undefined) return value;
    } catch (error) {
      if (isExhaustion(error)) throw error;
    }
    throw new QueryError(`a function was given text that is not ${what}`);
  };
}

function trim(text: string, characters: string): string {
  spend(text.length * (1 + characters.length / 64));
  const all = Array.from(text);
  const isKept = (character: string): boolean => !characters.includes(character);
  return all.slice(Math.max(all.findIndex(isKept), 0), all.findLastIndex(isKept) + 1).join("");
}

function canonicalPath(path: string): string {
  const root = path.startsWith("/") ? "/" : "";
  const kept: string[] = [];
  for (const step of paid(path.split("/"))) {
    if (step === ".." && (root || (kept.at(-1) ?? "..") !== "..")) kept.pop();
    else if (step !== "" && step !== ".") kept.push(step);
  }
  return root + kept.join("/") || (path && ".");
}

const NO_VERSION: Version = { numbers: [0n, 0n, 0n], prerelease: [] };

/** Such as `>=1.2.x <2.0.0 || 3.0.0`. */
function isInRange(text: string, range: string): boolean {
  const version = parseVersion(text) ?? NO_VERSION;
  const holds = (term: string): boolean => {
    spend(40);
    const [, operator = "", bound = "", wildcard] = /^([<>]=?|!|)=*(.*?)((?:\.x)+)?$/.exec(term)!;
    const limit = parseVersion(bound, wildcard ? { padded: true, partial: true } : {});
    if (!limit) throw new QueryError("semver_compare() was given an invalid range");
    const given = bound.split(".").length;
    const [major, minor, patch] = version.numbers;
    const cut: Version = { numbers: [major, given > 1 ? minor : 0n, given > 2 ? patch : 0n], prerelease: [] };
    return RELATIONS[operator]!(compareVersions(wildcard ? cut : version, limit), 0);
  };
  const choices = range.split("||").map((choice) => choice.trim().replace(/(?<=[<>=!]) +/g, ""));
  return choices.some((choice) => choice.split(/ +/).every(holds));
}

function decodeBase64(text: string): string | undefined {
  const digits = text.replace(/[\r\n]/g, "");
  // `atob` also takes spaces, and does without padding.
  if (digits.length % 4 !== 0 || /\s/.test(digits)) return undefined;
  return new TextDecoder("utf-8", { ignoreBOM: true }).decode(bytesOfLatin1(atob(digits)));
}

/** Go changes the case of one character at a time, so `ß` stays and no text grows. */
function toUpper(text: string): string {
  return paid(text).replace(/[a-z]+|[^ -~]/gu, (part) => {
    const upper = part.toUpperCase();
    return upper.length === part.length ? upper : part;
  });
}

function toLower(text: string): string {
  return text.replaceAll("İ", "i").replaceAll("Σ", "σ").toLowerCase();
}

function lookup(input: JsonRecord, key: string | number): unknown {
  if (Array.isArray(input) ? !Number.isInteger(key) : typeof key !== "string")
    throw new QueryError("lookup() takes a string for an object, and a whole number for an array");
  return own(input, String(key));
}

function items(input: JsonRecord | unknown[], key: string, value: string): JsonRecord[] {
  if (Array.isArray(input)) return input.map((item, index) => ({ [key]: index, [value]: item }));
  const names = Object.keys(input);
  spend(names.length * 10);
  names.sort();
  return names.map((name) => ({ [key]: name, [value]: input[name] }));
}

function keyOf(key: unknown): string {
  if (typeof key === "object") throw new QueryError("object_from_lists() was given a key that is no scalar");
  return toText(key);
}

function round(value: number, places: number): number {
  if (!Number.isInteger(places) || places < 0)
    throw new QueryError("round() takes a whole number of places, from 0 up");
  return roundAwayFromZero(Number(value) * 10 ** places) / 10 ** places;
}

const TEXT = "string|number";

export function kyvernoQueryFunctions(modules: Modules): Functions {
  // The build bundles a module if a policy calls a function that needs it.
  const { regex, hashes, parseYaml, decodeX509 } = modules as Required<Modules>;
  return {
    ...STANDARD_FUNCTIONS,
    ...ARITHMETIC,
    ...TIME,
    "base64_decode(string)": reading("base64", decodeBase64),
    "base64_encode(string)": (text: string) => toBase64(new TextEncoder().encode(text)),
    "compare(string, string)": order,
    "equal_fold(string, string)": (left: string, right: string) =>
      toLower(toUpper(left)) === toLower(toUpper(right)),
    "image_normalize(string)": reading("an image", (text) => imageInfoOf(text)?.reference),
    "items(object|array, string, string)": items,
    "label_match(object, object)": (wanted: JsonRecord, labels: JsonRecord) =>
      paid(Object.entries(wanted)).every(([key, value]) => jsonEqual(own(labels, key), value)),
    "lookup(object|array, string|number)": lookup,
    "object_from_lists(array, array)": (keys: unknown[], values: unknown[]) =>
      Object.fromEntries(keys.map((key, index) => [keyOf(key), values[index] ?? null])),
    "parse_json(string)": reading("JSON", parseJson),
    "parse_yaml(string)": reading("YAML", parseYaml),
    "path_canonicalize(string)": canonicalPath,
    [`pattern_match(string, ${TEXT})`]: (pattern: string, text: unknown) =>
      wildcardMatches(pattern, toText(text)),
    [`regex_match(string, ${TEXT})`]: (pattern: string, text: unknown) =>
      regex.matches(toText(text), pattern),
    [`regex_replace_all(string, ${TEXT}, ${TEXT})`]: (pattern: string, text: unknown, template: unknown) =>
      regex.replaceMatches(toText(text), pattern, ({ group }) => expandTemplate(toText(template), group)),
    [`regex_replace_all_literal(string, ${TEXT}, ${TEXT})`]: (pattern: string, text: unknown, to: unknown) =>
      regex.replaceMatches(toText(text), pattern, () => toText(to)),
    "replace(string, string, string, number)": (text: string, old: string, to: string, limit: number) =>
      replace(text, old, to, Math.trunc(Number(limit))),
    "replace_all(string, string, string)": replace,
    "round(number, number)": round,
    "semver_compare(string, string)": isInRange,
    "split(string, string)": split,
    "to_boolean(string)": reading("true or false", (text) =>
      own({ true: true, false: false }, text.toLowerCase()),
    ),
    "to_lower(string)": toLower,
    "to_upper(string)": toUpper,
    "trim(string, string)": trim,
    "trim_prefix(string, string)": (text: string, prefix: string) =>
      text.startsWith(prefix) ? text.slice(prefix.length) : text,
    "truncate(string, number)": (text: string, length: number) =>
      Array.from(paid(text))
        .slice(0, Math.max(Number(length), 0))
        .join(""),
    "x509_decode(string)": reading("a certificate or a certificate request with an RSA key", (text) => {
      const decoded = decodeX509(text);
      return "SerialNumber" in decoded ? { ...decoded, SerialNumber: Number(decoded.SerialNumber) } : decoded;
    }),
    "md5(string)": (text: string) => hashes.hexDigest("md5", text),
    "sha1(string)": (text: string) => hashes.hexDigest("sha1", text),
    "sha256(string)": (text: string) => hashes.hexDigest("sha256", text),
  };
}
