// Passes over JSON that a policy asks for, and so pays for.

import { spend, spendOnText } from "./budget.ts";
import { isRecord, own } from "./json.ts";

/** V8 keeps a map with more keys than this as a hash table, and sorts its keys whenever they are listed. */
const MAX_QUICK_KEYS = 128;
const STEPS_A_SLOW_KEY = 6;

export function paidKeys(record: object): string[] {
  const keys = Object.keys(record);
  spend(keys.length > MAX_QUICK_KEYS ? keys.length * STEPS_A_SLOW_KEY : keys.length);
  return keys;
}

/** `jsonEqual`, at the price of what it reads. */
export function paidEqual(left: unknown, right: unknown): boolean {
  if (typeof left === "string" && typeof right === "string" && left.length === right.length)
    spendOnText(left.length);
  if (left === right) return true;
  if (Array.isArray(left) && Array.isArray(right)) {
    if (left.length !== right.length) return false;
    spend(left.length);
    return left.every((item, index) => paidEqual(item, right[index]));
  }
  if (!isRecord(left) || !isRecord(right)) return false;
  return (
    paidKeys(left).every((key) => paidEqual(left[key], own(right, key))) &&
    paidKeys(right).every((key) => right[key] === undefined || Object.hasOwn(left, key))
  );
}
