// An object taken apart into the items of the lists, and the entries of the maps, that a rule goes through.

import { paid, paidText, spend } from "../../values/budget.ts";
import { groupBy, unique } from "../../values/collections.ts";
import { stringifyJson } from "../../values/json-text.ts";
import { isRecord, valueAt, withValue, type JsonRecord } from "../../values/json.ts";
import { paidKeys } from "../../values/paid-json.ts";
import type { Footprint } from "./footprint.ts";

export interface Piece {
  /** The same for a piece that an update leaves alone, as far as the rule can see. */
  id: string;
  /** The same for the items of a list that differ only in a name that the rule does not mention. */
  likeness: string;
  /** A field of `metadata` that the rule neither names nor reads, and only meets among the keys. */
  isIncidental: boolean;
}

/** Where a piece lies in the object. */
interface Place {
  collection: string[];
  key: string;
  position: number;
}

export class Pieces<T> {
  readonly all: Piece[] = [];
  /** What the rule depends on outside the pieces. An absent list is the same as an empty one. */
  readonly frame: unknown;
  readonly #object: T;
  readonly #footprint: Footprint;
  /** The paths of the lists and maps that were taken apart. */
  readonly #collections: string[][] = [];
  readonly #places = new Map<string, Place>();
  /** Of the maps above the collections, which are copied for each selection. */
  #fieldsAbove = 0;

  constructor(object: T, footprint: Footprint) {
    this.#object = object;
    this.#footprint = footprint;
    this.frame = this.#takeApart(footprint.partOf(object), []);
  }

  /** The object without its other pieces. */
  only(pieces: readonly Piece[]): T {
    spend(pieces.length * 5 + this.#fieldsAbove * 2);
    const places = pieces.flatMap(({ id }) => this.#places.get(id) ?? []);
    const inOrder = unique(places).sort((left, right) => left.position - right.position);
    const byCollection = groupBy(inOrder, ({ collection }) => collection);
    let object = this.#object;
    for (const path of this.#collections) {
      const whole = valueAt(object, path) as JsonRecord;
      const keys = (byCollection.get(path) ?? []).map(({ key }) => key);
      const rest = Array.isArray(whole)
        ? keys.map((key) => whole[key])
        : Object.fromEntries(keys.map((key) => [key, whole[key]]));
      object = withValue(object, path, rest);
    }
    return object;
  }

  #takeApart(part: unknown, path: string[]): unknown {
    if (Array.isArray(part)) return this.#collect(part, path);
    if (!isRecord(part)) return part;
    spend(paidKeys(part).length * 10);
    // The fields of other maps, such as `spec`, give each other meaning and cannot be judged apart.
    const isData = isMetadata(path) || Object.values(part).every((value) => typeof value === "string");
    if (isData && this.#footprint.enumerates(path)) return this.#collect(part, path);
    if (Object.keys(part).length === 0) return part;
    const entries = Object.entries(part)
      .map(([key, value]) => [key, this.#takeApart(value, [...path, key])] as const)
      .filter(([, frame]) => frame !== undefined);
    return entries.length === 0 ? undefined : Object.fromEntries(entries);
  }

  #collect(collection: object, path: string[]): undefined {
    const copies = new Map<string, number>();
    const isList = Array.isArray(collection);
    for (const [key, value] of Object.entries(collection)) {
      spend(60);
      const text = paidText(stringifyJson([path, isList ? null : key, value ?? null]));
      const copy = (copies.get(text) ?? 0) + 1;
      copies.set(text, copy);
      const id = `${copy} ${text}`;
      this.#places.set(id, { collection: path, key, position: this.all.length });
      this.all.push({
        id,
        likeness: isList ? stringifyJson([path, this.#withoutName(value)]) : text,
        isIncidental: isMetadata(path) && !this.#footprint.singlesOut(path, key),
      });
    }
    this.#collections.push(path);
    for (const depth of path.keys())
      this.#fieldsAbove += paid(Object.keys(valueAt(this.#object, path.slice(0, depth)) as object)).length;
    return undefined;
  }

  #withoutName(item: unknown): unknown {
    if (!isRecord(item) || typeof item.name !== "string") return item ?? null;
    return this.#footprint.mentionsPartOf(item.name) ? item : { ...item, name: "" };
  }
}

function isMetadata(path: readonly string[]): boolean {
  return path.length === 1 && path[0] === "metadata";
}
