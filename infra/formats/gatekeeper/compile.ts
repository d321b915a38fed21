// Compiles the Rego of all constraints into one WebAssembly module, so that they share one copy of a review.

import { gunzipSync } from "node:zlib";
import { hostBuiltins, REPLACED, moduleOf } from "../../../shared/formats/gatekeeper/builtins.ts";
import { withPath, type FieldTree } from "../../../shared/formats/gatekeeper/field-tree.ts";
import { Instance, REPLACEMENT_PREFIX } from "../../../shared/formats/gatekeeper/machine.ts";
import { Wasm } from "../../../shared/formats/gatekeeper/wasm.ts";
import { stringifyJson } from "../../../shared/values/json-text.ts";
import { jsonEqual, type Path } from "../../../shared/values/json.ts";
import { Failure } from "../../base/failure.ts";
import { dataFieldsOf } from "./inventory-fields.ts";
import { metered } from "./meter.ts";
import { runOpa } from "./opa.ts";
import { parseRego, parseTogether, type Outline } from "./outline.ts";
import type { Template } from "./templates.ts";

export interface Entry {
  template: Template;
  /** The name of its rule in the package `postern`. */
  rule: string;
  parameters: unknown;
}

type Module = Outline & { text: string; path: Path };

export function parseTemplates(templates: readonly Template[]): void {
  for (const version of [0, 1] as const) {
    const modules = templates.flatMap(({ rego }) => (rego?.version === version ? rego.modules : []));
    parseTogether(
      modules.map(({ text }) => text),
      version,
    );
  }
}

/** Those that can be parsed. */
function modulesOf({ rego }: Template): Module[] {
  if (!rego) return [];
  return rego.modules.flatMap((module) => {
    const parsed = parseRego(module.text, rego.version);
    return Array.isArray(parsed) ? [] : { ...module, ...parsed };
  });
}

function pathsUnder(root: string, template: Template): string[][] {
  const references = modulesOf(template).flatMap((module) => module.references);
  return references.filter(({ path }) => path[0] === root).map(({ path }) => path.slice(1));
}

/** Whoever holds all of `data` may read the inventory from it. */
export function readsInventory(template: Template): boolean {
  return pathsUnder("data", template).some(([name = "inventory"]) => name === "inventory");
}

/** The key may also be given to a function, such as `object.get`. */
export function readsNamespace(template: Template): boolean {
  return modulesOf(template).some(({ strings }) => strings.has("namespaceObject"));
}

/** Every way into a review starts at `input`. All that is below the keys which follow it may be read. */
export function reviewFieldsOf(templates: readonly Template[]): FieldTree {
  let fields: FieldTree = {};
  for (const [root = "review", ...path] of templates.flatMap((template) => pathsUnder("input", template)))
    if (root === "review") fields = withPath(fields, path);
  return fields;
}

export function inventoryFieldsOf(templates: readonly Template[]): FieldTree {
  return dataFieldsOf(templates.filter(readsInventory).map(modulesOf));
}

/** Leaves a diagnostic on each template that cannot run, and compiles the others. */
export function compileRego(
  given: readonly Entry[],
): { wasm: Uint8Array<ArrayBuffer>; modules: string[] } | undefined {
  const entries = given.filter(({ template }) => template.reading.isSound);
  if (entries.length === 0) return undefined;
  const templates = [...new Set(entries.map(({ template }) => template))];
  for (const template of templates) check(template);
  if (templates.some(({ reading }) => !reading.isSound)) return compileRego(entries);

  const built = build(filesOf(templates, entries), entries);
  if (typeof built === "string") reportErrors(templates, built);
  else {
    const { wanted } = new Instance(new Wasm.Module(built), {});
    const supplied = hostBuiltins({});
    const missing = wanted.filter((name) => !Object.hasOwn(supplied, name));
    if (missing.length === 0) return { wasm: built, modules: wanted.flatMap((name) => moduleOf(name) ?? []) };
    for (const template of templates) reportCalls(template, missing);
  }
  if (templates.some(({ reading }) => !reading.isSound)) return compileRego(entries);
  throw new Failure(
    typeof built === "string"
      ? `opa could not compile the templates: ${built}`
      : "a template uses a part of Rego that is not supported",
  );
}

function filesOf(templates: readonly Template[], entries: readonly Entry[]): Record<string, string> {
  const files: Record<string, string> = {};
  const versions: Record<string, number | undefined> = {};
  for (const [index, template] of templates.entries()) {
    const modules = modulesOf(template);
    for (const [position, module] of modules.entries()) {
      const name = `t${index}_${position}.rego`;
      files[name] = rewritten(module, modules, `t${index}`);
      versions[`/${name}`] = template.rego?.version;
    }
  }
  const rules = entries.map(({ template, rule, parameters }) => {
    const input = `{"review": input, "parameters": ${stringifyJson(parameters ?? {})}}`;
    return `${rule} := [v | data.t${templates.indexOf(template)}.main.violation[v] with input as ${input}]`;
  });
  files["postern.rego"] = `package postern\n${rules.join("\n")}\n`;
  files[".manifest"] = JSON.stringify({ rego_version: 0, file_rego_versions: versions });
  return files;
}

function check({ reading, rego }: Template): void {
  if (!rego) return;
  for (const [position, { text, path }] of rego.modules.entries()) {
    const refuse = (message: string, at?: number): void => reading.report("invalid", path, message, at);
    const parsed = parseRego(text, rego.version);
    if (Array.isArray(parsed)) {
      for (const { code, message, location } of parsed)
        refuse(`${code}: ${message}`, startOfLine(text, location?.row ?? 0));
      continue;
    }
    if (position > 0 && !parsed.package.path.join(".").startsWith("lib."))
      refuse("a lib must be in a package under lib");
    if (position === 0 && !parsed.definitions.some(({ name }) => name[0] === "violation"))
      refuse("its Rego has no violation rule");
    for (const { path: steps, at } of parsed.references) {
      if (steps[0] === "data" && ![undefined, "lib", "inventory"].includes(steps[1]))
        refuse(`a template may read data.inventory and data.lib, but not data.${steps[1]}`, at);
    }
  }
}

/**
 * Moves a module under its template's own root, since two templates may use one package name, and points its
 * calls at the host's replacements. Lines stay put.
 */
function rewritten(module: Module, modules: readonly Module[], root: string): string {
  const { text, package: header } = module;
  const siblings = modules.filter((other) => jsonEqual(other.package.path, header.path));
  const ownNames = [
    ...module.imports.keys(),
    ...siblings.flatMap(({ definitions }) => definitions.map(({ name }) => name.join("."))),
  ];
  const moved = module === modules[0] ? "main" : text.slice(header.start, header.end);
  let result = `${text.slice(0, header.start)}${root}.${moved}`;
  let from = header.end;
  for (const { path, isCall, at } of module.references) {
    const [variable = ""] = path;
    const isAlias = path.join() === "re_match";
    const name = path.join(".");
    let replacement: string;
    if (variable === "data" && path[1] === "lib") replacement = `data.${root}`;
    else if (isCall && (isAlias || REPLACED.includes(name)) && !ownNames.includes(name))
      replacement = REPLACEMENT_PREFIX + (isAlias ? "regex.match" : variable);
    else continue;
    result += text.slice(from, at) + replacement;
    from = at + variable.length;
  }
  return result + text.slice(from);
}

let capabilities: string | undefined;

/** All that this opa has, and a declaration of each replacement. opa leaves a built-in that it does not know to the host. */
function readCapabilities(): string {
  const output = runOpa(["capabilities", "--current", "--v0-compatible"]);
  if (typeof output === "string") throw new Failure(`opa could not list its capabilities: ${output}`);
  const own = JSON.parse(output.toString()) as { builtins: { name: string }[] };
  const replacements = own.builtins
    .filter(({ name }) => REPLACED.includes(name))
    .map((builtin) => ({ ...builtin, name: REPLACEMENT_PREFIX + builtin.name }));
  return JSON.stringify({ ...own, builtins: [...own.builtins, ...replacements] });
}

/** The module, or else what opa had to say. */
function build(files: Record<string, string>, entries: readonly Entry[]): Uint8Array<ArrayBuffer> | string {
  capabilities ??= readCapabilities();
  const entrypoints = entries.flatMap(({ rule }) => ["-e", `postern/${rule}`]);
  const dialect = ["--v0-compatible", "--capabilities", "capabilities"];
  const args = ["build", ...dialect, "-t", "wasm", "-o", "out.tar.gz", ...entrypoints, "-b", "."];
  const output = runOpa(args, { ...files, capabilities }, "out.tar.gz");
  if (typeof output === "string") return output.replaceAll(REPLACEMENT_PREFIX, "");
  return metered(moduleIn(gunzipSync(output)));
}

function moduleIn(tar: Buffer): Uint8Array<ArrayBuffer> {
  const BLOCK = 512;
  for (let at = 0; at < tar.length;) {
    const size = Number.parseInt(tar.toString("latin1", at + 124, at + 136), 8);
    if (tar.toString("latin1", at, at + 100).includes("policy.wasm"))
      return new Uint8Array(tar.subarray(at + BLOCK, at + BLOCK + size));
    at += BLOCK + Math.ceil(size / BLOCK) * BLOCK;
  }
  throw new Failure("opa wrote no WebAssembly module");
}

/** The offset of the line's first word. */
function startOfLine(text: string, line: number): number {
  const upToLine = text.split("\n").slice(0, line).join("\n");
  return upToLine.length - upToLine.slice(upToLine.lastIndexOf("\n") + 1).trimStart().length;
}

function reportErrors(templates: readonly Template[], output: string): void {
  for (const [, index, position, line, cause = ""] of output.matchAll(/\bt(\d+)_(\d+)\.rego:(\d+): (.*)/g)) {
    const template = templates[Number(index)];
    const module = template?.rego?.modules[Number(position)];
    if (!template || !module) continue;
    const at = startOfLine(module.text, Number(line));
    const message = cause.replace(/data\.t\d+\.(main\.)?/g, (_, main?: string) => (main ? "" : "data."));
    if (cause.endsWith("undefined function external_data"))
      template.reading.report("unsupported", module.path, "external_data is not supported", at);
    else template.reading.report("invalid", module.path, message, at);
  }
}

function reportCalls(template: Template, builtins: readonly string[]): void {
  for (const { references, path } of modulesOf(template)) {
    for (const { path: steps, isCall, at } of references) {
      const name = steps.join(".");
      if (isCall && builtins.includes(name))
        template.reading.report("unsupported", path, `the built-in ${name} is not supported`, at);
    }
  }
}
