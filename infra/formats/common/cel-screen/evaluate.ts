// Evaluates one policy's expressions for every request at once.

import type { CelBody } from "../../../../shared/formats/cel/body.ts";
import { PolicyCompiler, type Scope as Evaluation } from "../../../../shared/formats/cel/environment.ts";
import { dottedName, type Call, type Expression } from "../../../../shared/languages/cel/ast.ts";
import { attempt } from "../../../../shared/languages/cel/macros.ts";
import { CelError, mapOf } from "../../../../shared/languages/cel/values.ts";
import { withOwnBudget } from "../../../../shared/values/budget.ts";
import { getOrInsert, unique } from "../../../../shared/values/collections.ts";
import { own } from "../../../../shared/values/json.ts";
import { and, not, unknown } from "../../../manifests/screens/logic/formula.ts";
import { CEL_MODULES, placeOfExpression, qualifiedName } from "../expressions.ts";
import { LOOKUP, mayAbort } from "./aborts.ts";
import { access, isPresent } from "./access.ts";
import { listOf } from "./collections.ts";
import { FUNCTIONS } from "./functions.ts";
import { MACROS, type Evaluator, type Scope } from "./macros.ts";
import { areEqual, concatenation, isIn, order } from "./operators.ts";
import {
  apply,
  applyToBoth,
  bool,
  constantOf,
  ERROR,
  known,
  obstacleAt,
  provided,
  untranslated,
  valueOf,
  withoutError,
  type Form,
  type Site,
  type Truth,
  truthOf,
  type Value,
} from "./values.ts";

/** By dotted name. A value may depend on where it is named only for its obstacle. */
export type Globals = Record<string, (site: Site) => Value>;

/** Each operator multiplies the cases of its operands. */
const MAX_CASES = 16;
/** Wherever one of these is made, the function is called. What goes into it is slow to follow, and of no use. */
const EDIT = /^(?:JSONPatch|Object\.spec.*)$/;
/** These bind a name, and are not followed. */
const OTHER_MACRO = /^#(?:sortBy|transformMap|transformMapEntry)$/;

export class PolicyEvaluator implements Evaluator {
  readonly dialect: CelBody["dialect"];
  readonly #globals: Globals;
  readonly #definitions: Map<string, Expression>;
  readonly #variables = new Map<string, Value>();

  constructor({ dialect, variables = [] }: Pick<CelBody, "dialect" | "variables">, globals: Globals) {
    this.dialect = dialect;
    this.#globals = globals;
    this.#definitions = new Map(variables.map(({ name, expression }) => [name, expression.tree]));
  }

  /** Of a whole expression of the policy. */
  valueOf(tree: Expression): Value {
    return this.evaluate(this.#scopeOf(tree), tree);
  }

  truthOf(tree: Expression): Truth {
    return truthOf(this.#scopeOf(tree), this.valueOf(tree));
  }

  #scopeOf(tree: Expression): Scope {
    const names = [...this.#definitions.keys()];
    const position = [...this.#definitions.values()].indexOf(tree);
    const visible = position === -1 ? names : names.slice(0, position);
    return { variables: [], names: new Map(), visible, place: () => placeOfExpression(tree) };
  }

  mayAbort(expression: Expression): boolean {
    return mayAbort(expression, this.#definitions);
  }

  evaluate(scope: Scope, expression: Expression): Value {
    const value = this.#evaluate(scope, expression);
    if (value.cases.length <= MAX_CASES) return value;
    return valueOf(
      { kind: "opaque", obstacle: obstacleAt(scope, "a value with too many branches") },
      value.ok,
    );
  }

  #evaluate(scope: Scope, expression: Expression): Value {
    switch (expression.kind) {
      case "literal":
        return known(expression.value);
      case "typed":
        return this.#run(expression, []);
      case "name":
        return (
          scope.names.get(expression.name) ?? this.#named(scope, expression) ?? this.#run(expression, [])
        );
      case "select":
        return (
          this.#named(scope, expression) ??
          access(
            scope,
            this.evaluate(scope, expression.operand),
            known(expression.field),
            expression.optional === true,
          )
        );
      case "has":
        return this.#has(scope, expression);
      case "index": {
        const operand = this.evaluate(scope, expression.operand);
        return access(scope, operand, this.evaluate(scope, expression.index), expression.optional === true);
      }
      case "call":
        return this.#call(
          { ...scope, place: () => placeOfExpression(expression) ?? scope.place() },
          expression,
        );
      case "list": {
        if (expression.items.some(({ optional }) => optional)) return untranslated(scope, "an optional item");
        const items = expression.items.map(({ value }) => this.evaluate(scope, value));
        return provided(and(...items.map(({ ok }) => ok)), listOf(items.map(withoutError)));
      }
      case "map":
        return this.#map(scope, expression);
    }
  }

  #named(scope: Scope, expression: Expression): Value | undefined {
    const path = dottedName(expression);
    if (!path || scope.names.has(path[0])) return undefined;
    const [root, name, ...rest] = path;
    if (root === "google") return this.#run(expression, []);
    if (root !== "variables") return own(this.#globals, path.join("."))?.(scope);
    if (rest.length > 0) return undefined;
    const definition = name === undefined ? undefined : this.#definitions.get(name);
    if (name === undefined || !definition) return untranslated(scope, "variables, without the name of one");
    return getOrInsert(this.#variables, name, () => this.valueOf(definition));
  }

  #has(scope: Scope, { operand, field }: Extract<Expression, { kind: "has" }>): Value {
    if (operand.kind !== "name" || operand.name !== "variables" || scope.names.has("variables"))
      return isPresent(scope, this.evaluate(scope, operand), field);
    if (!scope.visible.includes(field)) return known(false);
    return provided(this.evaluate(scope, { kind: "select", operand, field }).ok, known(true));
  }

  #map(scope: Scope, { entries, type = "" }: Extract<Expression, { kind: "map" }>): Value {
    if (EDIT.test(type)) {
      const field = (): Value => untranslated(scope, `a field of a ${type}`);
      return valueOf({ kind: "record", field }, unknown(scope.variables));
    }
    const keys = entries
      .map(({ key }) => constantOf(this.evaluate(scope, key)))
      .filter((key) => typeof key === "string");
    if (unique(keys).length < entries.length || entries.some(({ optional }) => optional))
      return untranslated(scope, "a map whose keys are not fixed strings");
    const values = entries.map(({ value }) => this.evaluate(scope, value));
    const constants = values.map(constantOf);
    if (!constants.includes(undefined))
      return known(mapOf(keys.map((key, index) => ({ key, value: constants[index] }))));
    const field = (name: string): Value => {
      const value = values[keys.indexOf(name)];
      return value ? withoutError(value) : ERROR;
    };
    return valueOf({ kind: "record", keys, field }, and(...values.map(({ ok }) => ok)));
  }

  #call(scope: Scope, original: Call): Value {
    // `sets.contains(a, b)` is a function with a dotted name, unless `sets` is a variable here.
    const [root] = (original.target && dottedName(original.target)) ?? [];
    const isQualified =
      root !== undefined && root !== "variables" && !scope.names.has(root) && !own(this.#globals, root);
    const call = isQualified ? { ...original, name: qualifiedName(original), target: undefined } : original;
    const name = call.target ? `#${call.name}` : call.name;
    if (LOOKUP.test(name)) return untranslated(scope, `the lookup ${name}()`);
    if (name === "time.now" || OTHER_MACRO.test(name)) return untranslated(scope, `${call.name}()`);
    const expanded = own(MACROS, name)?.(this, scope, call);
    if (expanded) return expanded;

    const operands = (call.target ? [call.target, ...call.args] : call.args).map((arg) =>
      this.evaluate(scope, arg),
    );
    const constants = operands.map(constantOf);
    if (!constants.includes(undefined)) return this.#fold(call, constants);
    const [left = ERROR, right = ERROR] = operands;
    if (name === "==" || name === "!=") {
      const isEqual = areEqual(scope, withoutError(left), withoutError(right));
      return bool(name === "==" ? isEqual : not(isEqual), and(left.ok, right.ok));
    }
    if (name === "in") return isIn(scope, left, right);
    if (name === "+") return concatenation(scope, left, right, (...forms) => this.#apply(scope, call, forms));
    if (operands.length > 2)
      return untranslated(
        scope,
        `${call.name}()`,
        ...operands.flatMap(({ cases }) => cases.map(({ form }) => form)),
      );
    if (operands.length === 1) return apply(left, (form) => this.#apply(scope, call, [form]));
    return applyToBoth(left, right, (...forms) => this.#apply(scope, call, forms));
  }

  /** A function or an operator, for one form of each of its one or two operands. */
  #apply(scope: Scope, call: Call, forms: readonly [Form, Form?]): Value {
    const [first, second] = forms;
    const given = second ? [first, second] : [first];
    const constants = given.map((form) => constantOf(valueOf(form)));
    if (!constants.includes(undefined)) return this.#fold(call, constants);
    const { name, target } = call;
    if (second && (name === "<" || name === "<=" || name === ">" || name === ">="))
      return order(scope, name, first, second);
    const translation = own(FUNCTIONS, `${target ? "#" : ""}${name}/${given.length}`);
    return (
      translation?.(scope, first, second) ??
      untranslated(scope, /^\w/.test(name) ? `${name}()` : `the operator ${name}`, ...given)
    );
  }

  /** A call on constants is left to the real evaluator, which gets them as its `params`. */
  #fold({ name, target }: Call, constants: readonly unknown[]): Value {
    const operands = constants.map((_, index): Expression => ({
      kind: "index",
      operand: { kind: "name", name: "params" },
      index: { kind: "literal", value: index },
    }));
    const call: Call = {
      kind: "call",
      name,
      target: target && operands[0],
      args: operands.slice(target ? 1 : 0),
    };
    return this.#run(call, constants);
  }

  #run(expression: Expression, params: readonly unknown[]): Value {
    const result = withOwnBudget(() =>
      attempt(new PolicyCompiler(CEL_MODULES, this.dialect).compile(expression), { params } as Evaluation),
    );
    return result instanceof CelError ? ERROR : known(result);
  }
}
