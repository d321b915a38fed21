// Kyverno's GlobalContextEntry. Facts and the cache of `fetchJson` take the place of its own store.

import { compileQuery, type Search } from "../../languages/jmespath/compile.ts";
import { parseQuery } from "../../languages/jmespath/parser.ts";
import { getOrInsert } from "../../values/collections.ts";
import { HandlerError } from "../../values/errors.ts";
import { own, valueAt } from "../../values/json.ts";
import type { GlobalEntries, GlobalReader } from "../common/global-entries.ts";
import type { Modules } from "../common/modules.ts";
import { readApiPath } from "./api-paths.ts";
import { kyvernoQueryFunctions } from "./functions.ts";

export function globalContext(modules: Modules): GlobalReader {
  const searches = new Map<string, Search>();
  const searchOf = (source: string): Search =>
    getOrInsert(searches, source, () => compileQuery(parseQuery(source), kyvernoQueryFunctions(modules)));

  return (entries: GlobalEntries, name, projection, { call, wait, confinedTo }) => {
    const entry = own(entries, name);
    if (!entry) throw new HandlerError("a lookup names no GlobalContextEntry", name);
    const { urlPath = "", isList, service, projections } = entry;
    const answer = service
      ? wait(`global ${name}`, () => call.fetchJson(service.url, service.options))
      : readApiPath(urlPath, { call, wait, confinedTo, given: undefined });
    const data = isList ? valueAt(answer, ["items"]) : answer;
    if (projection === "") return data;
    const source = own(projections, projection);
    if (source === undefined) throw new HandlerError("a lookup names no projection", `${name}.${projection}`);
    return searchOf(source)(data) ?? null;
  };
}
