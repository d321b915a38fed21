import type { Condition } from "../../shared/admission/handler.ts";
import type { AdmissionRequest } from "../../shared/kubernetes/review.ts";
import { SourceError } from "../../shared/languages/cel/ast.ts";
import { compileCel } from "../../shared/languages/cel/compile.ts";
import { Functions } from "../../shared/languages/cel/library.ts";
import { BASE_LIBRARIES } from "../../shared/languages/cel/library/index.ts";
import { library as regex } from "../../shared/languages/cel/library/regex.ts";
import { attempt, type Evaluate } from "../../shared/languages/cel/macros.ts";
import { parseCel } from "../../shared/languages/cel/parser.ts";
import { CelError, fail } from "../../shared/languages/cel/values.ts";
import { withOwnBudget } from "../../shared/values/budget.ts";
import { getOrInsert } from "../../shared/values/collections.ts";
import { own } from "../../shared/values/json.ts";
import { memo } from "../base/memos.ts";

const NEEDS_AUTHORIZER = "only an API server can evaluate authorizer";
const NOT_COMPILED = "it does not compile";
const functions = new Functions([...BASE_LIBRARIES, regex]);

const VARIABLES: Record<string, Evaluate<AdmissionRequest>> = {
  object: ({ object }) => object ?? null,
  oldObject: ({ oldObject }) => oldObject ?? null,
  request: (request) => request,
  namespaceObject: () => null,
  authorizer: () => fail(NEEDS_AUTHORIZER),
};

const compiled = memo<string, Evaluate<AdmissionRequest>>();

/** Throws a `SourceError` for an expression that the API server would not accept. */
function compileCondition(expression: string): Evaluate<AdmissionRequest> {
  return getOrInsert(compiled, expression, () =>
    compileCel(parseCel(expression), {
      functions,
      variable: (name) => own(VARIABLES, name),
      // Its methods are never reached, but what they are called on is.
      macro: (name) =>
        AUTHORIZER_METHOD.test(name) ? ({ target }, compiler) => compiler.compile(target!) : undefined,
    }),
  );
}

const AUTHORIZER_METHOD =
  /^#(?:path|group|serviceAccount|resource|subresource|namespace|name|fieldSelector|labelSelector|check|allowed|reason|errored|error)$/;

export type ConditionsResult =
  | { result: "hold" }
  | { result: "false"; condition: Condition }
  /** `unknown` depends on what a user may do, or on CEL that only an API server knows. */
  | { result: "error" | "unknown"; condition: Condition; cause: string };

/** As in the API server, a false condition wins over another's error. */
export function evaluateConditions(
  conditions: readonly Condition[] = [],
  request: AdmissionRequest,
): ConditionsResult {
  let outcome: ConditionsResult = { result: "hold" };
  for (const condition of conditions) {
    const value = valueOf(condition, request);
    if (value === false) return { result: "false", condition };
    if (value === true || outcome.result === "unknown") continue;
    const cause = value instanceof CelError ? value.message : "it is not a bool";
    const isUnknown = cause === NEEDS_AUTHORIZER || cause.startsWith(NOT_COMPILED);
    outcome = { result: isUnknown ? "unknown" : "error", condition, cause };
  }
  return outcome;
}

function valueOf({ expression }: Condition, request: AdmissionRequest): unknown {
  try {
    return withOwnBudget(() => attempt(compileCondition(expression), request));
  } catch (error) {
    return new CelError(
      error instanceof SourceError ? `${NOT_COMPILED}: ${error.message}` : (error as Error).message,
    );
  }
}
