// An apiCall's urlPath, answered from facts. Nothing here is ever fetched.

import { type LabelSelector } from "../../kubernetes/objects.ts";
import { parseLabelSelector } from "../../kubernetes/selector-syntax.ts";
import { selectorMatches } from "../../kubernetes/selectors.ts";
import { toText } from "../../languages/jmespath/functions.ts";
import { HandlerError } from "../../values/errors.ts";
import { valueAt } from "../../values/json.ts";
import { getResource, listResources } from "../common/resources.ts";
import type { Evaluation } from "./scope.ts";

/** There is no such object, or a service gave no answer. It is the one failed lookup that a `default` covers. */
export class Unavailable extends HandlerError {}

const API_PATH =
  /^\/(?:api\/(v1)|apis\/([^/?]+\/[^/?]+))(?:\/namespaces\/([^/?]+))?\/([^/?]+)(?:\/([^/?]+))?\/?(?:\?(.*))?$/;

interface ApiPath {
  apiVersion: string;
  resource: string;
  namespace?: string;
  name?: string;
  query: string;
}

export function parseApiPath(path: string): ApiPath | undefined {
  const [, core, grouped = "", namespace, resource, name, query = ""] = API_PATH.exec(path.trim()) ?? [];
  if (resource === undefined) return undefined;
  return { apiVersion: core ?? grouped, resource: resource.toLowerCase(), namespace, name, query };
}

export function readApiPath(
  path: string,
  { call, wait, confinedTo, given }: Pick<Evaluation, "call" | "wait" | "confinedTo" | "given">,
): unknown {
  const failure = (cause: string, Kind = HandlerError): never => {
    throw new Kind("a lookup failed", `the urlPath ${path} ${cause}`);
  };
  const mocks = given?.["@responses"] as
    | { urlPath?: string; response: { statusCode: number; body: unknown } }[]
    | undefined;
  const { response } = mocks?.find(({ urlPath }) => urlPath === path) ?? {};
  if (response && response.statusCode < 300) return response.body;
  if (response) return failure(`answered ${response.statusCode}`, Unavailable);

  const { name, query, ...target } =
    parseApiPath(path) ?? failure("is not the API path of an object or a list");
  if (name !== undefined)
    return getResource(call, wait, { ...target, confinedTo }, name) ?? failure("names nothing", Unavailable);

  const options = new URLSearchParams(query);
  const selectorOf = (option: string): LabelSelector =>
    parseLabelSelector(options.get(option) ?? "") ?? failure(`has an invalid ${option}`);
  const selector = selectorOf("labelSelector");
  const fields = selectorOf("fieldSelector");
  const list = listResources(call, wait, { ...target, selector, confinedTo });
  const items = list.items.filter((item) => {
    const values = (fields.matchExpressions ?? []).map(
      ({ key }) => [key, toText(valueAt(item, key.split(".")) ?? "")] as const,
    );
    return selectorMatches(fields, Object.fromEntries(values));
  });
  return { ...list, items: items.slice(0, Number(options.get("limit")) || undefined) };
}
