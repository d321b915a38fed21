// Tries a screen against its handler, in case the interpreter has a fault. A request is changed at random, at the
// places that the screen reads, and the handler is run whenever the screen would keep the request from it.

import { types } from "node:util";
import type { Cluster } from "../../../../shared/admission/config.ts";
import type { Context } from "../../../../shared/admission/context.ts";
import type { Handler } from "../../../../shared/admission/handler.ts";
import type { PodTemplate } from "../../../../shared/kubernetes/objects.ts";
import { podFromTemplate } from "../../../../shared/kubernetes/pods.ts";
import { subjectOf, type AdmissionRequest } from "../../../../shared/kubernetes/review.ts";
import { deepFreeze } from "../../../../shared/values/freeze.ts";
import { cloneJson, jsonEqual, setOwn, valueAt } from "../../../../shared/values/json.ts";
import type { JsonRecord, Path } from "../../../../shared/values/json.ts";
import { hiddenStateOf } from "../../../base/closures.ts";
import { note } from "../../../base/terminal.ts";
import { Evaluation, OUTERMOST, type Scope } from "../logic/evaluate.ts";
import { termsOf, unknown, type Atom, type Formula } from "../logic/formula.ts";
import { OPERATION, type Input } from "../logic/input.ts";
import { isVariable, kindOf, REQUEST, type Term } from "../logic/terms.ts";

const MAX_RUNS = 24;
const MAX_CHANGES = 120;
const SAMPLES = [null, true, false, 0, 1, 1000, "", "a", "ghcr.io/acme/web:1", "nginx", [], {}];
const QUANTITIES = ["0", "1", "100m", "64Mi", "1Ti"];

const failed = new WeakSet<Handler>();

/** The formula itself, or one that sends everything if the handler had something to say that it would hide. */
export function tried(formula: Formula, handler: Handler, input: Input, cluster: Cluster): Formula {
  const hidden = failed.has(handler) ? undefined : findHidden(formula, handler, input, cluster);
  if (hidden) {
    failed.add(handler);
    note(
      `note: handler "${handler.name}" is not screened, because its screen would have hidden its answer to ` +
        `${JSON.stringify(hidden)}. That is a bug in Postern: please report it`,
    );
  }
  if (!failed.has(handler)) return formula;
  return unknown([], { construct: "a screen that failed its trial", place: () => undefined });
}

function findHidden(formula: Formula, handler: Handler, input: Input, cluster: Cluster): object | undefined {
  const draft = new Draft(input);
  let runs = 0;
  let lastKept: AdmissionRequest | undefined;
  for (let changes = 0; changes < MAX_CHANGES && runs < MAX_RUNS; changes++) {
    if (!draft.holds(formula)) {
      lastKept = cloneJson(draft.request);
      runs++;
      if (hasAnswer(handler, asSeen(draft, input), cluster)) return lastKept;
      draft.change(formula, undefined);
    } else if (lastKept && changes % 2 === 0) {
      draft.request = cloneJson(lastKept);
      draft.change(formula, undefined);
    } else draft.change(formula, true);
  }
  return undefined;
}

/** As the engine shows it to the handler. */
function asSeen(draft: Draft, { template }: Input): AdmissionRequest {
  const request = cloneJson(draft.request);
  if (!template) return deepFreeze(request);
  const { uid, namespace, userInfo, dryRun } = request;
  const object = podFromTemplate(
    cloneJson(draft.valueOf(template, OUTERMOST)) as PodTemplate,
    "a",
    namespace,
  );
  return deepFreeze({ ...podCreation(), uid, namespace, userInfo, dryRun, object });
}

function podCreation(): AdmissionRequest {
  return {
    uid: "a",
    kind: { group: "", version: "v1", kind: "Pod" },
    resource: { group: "", version: "v1", resource: "pods" },
    operation: "CREATE",
    userInfo: {},
  };
}

/** A lookup or a note for the audit log throws, and so counts as an answer. */
function hasAnswer(handler: Handler, request: AdmissionRequest, cluster: Cluster): boolean {
  const { operation, namespace = "", dryRun = false, userInfo: user, oldObject } = request;
  const context = { operation, namespace, dryRun, user, oldObject: oldObject ?? undefined, cluster, request };
  const subject = subjectOf(request);
  try {
    let result: unknown =
      handler.type === "validator"
        ? handler.validate(subject, context as unknown as Context)
        : handler.rewrite(subject, context as unknown as Context);
    if (types.isPromise(result)) {
      // A build does not wait, so only a promise that has already settled is judged.
      result.catch(() => undefined);
      const promise = hiddenStateOf(result);
      if (promise.get("[[PromiseState]]") === "pending") return false;
      result = promise.get("[[PromiseResult]]");
    }
    return !jsonEqual(result, handler.type === "validator" ? [] : subject);
  } catch {
    return true;
  }
}

/** A request under construction, which keeps to the types of its terms. */
class Draft extends Evaluation {
  readonly #operations: string[];
  #seed = 1;

  constructor({ object }: Input) {
    super(
      object
        ? { ...podCreation(), object: { metadata: {} }, oldObject: null }
        : { ...podCreation(), operation: "DELETE", object: null, oldObject: { metadata: {} } },
    );
    this.#operations = object ? ["CREATE", "UPDATE"] : ["DELETE"];
  }

  #pick<T>(choices: readonly T[]): T | undefined {
    this.#seed = (this.#seed * 48_271) % 2_147_483_647;
    return choices[this.#seed % choices.length];
  }

  #pathOf(term: Term, scope: Scope): Path | undefined {
    const holder = isVariable(term) ? term.collection : term.parent;
    if (!holder) return term === REQUEST ? [] : [term.name ?? ""];
    const step = isVariable(term) ? scope.get(term) : term.step;
    const key = typeof step === "object" ? this.valueOf(step, scope) : step;
    const path = this.#pathOf(holder, scope);
    const isKey = typeof key === "string" || (typeof key === "number" && key === step);
    return path && isKey ? [...path, key] : undefined;
  }

  /** Changes what one atom reads. With `now`, it is one that helps to give the formula that value. */
  change(formula: Formula, now: boolean | undefined, scope: Scope = OUTERMOST): void {
    const isCause = (part: Formula, inner: Scope): boolean =>
      now === undefined || this.holds(part, inner, now) === now;
    if (formula.op === "not") return this.change(formula.atom, now === undefined ? now : !now, scope);
    if ("items" in formula) {
      const item = this.#pick(formula.items.filter((one) => one.op !== "unknown" && isCause(one, scope)));
      return item && this.change(item, now, scope);
    }
    if (formula.op !== "some") return this.#changeTerm(formula, scope);
    const { variable, body } = formula;
    const inner = this.#pick(this.scopesIn(variable, scope).filter((one) => isCause(body, one)));
    if (inner && this.#pick([true, true, true, false])) return this.change(body, now, inner);
    const item = this.#pick(valuesFor(variable, []));
    if (variable.over === "map") this.#set(variable.collection, scope, now ? {} : { a: "1" });
    else this.#set(variable.collection, scope, now ? [] : [item]);
  }

  #changeTerm(atom: Atom, scope: Scope): void {
    const { expression = "", terms = termsOf(atom) } =
      atom.op === "test" ? this.write(atom, scope, true) : {};
    const term = this.#pick(terms);
    if (!term) return;
    const constants = atom.op === "oneOf" ? atom.values : constantsIn(expression);
    const values = term === OPERATION ? this.#operations : valuesFor(term, constants);
    const isRequired = term.isCertain || typeof term.step === "number";
    this.#set(term, scope, this.#pick(isRequired ? values : [...values, undefined]));
  }

  /** Makes its parents too. What the request needs, and the key that a variable is at, stay as they are. */
  #set(term: Term, scope: Scope, value: unknown): void {
    const path = this.#pathOf(term, scope) ?? [];
    const key = path.at(-1);
    const holder = isVariable(term) ? term.collection : term.parent;
    if (key === undefined || (isVariable(term) && term.over === "map")) return;
    if (value !== undefined && !term.kinds.includes(kindOf(value))) return;
    if (term.type.startsWith("postern.") && holder) return;
    const wanted = typeof key === "number" ? "list" : "map";
    if (holder && value !== undefined && kindOf(this.valueOf(holder, scope) ?? null) !== wanted)
      this.#set(holder, scope, wanted === "list" ? [] : {});
    const parent = valueAt(this.request, path.slice(0, -1));
    if (kindOf(parent ?? null) !== wanted) return;
    if (Array.isArray(parent)) parent[Math.min(Number(key), parent.length)] = cloneJson(value);
    else if (value !== undefined) setOwn<unknown>(parent as JsonRecord, String(key), cloneJson(value));
    else if (holder) delete (parent as JsonRecord)[key];
  }
}

/** Those that a test's CEL names, and their neighbours. */
function constantsIn(expression: string): unknown[] {
  return [...expression.matchAll(/'([^'\\]*)'|"([^"\\]*)"|[<=>] (-?\d+)/g)].flatMap(
    ([, single, double, digits]): unknown[] => {
      const text = single ?? double ?? "";
      return digits ? [-1, 0, 1].map((step) => Number(digits) + step) : [text, `${text}a`];
    },
  );
}

function valuesFor(term: Term, constants: readonly unknown[]): unknown[] {
  if (term.type === "quantity")
    return [...QUANTITIES, ...constants.filter((one) => /^\d+[mkMG]?$/.test(String(one)))];
  return [...constants, ...SAMPLES].filter((value) => term.kinds.includes(kindOf(value)));
}
