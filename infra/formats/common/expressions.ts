import type { CelBody, Program } from "../../../shared/formats/cel/body.ts";
import {
  PolicyCompiler,
  Unsupported,
  type CelModules,
  type Extension,
} from "../../../shared/formats/cel/environment.ts";
import { currentName } from "../../../shared/formats/cel/kyverno-functions.ts";
import { parseImage } from "../../../shared/kubernetes/images.ts";
import {
  descendantsOf,
  dottedName,
  SourceError,
  type Call,
  type Expression,
} from "../../../shared/languages/cel/ast.ts";
import { matches } from "../../../shared/languages/cel/library/regex.ts";
import { parseCel } from "../../../shared/languages/cel/parser.ts";
import type { CelError } from "../../../shared/languages/cel/values.ts";
import { withOwnBudget } from "../../../shared/values/budget.ts";
import type { Path } from "../../../shared/values/json.ts";
import { formatPlace } from "../../base/yaml/read.ts";
import { declareGlobals } from "./global-context.ts";
import { COMMON_MODULES, valuesOf } from "./modules.ts";
import type { Reading } from "./reading.ts";
import { Uses } from "./uses.ts";

export const CEL_MODULES: CelModules = valuesOf(COMMON_MODULES);
const MAX_QUOTED_LENGTH = 500;
const MODULES_BY_FUNCTION: [RegExp, string][] = [
  [/^(?:matches|find|findAll|regex\.\w+)$/, "regex"],
  [/^(?:md5|sha1|sha256)$/, "hashes"],
  [/^yaml\.parse$/, "parseYaml"],
  [/^x509\.decode$/, "decodeX509"],
  [/^(?:image\.getMetadata|getImageData)$/, "imageMetadata"],
];

const places = new WeakMap<Expression, () => string>();

/** `FILE:LINE`, of a call or a whole expression that `Expressions` has read. */
export function placeOfExpression(expression: Expression): string | undefined {
  return places.get(expression)?.();
}

/** Parses and checks one policy's expressions, in order. */
export class Expressions {
  readonly uses: Uses;
  readonly #compiler: PolicyCompiler;
  readonly #constants = new Map<string, Expression>();

  constructor(dialect: CelBody["dialect"], uses: Uses = new Uses(), extension?: Extension) {
    this.uses = uses;
    this.#compiler = new PolicyCompiler(CEL_MODULES, dialect, extension);
    if (dialect === "kyverno") uses.modules.add("kyvernoFunctions");
  }

  read(reading: Reading, path: Path, text: string): Program {
    const trimmed = text.trim();
    const source = trimmed.length > MAX_QUOTED_LENGTH ? `${trimmed.slice(0, MAX_QUOTED_LENGTH)}…` : trimmed;
    try {
      const tree = parseCel(text);
      this.#compiler.compile(tree);
      this.#scan(reading, path, tree);
      for (const node of descendantsOf(tree)) {
        const at = "at" in node ? node.at : undefined;
        if (node === tree || node.kind === "call")
          places.set(node, () => formatPlace(reading.manifest.placeOf(path, at)));
        // Offsets would only add to the bundle.
        if ("at" in node) delete node.at;
      }
      return { source, tree };
    } catch (error) {
      if (!(error instanceof SourceError)) throw error;
      reading.report(error instanceof Unsupported ? "unsupported" : "invalid", path, error.message, error.at);
      return { source, tree: { kind: "literal", value: null } };
    }
  }

  variables(
    reading: Reading,
    path: Path,
    given: readonly { name: string; expression: string }[] = [],
  ): NonNullable<CelBody["variables"]> {
    return given.map(({ name, expression: text }, index) => {
      if (this.#constants.has(name))
        reading.report("invalid", [...path, index, "name"], `the variable "${name}" is defined twice`);
      const expression = this.read(reading, [...path, index, "expression"], text);
      this.declare(name, expression.tree);
      return { name, expression };
    });
  }

  declare(name: string, tree: Expression): void {
    this.#compiler.define(name, () => null);
    if (!this.#constants.has(name)) this.#constants.set(name, tree);
  }

  #scan(reading: Reading, path: Path, tree: Expression): void {
    let namespaceReads = 0;
    for (const node of descendantsOf(tree)) {
      const name = dottedName(node)?.join(".");
      namespaceReads += Number(name === "namespaceObject") - Number(name === "namespaceObject.metadata.name");
      if (node.kind === "call") this.#scanCall(reading, path, node);
    }
    if (namespaceReads > 0) this.uses.kinds.push({ kind: "Namespace" });
  }

  #scanCall(reading: Reading, path: Path, call: Call): void {
    const name = qualifiedName(call);
    for (const [pattern, module] of MODULES_BY_FUNCTION)
      if (pattern.test(name) || pattern.test(call.name)) this.uses.modules.add(module);
    const args = call.args.map((arg) => this.#resolved(arg));
    const [first] = args;
    if (call.name === "matches") requireValidPattern(call, args.at(-1));
    if (first && (name === "http.get" || name === "http.post"))
      this.uses.addUrl(reading, path, this.#startOf(first), first.kind === "literal");
    if (name === "image.getMetadata")
      this.uses.addRegistry(reading, path, parseImage(textOf(first))?.registry);
    if (name === "globalContext.get" && first) {
      // The function has no policy files, so the entries travel as a last argument.
      const entries = declareGlobals(reading, this.uses, path, textOf(first));
      if (call.args.length === 1) call.args.push({ kind: "literal", value: "" });
      call.args[2] = { kind: "literal", value: JSON.stringify(entries) };
    }
    if (name !== "resource.get" && name !== "resource.list") return;

    const isGvr = first?.kind === "call" && qualifiedName(first) === "resource.toGVR";
    const named = isGvr ? first.args.map((arg) => this.#resolved(arg)) : args;
    const [apiVersion, resource] = named.map(textOf);
    if (apiVersion !== undefined && resource !== undefined) {
      const isClusterWide = name === "resource.get" && textOf(call.args.at(-2)) === "";
      this.uses.kinds.push({
        kind: isGvr
          ? reading.describedKind(path, apiVersion, resource)
          : reading.library.kinds.byResource(apiVersion, resource, !isClusterWide),
      });
    } else if (!reading.needs.kinds?.length) {
      throw new Unsupported(
        `the kind that ${name} reads is not spelled out; list it in the config, as { path, needs: { kinds } }`,
        call.at,
      );
    }
  }

  /** Looks through the policy's variables. */
  #resolved(expression: Expression): Expression {
    const [root, name = "", ...rest] = dottedName(expression) ?? [];
    const known = root === "variables" && rest.length === 0 ? this.#constants.get(name) : undefined;
    return known && known !== expression ? this.#resolved(known) : expression;
  }

  /** As much of a string as is known at build time. */
  #startOf(expression: Expression): string {
    const known = this.#resolved(expression);
    if (known.kind !== "call") return textOf(known) ?? "";
    if (known.name === "format" && known.target) return this.#startOf(known.target).replace(/%.*/s, "");
    const [left, right] = known.args;
    if (known.name !== "+" || !left || !right) return "";
    const isWhole = [...descendantsOf(this.#resolved(left))].every(({ kind }) => kind === "literal");
    return this.#startOf(left) + (isWhole ? this.#startOf(right) : "");
  }
}

export function qualifiedName({ name, target }: Call): string {
  return currentName([...((target && dottedName(target)) ?? []), name].join("."));
}

function textOf(expression: Expression | undefined): string | undefined {
  return expression?.kind === "literal" && typeof expression.value === "string"
    ? expression.value
    : undefined;
}

function requireValidPattern({ at }: Call, pattern: Expression | undefined): void {
  try {
    withOwnBudget(() => matches("", textOf(pattern) ?? ""));
  } catch (error) {
    throw new SourceError((error as CelError).message, at);
  }
}
