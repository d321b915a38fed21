import type { Call } from "../../admission/context.ts";
import type { AdmissionRequest, ReviewedObject } from "../../kubernetes/review.ts";
import { SourceError, type Expression } from "../../languages/cel/ast.ts";
import { compileCel, type Environment } from "../../languages/cel/compile.ts";
import { Functions, type Library } from "../../languages/cel/library.ts";
import { BASE_LIBRARIES } from "../../languages/cel/library/index.ts";
import { attempt, type Evaluate } from "../../languages/cel/macros.ts";
import { CelError, fail } from "../../languages/cel/values.ts";
import { own } from "../../values/json.ts";
import type { Modules } from "../common/modules.ts";
import { enclosingNamespace, lookUpNamespace } from "../common/namespaces.ts";
import type { Wait } from "../common/waiting.ts";
import type * as imageMetadata from "../images/metadata.ts";
import type { CelBody } from "./body.ts";

/** One evaluation of a policy. */
export interface Scope {
  call: Call;
  wait: Wait;
  request: AdmissionRequest;
  object: ReviewedObject | null;
  params: unknown;
  confinedTo?: string;
  /** The value or the error of each of the policy's variables that has been read. */
  values: unknown[];
  exceptions?: { allowedImages: string[]; allowedValues: string[] };
}

/** Where Kubernetes parts from the specification, which gives only the milliseconds of the last second. */
const kubernetes: Library = { "duration#getMilliseconds()": (nanos: bigint) => Number(nanos / 1_000_000n) };

const GLOBALS: Record<string, Evaluate<Scope>> = {
  object: (scope) => scope.object,
  oldObject: (scope) => scope.request.oldObject ?? null,
  request: (scope) => scope.request,
  params: (scope) => scope.params,
  // Known without a lookup.
  "namespaceObject.metadata.name": ({ call }) => enclosingNamespace(call) ?? fail("no such key: metadata"),
  namespaceObject({ call, wait }) {
    const name = enclosingNamespace(call);
    return name === undefined ? null : lookUpNamespace(call, wait, name);
  },
};

/** A name that is valid upstream, and that Postern cannot give a meaning. */
export class Unsupported extends SourceError {}

/** Names that only some policies have. */
export type Extension = Pick<Environment<Scope>, "macro"> & { globals: Record<string, Evaluate<Scope>> };

export type Dialect = Extension & { library: Library };

export interface CelModules extends Modules {
  kyvernoFunctions?: (modules: CelModules) => Dialect;
  imageMetadata?: typeof imageMetadata;
}

interface Vocabulary {
  functions: Functions;
  dialect?: Dialect;
}

const vocabularies = new WeakMap<CelModules, Partial<Record<CelBody["dialect"], Vocabulary>>>();

function vocabularyOf(modules: CelModules, name: CelBody["dialect"]): Vocabulary {
  const known = vocabularies.get(modules) ?? {};
  if (known[name]) return known[name];
  const dialect = name === "kyverno" ? modules.kyvernoFunctions?.(modules) : undefined;
  const libraries = [...BASE_LIBRARIES, kubernetes, modules.regex?.library ?? {}, dialect?.library ?? {}];
  const vocabulary = { functions: new Functions(libraries), dialect };
  vocabularies.set(modules, { ...known, [name]: vocabulary });
  return vocabulary;
}

/** Compiles one policy's expressions. A variable is visible to what is compiled after it. */
export class PolicyCompiler {
  readonly #environment: Environment<Scope>;
  readonly #variables = new Map<string, Evaluate<Scope>>();

  constructor(modules: CelModules, name: CelBody["dialect"], extension?: Extension) {
    const { functions, dialect } = vocabularyOf(modules, name);
    this.#environment = {
      functions,
      macro: extension
        ? (written) => extension.macro?.(written) ?? dialect?.macro?.(written)
        : dialect?.macro,
      initializers: /^(?:JSONPatch|Object(?:\.\w+)*)$/,
      variable: (path) =>
        own(GLOBALS, path) ??
        own(dialect?.globals, path) ??
        own(extension?.globals, path) ??
        this.#variable(path),
    };
  }

  compile(expression: Expression): Evaluate<Scope> {
    return compileCel(expression, this.#environment);
  }

  /** A variable is evaluated when it is first read, and once. */
  define(name: string, evaluate: Evaluate<Scope>): void {
    const index = this.#variables.size;
    this.#variables.set(name, (scope) => {
      const value =
        scope.values[index] === undefined
          ? (scope.values[index] = attempt(evaluate, scope))
          : scope.values[index];
      return value instanceof CelError ? fail(value.message) : value;
    });
  }

  #variable(path: string): Evaluate<Scope> | undefined {
    const [root, name, ...rest] = path.split(".");
    if (root === "authorizer")
      throw new Unsupported(
        "authorizer is not supported: the function cannot ask the API server what a user may do",
      );
    if (root !== "variables" || rest.length > 0) return undefined;
    if (name !== undefined) {
      if (this.#variables.has(name)) return this.#variables.get(name);
      throw new SourceError(`no variable "${name}" is defined before this`);
    }
    const visible = [...this.#variables];
    return (scope) =>
      Object.defineProperties(
        {},
        Object.fromEntries(visible.map(([key, read]) => [key, { enumerable: true, get: () => read(scope) }])),
      );
  }
}
