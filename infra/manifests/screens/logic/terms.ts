// A term is a place in a request, such as `object.spec.containers`, with what Kubernetes' types say about it.

import { OTHER_TYPES } from "../../../../shared/kubernetes/generated/api-schema.ts";
import { POD_SCHEMA } from "../../../../shared/kubernetes/generated/pod-schema.ts";
import { typeOf } from "../../../../shared/kubernetes/schema.ts";
import { getOrInsert, unique } from "../../../../shared/values/collections.ts";

export const JSON_KINDS = ["string", "number", "boolean", "list", "map", "null"] as const;
export type JsonKind = (typeof JSON_KINDS)[number];

/** Equal terms are the same object. Any term may be absent, unless it `isCertain`. */
export interface Term {
  id: number;
  /** In the notation of `shared/kubernetes/schema.ts`. */
  type: string;
  /** What it can be, if it is there. */
  kinds: readonly JsonKind[];
  /** It is there whenever its parent is. */
  isCertain: boolean;
  /** The variables of quantifiers that it depends on. */
  variables: readonly Variable[];
  /** Of a root, in CEL. */
  name?: string;
  parent?: Term;
  /** A field, an index, or a term that gives a key. */
  step?: string | number | Term;
}

/** Stands for each item of a list, or for each key of a map. */
export interface Variable extends Term {
  collection: Term;
  over: "list" | "map";
  /** Tells it from the others over the same collection. */
  serial: number;
}

/** A custom resource, or an object of any kind: the API server vouches only for its metadata. */
export const ANY_OBJECT = "postern.Object";

/** Unlike the API's own types, these always have their required fields. */
const REQUEST_TYPES: Record<string, string> = {
  "postern.Request":
    "kind!:postern.Kind resource!:postern.Resource subResource:string requestKind:postern.Kind " +
    "requestResource:postern.Resource requestSubResource:string name:string namespace:string operation!:string " +
    "userInfo!:postern.User dryRun:boolean",
  "postern.Kind": "group!:string version!:string kind!:string",
  "postern.Resource": "group!:string version!:string resource!:string",
  "postern.User": "username:string uid:string groups:[string extra:{any",
};

const TYPES: Record<string, string> = {
  ...POD_SCHEMA,
  ...OTHER_TYPES,
  ...REQUEST_TYPES,
  [ANY_OBJECT]: "apiVersion:string kind:string metadata:ObjectMeta",
};

const SCALAR_KINDS: Record<string, readonly JsonKind[]> = {
  any: JSON_KINDS,
  string: ["string"],
  quantity: ["string"],
  time: ["string", "null"],
  boolean: ["boolean"],
  int32: ["number"],
  int64: ["number"],
  intOrString: ["string", "number"],
};

function kindsOf(type: string): readonly JsonKind[] {
  if (type.startsWith("=")) return ["string"];
  if (type.startsWith("[")) return ["list"];
  return SCALAR_KINDS[type] ?? ["map"];
}

/** Optional fields of a Pod that Go writes even when they are nil. */
const NEVER_OMITTED = new Set(["apiGroup", "service", "sources"]);

/** Go writes a nil list or pointer as null, unless it omits the field. Outside a Pod, that is taken for any field. */
function mayBeNull(owner: string, name: string, type: string): boolean {
  if (owner in REQUEST_TYPES || name === "metadata") return false;
  if (!(owner in POD_SCHEMA)) return true;
  const isRequired = typeOf(owner, TYPES).required?.includes(name) === true;
  return NEVER_OMITTED.has(name) || (isRequired && !(type in SCALAR_KINDS));
}

const terms = new Map<string, Term>();

function intern<T extends Term>(key: string, create: (id: number) => T): T {
  return getOrInsert(terms, key, () => create(terms.size)) as T;
}

export function root(name: string, type: string, isCertain: boolean): Term {
  const key = `${name} ${type} ${isCertain}`;
  return intern(key, (id) => ({ id, name, type, kinds: kindsOf(type), isCertain, variables: [] }));
}

/** With `dyn`, a field that an older API server lacks is absent, and not a mistake in the expression. */
export const REQUEST: Term = root("dyn(request)", "postern.Request", true);

function child(
  parent: Term,
  step: string | number | Term,
  type: string,
  isNullable: boolean,
  isCertain = false,
): Term {
  // No key has half of a surrogate pair, and CEL cannot write one.
  const isPossible = parent.kinds.length > 0 && (typeof step !== "string" || step.isWellFormed());
  const kinds = isPossible
    ? unique<JsonKind>([...kindsOf(type), ...(isNullable ? (["null"] as const) : [])])
    : [];
  const variables =
    typeof step === "object" ? unique([...parent.variables, ...step.variables]) : parent.variables;
  return { id: terms.size, parent, step, type, kinds, isCertain, variables };
}

/** The type of each value of a map, or each item of a list. */
function elementType({ type }: Term, bracket: "{" | "["): string {
  return type.startsWith(bracket) ? type.slice(1) : "any";
}

/** It is absent unless `parent` is a map that has the key. */
export function field(parent: Term, name: string): Term {
  return intern(`${parent.id}.${name}`, () => {
    const owner = parent.type;
    if (!(owner in TYPES))
      return child(parent, name, elementType(parent, "{"), parent.kinds.includes("null"));
    const { fields, required } = typeOf(owner, TYPES);
    const type = fields?.get(name) ?? "any";
    const isCertain = owner in REQUEST_TYPES && required?.includes(name) === true;
    return child(parent, name, type, mayBeNull(owner, name, type), isCertain);
  });
}

export function item(list: Term, index: number): Term {
  return intern(`${list.id}[${index}]`, () => child(list, index, elementType(list, "["), false));
}

/** The value of a map at a key that comes from the request too. It is absent unless that key is a string. */
export function entry(map: Term, key: Term): Term {
  return intern(`${map.id}[#${key.id}]`, () => {
    const isOwnKey = isVariable(key) && key.over === "map" && key.collection === map;
    return child(map, key, elementType(map, "{"), map.kinds.includes("null"), isOwnKey);
  });
}

export function at(term: Term, path: readonly (string | number)[]): Term {
  return path.reduce(
    (parent, step) => (typeof step === "number" ? item(parent, step) : field(parent, step)),
    term,
  );
}

/** Quantifiers over one collection share a variable, so that they can be merged, unless it is among `taken`. */
export function variableOver(
  collection: Term,
  over: "list" | "map",
  taken: readonly Variable[] = [],
): Variable {
  for (let serial = 0; ; serial++) {
    const variable = intern(`${collection.id} ${over} ${serial}`, (id) => {
      const type = over === "map" ? "string" : elementType(collection, "[");
      const variables = [...collection.variables];
      const made: Variable = {
        id,
        type,
        kinds: kindsOf(type),
        isCertain: true,
        variables,
        collection,
        over,
        serial,
      };
      variables.push(made);
      return made;
    });
    if (!taken.includes(variable)) return variable;
  }
}

/** A field that its built-in type does not have. */
export function isBeyondSchema({ parent, step }: Term): boolean {
  if (!parent || typeof step !== "string" || parent.type === ANY_OBJECT || !(parent.type in TYPES))
    return false;
  return typeOf(parent.type, TYPES).fields?.has(step) === false;
}

export function isVariable(term: Term): term is Variable {
  return "collection" in term;
}

/** Whether it is there in every request. */
export function isAlwaysPresent(term: Term): boolean {
  if (!term.isCertain) return false;
  return !term.parent || typeof term.step === "object" || isAlwaysPresent(term.parent);
}

export function kindOf(value: unknown): JsonKind {
  if (value === null) return "null";
  if (Array.isArray(value)) return "list";
  const type = typeof value;
  if (type === "string" || type === "boolean") return type;
  return type === "number" || type === "bigint" ? "number" : "map";
}
