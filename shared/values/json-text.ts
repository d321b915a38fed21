import { parse, stringify } from "lossless-json";

/** `JSON.parse`, except that an integer which a double would round becomes a bigint. */
export function parseJson(text: string): unknown {
  const value: unknown = JSON.parse(text);
  if (!hasHugeNumber(value)) return value;
  // lossless-json builds strings a character at a time, in 32 bytes each, so it is only for Node 20.
  if ("rawJSON" in JSON) return JSON.parse(text, exactly);
  return parse(text, null, { parseNumber, onDuplicateKey: ({ newValue }) => newValue });
}

function exactly(_: string, value: unknown, context?: { source: string }): unknown {
  return context && typeof value === "number" ? parseNumber(context.source) : value;
}

function parseNumber(digits: string): number | bigint {
  return /^-?\d+$/.test(digits) && !Number.isSafeInteger(Number(digits)) ? BigInt(digits) : Number(digits);
}

/** `JSON.stringify`, except that a bigint is written exactly. */
export function stringifyJson(value: unknown, indent?: number): string {
  try {
    return JSON.stringify(value, null, indent);
  } catch {
    return stringify(value, null, indent)!;
  }
}

/** Without recursion, since the API server accepts deeper nesting than a stack does. */
function hasHugeNumber(document: unknown): boolean {
  const pending = [document];
  while (pending.length > 0) {
    const value = pending.pop();
    if (typeof value === "number") {
      if (Math.abs(value) > Number.MAX_SAFE_INTEGER) return true;
    } else if (Array.isArray(value)) for (const item of value) pending.push(item);
    else if (typeof value === "object")
      for (const key in value) pending.push(value[key as keyof typeof value]);
  }
  return false;
}
