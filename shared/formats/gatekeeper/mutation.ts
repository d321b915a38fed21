// Assign, AssignMetadata, ModifySet and AssignImage: one walk to a location, and four things to do there.

import type { AdmissionRequest, ReviewedObject } from "../../kubernetes/review.ts";
import { covers } from "../../kubernetes/rules.ts";
import { paid, spend } from "../../values/budget.ts";
import { HandlerError } from "../../values/errors.ts";
import { cloneJson, isRecord, jsonEqual, own, withValue } from "../../values/json.ts";
import type { Runner } from "../common/policy.ts";
import { meetsCriteria, type Criteria } from "./match.ts";

/** A field, or the items of a list whose `key` has `value`: all of them when there is no value. */
export type Step = ({ field: string } | { key: string; value?: string | number }) & {
  condition?: "MustExist" | "MustNotExist";
};

export type Edit =
  | { type: "value"; value: unknown }
  | { type: "metadata"; field: "name" | "namespace" }
  | { type: "merge" | "prune"; values: unknown[] }
  | { type: "image"; domain?: string; path?: string; tag?: string };

export interface Target {
  groups: string[];
  versions: string[];
  kinds: string[];
  operations?: string[];
}

export interface MutationBody {
  criteria: Criteria;
  /** A webhook's rules only approximate these. */
  applyTo?: Target[];
  location: Step[];
  edit: Edit;
}

/** Given the present value, if any. Undefined leaves it alone. */
type Setter = (present: unknown) => unknown;

export const gatekeeperMutation: Runner<MutationBody> = ({ body }) => {
  const { criteria, applyTo, location, edit } = body;
  return (object, call) => {
    const { request } = call;
    const isTarget = applyTo?.some((target) => isTargetOf(target, request)) ?? true;
    if (!isTarget || !meetsCriteria(criteria, request, object)) {
      call.passOver("its match does not hold");
      return object;
    }
    const identity = { name: object.metadata?.name ?? "", namespace: call.namespace };
    const set: Setter = (present) => {
      const value = edited(edit, present, identity);
      return jsonEqual(value, present) ? undefined : value;
    };
    return (walk(object, location, set) ?? object) as ReviewedObject;
  };
};

function isTargetOf({ groups, versions, kinds, operations }: Target, request: AdmissionRequest): boolean {
  const { group, version, kind } = request.kind;
  return (
    groups.includes(group) &&
    versions.includes(version) &&
    kinds.includes(kind) &&
    (!operations?.length || covers(operations, request.operation))
  );
}

/** A copy of `node` with the edit, or undefined if there was none: missing parents are made only for an edit. */
function walk(node: unknown, [step, ...rest]: readonly Step[], set: Setter): unknown {
  spend(8);
  if (step === undefined) return set(node);
  const allows = (exists: boolean): boolean => step.condition !== (exists ? "MustNotExist" : "MustExist");
  if ("field" in step) {
    const record = node === undefined ? {} : node;
    if (!isRecord(record)) throw misfit(`${step.field} is not in a map`);
    const present = own(record, step.field);
    const value = allows(present !== undefined) ? walk(present, rest, set) : undefined;
    return value === undefined ? undefined : withValue(record, [step.field], value);
  }
  const { key, value } = step;
  const list = listOf(node);
  const isChosen = (item: unknown): boolean =>
    value === undefined || (isRecord(item) && own(item, key) === value);
  if (list.some(isChosen)) {
    if (!allows(true)) return undefined;
    const items = list.map((item) => (isChosen(item) ? walk(item, rest, set) : undefined));
    return items.every((item) => item === undefined)
      ? undefined
      : items.map((item, index) => item ?? list[index]);
  }
  const added = value !== undefined && allows(false) ? walk({ [key]: value }, rest, set) : undefined;
  return added === undefined ? undefined : [...list, added];
}

function misfit(detail: string): HandlerError {
  return new HandlerError("its location does not fit the object", detail);
}

function listOf(node: unknown): readonly unknown[] {
  if (node === undefined || Array.isArray(node)) return paid(node ?? []);
  throw misfit("a list was expected");
}

const IMAGE_PARTS = /^(?:(localhost|[^/.:]*[.:][^/]*)\/)?([^:@]*)([^]*)$/;

function edited(edit: Edit, present: unknown, identity: Record<"name" | "namespace", string>): unknown {
  if (edit.type === "value") return cloneJson(edit.value);
  if (edit.type === "metadata") return identity[edit.field];
  if (edit.type === "image") {
    if (present !== undefined && typeof present !== "string") throw misfit("an image was expected");
    const [, oldDomain, oldPath, oldTag] = IMAGE_PARTS.exec(present ?? "") ?? [];
    const domain = edit.domain || oldDomain;
    return `${domain ? `${domain}/` : ""}${edit.path || oldPath}${edit.tag || oldTag}`;
  }
  const list = [...listOf(present)];
  spend(list.length * edit.values.length);
  if (edit.type === "prune")
    return present && list.filter((item) => !edit.values.some((value) => jsonEqual(item, value)));
  for (const value of edit.values)
    if (!list.some((item) => jsonEqual(item, value))) list.push(cloneJson(value));
  return list;
}
