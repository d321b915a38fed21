import type { Call } from "../../admission/context.ts";
import type { FetchOptions } from "../../admission/lookups.ts";
import type { Wait } from "./waiting.ts";

/** One of Kyverno's GlobalContextEntries, as the build leaves it. It has a `urlPath` or a `service`. */
export interface GlobalEntry {
  urlPath?: string;
  /** Its value is the items of the list, and not the list. */
  isList?: boolean;
  service?: { url: string; options: FetchOptions };
  /** JMESPath, by name. */
  projections: Record<string, string>;
}

/** By name: those that one reference may turn out to mean. */
export type GlobalEntries = Record<string, GlobalEntry>;

/** An empty `projection` gives the whole entry. */
export type GlobalReader = (
  entries: GlobalEntries,
  name: string,
  projection: string,
  lookups: { call: Call; wait: Wait; confinedTo?: string },
) => unknown;
