// A policy's compiled conditions, validations and mutations.

import type { FailurePolicy, Violation } from "../../admission/handler.ts";
import { findAtomics, mergeApplied } from "../../kubernetes/merge.ts";
import type { ReviewedObject } from "../../kubernetes/review.ts";
import { shapeOf } from "../../kubernetes/shapes.ts";
import { attempt, type Evaluate } from "../../languages/cel/macros.ts";
import { CelError, toJson } from "../../languages/cel/values.ts";
import { HandlerError } from "../../values/errors.ts";
import { applyPatch, FailedTest, type Instruction } from "../../values/json-patch.ts";
import { isRecord, own } from "../../values/json.ts";
import { isPodRequest } from "../common/autogen.ts";
import { EXCEPTED } from "../common/policy.ts";
import type { CelBody, Exception, Program } from "./body.ts";
import { PolicyCompiler, type CelModules, type Extension, type Scope } from "./environment.ts";

interface Compiled {
  source: string;
  evaluate: Evaluate<Scope>;
}

function errorOf({ source }: Compiled, result: unknown, expected: string): HandlerError {
  const cause = result instanceof CelError ? result.message : `it must give ${expected}`;
  return Object.assign(new HandlerError("an expression resulted in an error"), {
    message: `expression '${source}' resulted in error: ${cause}`,
  });
}

/** Any false condition settles it, even after another's error. */
function allHold(conditions: readonly Compiled[], scope: Scope): boolean {
  let error: HandlerError | undefined;
  for (const condition of conditions) {
    const result = attempt(condition.evaluate, scope);
    if (result === false) return false;
    if (result !== true) error ??= errorOf(condition, result, "a bool");
  }
  if (error) throw error;
  return true;
}

const MAX_MESSAGE_LENGTH = 5120;

export class CelRules {
  protected readonly compiler: PolicyCompiler;
  readonly #body: CelBody;
  readonly #conditions: Compiled[];
  readonly #exceptions: (Exception & { compiled: Compiled[] })[];
  readonly #validations: { check: Compiled; explain: (scope: Scope) => string }[];
  readonly #annotations: (Compiled & { key: string })[];
  readonly #mutations: (Compiled & { type: string })[];

  constructor(body: CelBody, modules: CelModules, extension?: Extension) {
    const { variables = [], conditions = [], exceptions = [] } = body;
    const { validations = [], annotations = [], mutations = [] } = body;
    const compiler = new PolicyCompiler(modules, body.dialect, extension);
    this.compiler = compiler;
    const compile = ({ source, tree }: Program): Compiled => ({ source, evaluate: compiler.compile(tree) });
    this.#body = body;
    this.#exceptions = exceptions.map((one) => ({ ...one, compiled: one.conditions.map(compile) }));
    for (const { name, expression } of variables) compiler.define(name, compiler.compile(expression.tree));
    this.#conditions = conditions.map(compile);
    this.#annotations = annotations.map(({ key, expression }) => ({ ...compile(expression), key }));
    this.#mutations = mutations.map(({ type, expression }) => ({ ...compile(expression), type }));
    this.#validations = validations.map(({ expression, message, messageExpression }) => {
      const dynamic = messageExpression && compiler.compile(messageExpression.tree);
      const explain = (scope: Scope): string => {
        const result = dynamic && attempt(dynamic, scope);
        const text = typeof result === "string" ? result.trim() : "";
        const isUsable =
          body.dialect === "kyverno" || (text.length <= MAX_MESSAGE_LENGTH && !text.includes("\n"));
        return (isUsable && text) || message?.trim() || `failed expression: ${expression.source}`;
      };
      return { check: compile(expression), explain };
    });
  }

  /** Why the policy passes over this evaluation, if it does. */
  whySkipped(scope: Scope): string | undefined {
    for (const { compiled, images, allowedValues, expiresAt = Infinity } of this.#exceptions) {
      if (Date.now() >= expiresAt || !this.#covers(compiled, scope)) continue;
      if (images.length + allowedValues.length === 0) return EXCEPTED;
      scope.exceptions ??= { allowedImages: [], allowedValues: [] };
      scope.exceptions.allowedImages.push(...images);
      scope.exceptions.allowedValues.push(...allowedValues);
    }
    return allHold(this.#conditions, scope) ? undefined : "a matchCondition is false";
  }

  /** Whether every condition is true, and none is an error. */
  protected meetsConditions(scope: Scope): boolean {
    return this.#conditions.every(({ evaluate }) => attempt(evaluate, scope) === true);
  }

  /** An exception sees a workload as it is. One that cannot be evaluated does not apply, and the policy still does. */
  #covers(conditions: readonly Compiled[], scope: Scope): boolean {
    const { request } = scope.call;
    const { object = null } = request;
    const seen = this.#body.autogen && !isPodRequest(request) ? { ...scope, request, object } : scope;
    return conditions.every(({ evaluate }) => attempt(evaluate, seen) === true);
  }

  /** One validation's error must not hide another's refusal, even under `Ignore`. */
  validate(scope: Scope, failurePolicy: FailurePolicy | undefined): Violation[] {
    const violations: Violation[] = [];
    const errors: HandlerError[] = [];
    for (const { check, explain } of this.#validations) {
      const result = attempt(check.evaluate, scope);
      if (result === true) continue;
      if (result === false) {
        violations.push({ message: explain(scope) });
        continue;
      }
      const error = errorOf(check, result, "a bool");
      errors.push(error);
      // Kyverno stops at the first failure, so its later validations may count on the earlier ones.
      if (this.#body.dialect === "kyverno") break;
      if (failurePolicy !== "Ignore") violations.push({ message: error.message });
    }
    for (const annotation of this.#annotations) {
      const value = attempt(annotation.evaluate, scope);
      if (typeof value === "string") scope.call.annotate(annotation.key, value.trim());
      else if (value !== null) errors.push(errorOf(annotation, value, "a string or null"));
    }
    const hasRefusal = violations.some(({ message }) => !errors.some((error) => error.message === message));
    if (errors[0] && !hasRefusal) throw errors[0];
    return violations;
  }

  /** Each mutation sees the one before. */
  mutate(scope: Scope): ReviewedObject {
    for (const mutation of this.#mutations) {
      const result = attempt((current: Scope) => toJson(mutation.evaluate(current)), scope);
      if (mutation.type === "JSONPatch") {
        if (!isPatchList(result)) throw errorOf(mutation, result, "a list of JSONPatch");
        scope.object = patched(scope.object!, result);
      } else {
        if (result instanceof CelError || !isRecord(result)) throw errorOf(mutation, result, "an Object");
        scope.object = this.#applied(scope, result);
      }
      if (this.#body.dialect === "kubernetes") scope.values = [];
    }
    return scope.object!;
  }

  #applied({ object, call }: Scope, configuration: unknown): ReviewedObject {
    const { apiVersion, kind } = this.#body.autogen
      ? { apiVersion: "v1", kind: "Pod" }
      : (call.request.object ?? {});
    const shape =
      own(this.#body.shapes, `${String(apiVersion)} ${String(kind)}`) ?? shapeOf(apiVersion, kind);
    const atomics = this.#body.dialect === "kubernetes" ? findAtomics(configuration, shape) : [];
    if (atomics.length > 0)
      throw new HandlerError(
        "an ApplyConfiguration may not mutate atomic arrays, maps or structs",
        atomics.join(", "),
      );
    return mergeApplied(object, configuration, shape) as ReviewedObject;
  }
}

function isPatchList(value: unknown): value is Instruction[] {
  return (
    Array.isArray(value) &&
    value.every(
      (item) => isRecord(item) && typeof item.op === "string" && typeof (item.path ?? "") === "string",
    )
  );
}

/** A failed `test` is how a patch says that it does not apply. */
function patched(object: ReviewedObject, patch: Instruction[]): ReviewedObject {
  try {
    return applyPatch(
      object,
      patch.map((instruction) => ({ ...instruction, path: instruction.path ?? "" })),
    );
  } catch (error) {
    if (error instanceof FailedTest) return object;
    throw new HandlerError("a JSON Patch does not apply", (error as Error).message);
  }
}
