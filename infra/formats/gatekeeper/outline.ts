// What a Rego module declares and refers to, read from the tree that `opa parse` gives.

import { unique } from "../../../shared/values/collections.ts";
import { jsonEqual } from "../../../shared/values/json.ts";
import { Failure } from "../../base/failure.ts";
import { runOpaOnEach } from "./opa.ts";
import { definitionsOf, pathOf, type Definition, type RuleTree } from "./uses.ts";

export interface Outline {
  package: { path: string[]; start: number; end: number };
  definitions: Definition[];
  /** The names that its imports bind, and what each stands for. */
  imports: Map<string, string[]>;
  /** In the order of the text. A path is a variable and its constant keys: `input.a["b"][_].c` ends at `b`. */
  references: { path: string[]; isCall: boolean; at: number }[];
  /** Its constant strings, keys included. */
  strings: Set<unknown>;
}

/** A column counts code points, and the text is in base64. */
type Term = { type: string; value: unknown; location: { row: number; col: number; text: string } };
type Terms = [Term, ...Term[]];
type ParseError = { code: string; message: string; location?: { row: number } };

interface Tree {
  package: { path: [data: Term, ...Terms] };
  imports?: { alias?: string; path: { value: Terms } }[];
  rules?: RuleTree[];
}

/** Many templates carry the same libs, and each parse starts a process. */
const parsed = new Map<string, Outline | ParseError[]>();

export function parseRego(text: string, version: 0 | 1): Outline | ParseError[] {
  parseTogether([text], version);
  return parsed.get(version + text)!;
}

/** Much quicker than one by one. `parseRego` then has the results. */
export function parseTogether(texts: readonly string[], version: 0 | 1): void {
  const fresh = unique(texts).filter((text) => !parsed.has(version + text));
  if (fresh.length === 0) return;
  const flags = ["--format=json", "--json-include=locations,-comments", `--v0-compatible=${version === 0}`];
  const outputs = runOpaOnEach(["parse", ...flags], fresh);
  for (const [index, text] of fresh.entries()) parsed.set(version + text, resultOf(outputs[index]!, text));
}

function resultOf(output: Buffer | string, text: string): Outline | ParseError[] {
  if (typeof output !== "string") return outlineOf(JSON.parse(output.toString()) as Tree, text);
  if (output.startsWith("{")) return (JSON.parse(output) as { errors: ParseError[] }).errors;
  throw new Failure(`opa could not parse a template: ${output}`);
}

function outlineOf(tree: Tree, text: string): Outline {
  const lines = text.split(/(?<=\n)/);
  const offsetOf = ({ location: { row, col } }: Term): number =>
    [...lines.slice(0, row - 1), ...Array.from(lines[row - 1] ?? "").slice(0, col - 1)].join("").length;
  const references: Outline["references"] = [];
  const strings = new Set();

  function note(terms: Terms, isCall: boolean): void {
    if (terms[0].type !== "var") return;
    const path = pathOf(terms);
    const at = offsetOf(terms[0]);
    // The tree repeats parts of a rule's head, at the same place or at that of a further body.
    const isWritten = text.startsWith(String(terms[0].value), at);
    const isRepeat = references.some((one) => (one.at === at || !isWritten) && jsonEqual(one.path, path));
    if (!isRepeat) references.push({ path, isCall, at });
  }

  function visit(node: unknown, isCall = false): void {
    if (typeof node !== "object" || node === null) return;
    const { type, value } = node as Term;
    if (type === "string") strings.add(value);
    if (type === "ref") note(value as Terms, isCall);
    for (const [key, child] of Object.entries(node)) {
      // A call is a list that starts with its function, and annotations are the content of comments.
      const holdsCall = Array.isArray(child) && (key === "terms" || type === "call");
      if (holdsCall) child.forEach((term, index) => visit(term, index === 0));
      else if (key !== "annotations") visit(child);
    }
  }
  visit(tree);

  const [, ...name] = tree.package.path;
  const last = name.at(-1) ?? name[0];
  const written = Buffer.from(last.location.text, "base64").toString();
  let end = offsetOf(last) + written.length;
  // A quoted key stands in brackets.
  if (written !== last.value) end = text.indexOf("]", end) + 1;
  return {
    package: { path: pathOf(name), start: offsetOf(name[0]), end },
    definitions: (tree.rules ?? []).flatMap(definitionsOf),
    imports: new Map(
      (tree.imports ?? []).map(({ alias, path }) => [
        alias ?? pathOf(path.value).at(-1)!,
        pathOf(path.value),
      ]),
    ),
    references: references.sort((left, right) => left.at - right.at),
    strings,
  };
}
