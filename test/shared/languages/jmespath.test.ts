import * as fc from "fast-check";
import { expect, onTestFinished, test, vi } from "vitest";
import { COMMON_MODULES, valuesOf } from "../../../infra/formats/common/modules.ts";
import { kyvernoQueryFunctions } from "../../../shared/formats/kyverno/functions.ts";
import { scalarTest } from "../../../shared/formats/kyverno/scalars.ts";
import { SourceError } from "../../../shared/languages/cel/ast.ts";
import { CelError } from "../../../shared/languages/cel/values.ts";
import { compileQuery, QueryError } from "../../../shared/languages/jmespath/compile.ts";
import { parseQuery } from "../../../shared/languages/jmespath/parser.ts";
import { withOwnBudget } from "../../../shared/values/budget.ts";
import { wildcardMatches } from "../../../shared/values/wildcard.ts";

const DATA = { a: { "b.c": 1 }, list: [{ n: 2, t: ["x"] }, { n: 1, t: ["y", "z"] }, {}] };
const functions = kyvernoQueryFunctions(valuesOf(COMMON_MODULES));
const search = (text) => withOwnBudget(() => compileQuery(parseQuery(text), functions)(DATA));

const VALUES: [string, unknown][] = [
  ['a."b.c"', 1],
  ["a.missing.deeper", undefined],
  ["a.constructor || 'none'", "none"],
  ["list[].t[]", ["x", "y", "z"]],
  ["list[*].t[0]", ["x", "y"]],
  ["list[?n > `1`].t | [0]", ["x"]],
  ["list[::-1].n", [1, 2]],
  ["list[1:0:-1].n", [1]],
  ["[a, nothing][].*", [[1]]],
  ["{first: list[0].n, none: !list}", { first: 2, none: false }],
  ["sort_by(list[?n], &n)[0].t", ["y", "z"]],
  ["add('1Gi', '512Mi')", "1536Mi"],
  ["multiply(`1.5`, '100m')", "150m"],
  ["divide('1h', `8`)", "7m30s"],
  ["time_add('2027-01-01T23:00:00+02:00', '90m')", "2027-01-02T00:30:00+02:00"],
  [
    "time_parse('Mon Jan 02 2006 3:04 PM -0700', 'Sat Jan 02 2027 1:05 PM -0500')",
    "2027-01-02T13:05:00-05:00",
  ],
  ["semver_compare('1.4.2', '>=1.4.x <2.0.0 || 3.0.0')", true],
  ["regex_replace_all('^(\\w+)/', 'lib/app', '${1}.io/')", "lib.io/app"],
  ["path_canonicalize('/a//b/../c/')", "/a/c"],
  ["image_normalize('nginx')", "docker.io/nginx:latest"],
  ["items(a, 'k', 'v')", [{ k: "b.c", v: 1 }]],
  ["base64_decode(base64_encode('é'))", "é"],
  ["a && a.missing", undefined],
  ["abs(`-2.5`)", 2.5],
  ["avg(list[].n)", 1.5],
  ["[ceil(`1.2`), floor(`-1.2`)]", [2, -2]],
  ["[contains('abc', 'bc'), contains(list[].n, `3`)]", [true, false]],
  ["[starts_with('abc', 'ab'), ends_with('abc', 'ab')]", [true, false]],
  ["join('-', list[].t[])", "x-y-z"],
  ["[keys(a), values(a)]", [["b.c"], [1]]],
  ["[length('é😀'), length(list), length(a)]", [2, 3, 1]],
  ["map(&n, list)", [2, 1, null]],
  ["[max(list[].n), min(list[].t[])]", [2, "x"]],
  ["[max_by(list[?n], &n).n, min_by(list[?n], &n).n]", [2, 1]],
  ['merge(a, `{"b.c": 2, "d": 3}`)', { "b.c": 2, d: 3 }],
  ["not_null(nothing, `false`, 'x')", false],
  ["[reverse('ab😀'), reverse(list[].n)]", ["😀ba", [1, 2]]],
  ["sort(`[10, 9, 1]`)", [1, 9, 10]],
  ["[to_array('x'), to_array(`[1]`)]", [["x"], [1]]],
  ["map(&to_number(@), ['1e3', '0x1p4', '1_000', '-Inf', '1Gi'])", [1000, 16, 1000, -Infinity, null]],
  ['to_string(`{"b": 1, "a": [true]}`)', '{"a":[true],"b":1}'],
  [
    "map(&type(@), [a, list, 'x', `1`, `true`, nothing])",
    ["object", "array", "string", "number", "boolean", "null"],
  ],
  ["[sum(list[].n), sum(['1Gi', '1Gi']), sum(['1h', '30s'])]", [3, "2Gi", "1h0m30s"]],
  ["[subtract(`5`, `7`), subtract('1', '250m')]", [-2, "750m"]],
  ["[divide('1.5', `2`), divide('1500m', `2`), divide('1Gi', '256Mi')]", ["700m", "750m", 4]],
  ["[modulo(`7`, `4`), modulo('1h', '25m0s')]", [3, "10m0s"]],
  ["[round(`2.345`, `1`), round(`-2.5`, `0`)]", [2.3, -3]],
  ["[compare('a', 'b'), compare('b', 'b'), compare('c', 'b')]", [-1, 0, 1]],
  ["[equal_fold('Go', 'gO'), equal_fold('ß', 'ss')]", [true, false]],
  ["[to_upper('straße'), to_lower('İS')]", ["STRAßE", "is"]],
  ["[replace('aaa', 'a', 'b', `2`), replace_all('aaa', 'a', 'b')]", ["bba", "bbb"]],
  ["[trim('-a-b_', '_-'), trim_prefix('aab', 'a'), truncate('é😀x', `2`)]", ["a-b", "ab", "é😀"]],
  ["split('a,,b', ',')", ["a", "", "b"]],
  ["[regex_match('^\\d+$', `12`), regex_match('^b', 'ab')]", [true, false]],
  ["regex_replace_all_literal('(a)', 'cat', '$1')", "c$1t"],
  ["[pattern_match('a?c*', 'abcd'), pattern_match('a?', 'a')]", [true, false]],
  ['[label_match(a, `{"b.c": 1, "d": 2}`), label_match(a, `{}`)]', [true, false]],
  ["to_boolean('TRUE')", true],
  ["parse_json('{\"a\": [1]}')", { a: [1] }],
  ["parse_yaml('a: [yes, 010]')", { a: [true, 8] }],
  ["[lookup(a, 'b.c'), lookup(list, `1`).n, lookup(list, `-1`)]", [1, 1, null]],
  ["object_from_lists(['a', `1`], ['x'])", { a: "x", 1: null }],
  ["md5('a')", "0cc175b9c0f1b6a831c399e269772661"],
  ["sha1('a')", "86f7e437faa5a7fce15d1ddcb9eaeaea377667b8"],
  ["sha256('a')", "ca978112ca1bbdcafac231b39a23dc4da786eff8147c4e72b9807785afee48bb"],
  ["[time_now(), time_now_utc()]", ["2027-01-02T12:00:00Z", "2027-01-02T12:00:00Z"]],
  [
    "[time_since('', '2027-01-02T10:30:00Z', ''), time_since('2006', '2025', '2026')]",
    ["1h30m0s", "8760h0m0s"],
  ],
  ["time_parse('1', '86400')", "1970-01-02T00:00:00Z"],
  ["time_utc('2027-01-01T01:00:00+02:00')", "2026-12-31T23:00:00Z"],
  ["time_diff('2027-01-01T00:00:01.5Z', '2027-01-01T00:00:00Z')", "-1.5s"],
  ["[time_before(time_now(), '2028-01-01T00:00:00Z'), time_after(time_now(), time_now())]", [true, false]],
  ["time_between(time_now(), '2027-01-01T00:00:00Z', '2027-01-03T00:00:00Z')", true],
  ["time_truncate(time_now(), '168h')", "2026-12-28T00:00:00Z"],
  ["time_to_cron('2027-01-02T03:04:05-05:00')", "4 3 2 1 6"],
];

test.each(VALUES)("%s", (text, expected) => {
  vi.setSystemTime("2027-01-02T12:00:00Z");
  onTestFinished(() => void vi.useRealTimers());
  expect(search(text)).toEqual(expected);
});

test("every function has a value above, but the one with a test file of its own", () => {
  const called = new Set(VALUES.flatMap(([text]) => text.match(/\w+(?=\()/g) ?? []));
  const names = Object.keys(functions).map((signature) => signature.replace(/\(.*/, ""));
  expect(names.filter((name) => !called.has(name))).toEqual(["x509_decode"]);
});

test.each([
  ["sum(`[]`)", "at least one item"],
  ["add('1Gi', '1h')", "do not go together"],
  ["divide(`1`, `0`)", "division by zero"],
  ["modulo(`1.5`, `1`)", "whole numbers"],
  ["modulo('1500m', '1')", "whole numbers"],
  ["round(`1`, `-1`)", "whole number of places"],
  ["lookup(list, 'length')", "a whole number for an array"],
  ["object_from_lists([a], ['x'])", "no scalar"],
  ["base64_decode('YQ')", "not base64"],
  ["to_upper(`1`)", "takes string as argument 1, not number"],
  ["time_parse('', '2027-01-01T00:00:00Z')", "not in its layout"],
  ["time_between('2027-01-01T00:00:00Z', '2028-01-01T00:00:00Z', 'never')", "not an RFC 3339 time"],
])("%s fails, as in Kyverno", (text, message) => {
  expect(() => search(text)).toThrow(message);
});

test("random expressions fail only in the expected ways", async () => {
  const names = Object.keys(functions).map((signature) => signature.replace(/\(.*/, "("));
  const token = fc.oneof(
    fc.constantFrom(..."a list n @ . * [ ] [] [? ( ) { } : , | || && ! == < & `1` '2h' -1".split(" ")),
    fc.constantFrom(...names, ")"),
  );
  for (const tokens of await fc.sample(fc.array(token, { maxLength: 8 }), { numRuns: 20_000, seed: 7 })) {
    const outcome = await Promise.resolve(tokens.join(""))
      .then(search)
      .then(
        () => true,
        (error) => [SourceError, QueryError, CelError].some((type) => error instanceof type) || error,
      );
    expect(outcome, tokens.join("")).toBe(true);
  }
});

test("wildcards agree with regular expressions, and patterns never throw", async () => {
  const text = (letters) => fc.string({ unit: fc.constantFrom(...letters.split("")), maxLength: 7 });
  for (const [pattern, value, odd] of await fc.sample(
    fc.tuple(text("ab*?"), text("ab"), text("1-!<>=|& mh*")),
    { numRuns: 5000, seed: 7 },
  )) {
    expect(wildcardMatches(pattern, value)).toBe(
      new RegExp(`^${pattern.replaceAll("?", ".").replaceAll("*", ".*")}$`).test(value),
    );
    expect([value, 1, null].map(scalarTest(odd))).toEqual(Array(3).fill(expect.any(Boolean)));
  }
});
