// A rule's context entries. Each is looked up only if an expression reads it.

import { isExpressionError, QueryError } from "../../languages/jmespath/compile.ts";
import { toText } from "../../languages/jmespath/functions.ts";
import type { Source } from "../../languages/jmespath/sources.ts";
import { HandlerError } from "../../values/errors.ts";
import { stringifyJson } from "../../values/json-text.ts";
import type { JsonRecord } from "../../values/json.ts";
import { getResource } from "../common/resources.ts";
import { readApiPath, Unavailable } from "./api-paths.ts";
import type { ContextEntry } from "./body.ts";
import type { Scope } from "./scope.ts";
import { partsOf, type Fill, type Templates } from "./templates.ts";

type Variable = NonNullable<ContextEntry["variable"]>;
type ApiCall = NonNullable<ContextEntry["apiCall"]>;

export function compileContext(entries: readonly ContextEntry[] = [], templates: Templates): Fill<Scope> {
  const loaders = entries.map((entry) => ({ entry, load: loaderOf(entry, templates) }));
  return (outer) => {
    const { given } = outer.evaluation;
    return loaders.reduce((scope, { entry, load }) => {
      const isMocked = given && !entry.variable && scope.get(entry.name) !== undefined;
      if (isMocked) return scope;
      let sources: Source[] | undefined;
      const sourcesOf = (): Source[] => (sources ??= sourcesOfEntry(entry, templates, scope, load));
      return scope.with(entry.name, () => load(scope), sourcesOf);
    }, outer);
  };
}

function loaderOf(
  { name, variable, configMap, apiCall, globalReference, imageRegistry }: ContextEntry,
  templates: Templates,
): Fill {
  if (imageRegistry) return imageLoader(name, imageRegistry, templates);
  if (globalReference) return globalLoader(name, globalReference, templates);
  if (variable) return variableLoader(name, variable, templates);
  return apiCall ? apiCallLoader(name, apiCall, templates) : configMapLoader(configMap!, templates);
}

/** What a lookup finds is not the request's text, though the request may choose it. But its author wrote the image. */
function sourcesOfEntry(
  { variable, apiCall, globalReference, imageRegistry }: ContextEntry,
  templates: Templates,
  scope: Scope,
  load: Fill,
): Source[] {
  if (imageRegistry) return [{ root: load(scope), path: [] }];
  const { jmesPath, default: fallback }: Variable = variable ?? apiCall ?? globalReference ?? {};
  const readsScope = variable !== undefined && variable.value == null;
  const data = readsScope ? undefined : templates.sourcesOfValue(variable?.value, scope);
  const found = jmesPath ? templates.sourcesOfQuery(jmesPath, scope, data) : (data ?? []);
  return [...found, ...templates.sourcesOfValue(fallback, scope)];
}

function imageLoader(
  name: string,
  { reference, jmesPath }: NonNullable<ContextEntry["imageRegistry"]>,
  templates: Templates,
): Fill {
  const imageOf = templates.text(reference);
  const searchOf = jmesPath ? templates.search(jmesPath) : undefined;
  return (scope) => {
    const { call, wait, imageMetadata } = scope.evaluation;
    const data = imageMetadata!.forContext(call, wait, imageOf(scope));
    const result = searchOf ? searchOf(scope)(data) : data;
    return result === undefined ? noValue(name) : result;
  };
}

function globalLoader(
  name: string,
  { name: reference, jmesPath, entries = {} }: NonNullable<ContextEntry["globalReference"]>,
  templates: Templates,
): Fill {
  const referenceOf = templates.text(reference);
  const searchOf = jmesPath ? templates.search(jmesPath) : undefined;
  return (scope) => {
    const [entry = "", projection = ""] = referenceOf(scope).split(".");
    const data = scope.evaluation.readGlobal!(entries, entry, projection, scope.evaluation);
    const result = searchOf ? searchOf(scope)(data) : data;
    return result === undefined ? noValue(name) : result;
  };
}

function configMapLoader(configMap: NonNullable<ContextEntry["configMap"]>, templates: Templates): Fill {
  const nameOf = templates.text(configMap.name);
  const namespaceOf = templates.text(configMap.namespace ?? "");
  return (scope) => {
    const { call, wait, confinedTo } = scope.evaluation;
    const name = nameOf(scope);
    const namespace = namespaceOf(scope) || (confinedTo ?? "default");
    const query = { apiVersion: "v1", resource: "configmaps", namespace, confinedTo };
    const found = getResource(call, wait, query, name);
    if (found) return { data: found.data ?? null, metadata: found.metadata };
    throw new Unavailable("a lookup failed", `there is no ConfigMap ${namespace}/${name}`);
  };
}

/** The default stands in for what the `jmesPath` does not find or cannot evaluate. */
function variableLoader(name: string, variable: Variable, templates: Templates): Fill {
  const { value, jmesPath, default: fallback } = variable;
  const dataOf = value == null ? undefined : templates.value(value);
  const searchOf = jmesPath ? templates.search(jmesPath) : undefined;
  const fallbackOf = fallback == null ? undefined : templates.value(fallback);
  return (scope) => {
    let result = dataOf?.(scope);
    const search = searchOf?.(scope);
    try {
      if (search) result = search(dataOf ? result : scope);
    } catch (error) {
      if (!fallbackOf || !(isExpressionError(error) || error instanceof Unavailable)) throw error;
      result = undefined;
    }
    return result ?? fallbackOf?.(scope) ?? noValue(name);
  };
}

/** The default stands in for the answer. Stale facts, a refused lookup and a limit are no answer. */
function apiCallLoader(name: string, apiCall: ApiCall, templates: Templates): Fill {
  const answerOf = requestOf(apiCall, templates);
  const searchOf = apiCall.jmesPath ? templates.search(apiCall.jmesPath) : undefined;
  const fallbackOf = apiCall.default == null ? undefined : templates.value(apiCall.default);
  return (scope) => {
    let answer: unknown;
    try {
      answer = answerOf(scope);
    } catch (error) {
      if (fallbackOf && error instanceof Unavailable) return fallbackOf(scope);
      throw error;
    }
    const result = searchOf ? searchOf(scope)(answer) : answer;
    return result === undefined ? noValue(name) : result;
  };
}

function noValue(name: string): never {
  throw new QueryError(`the context entry ${name} has no value`);
}

/** A status, or the code of a network error. */
const SERVICE_FAILURE = /^the lookup at \S+ failed: (?:HTTP \d+|[A-Z_]+|no answer|the answer broke off)$/;

function asUnavailable(error: unknown): never {
  const isTheServices = error instanceof HandlerError && SERVICE_FAILURE.test(error.message);
  throw isTheServices ? new Unavailable(error.summary) : error;
}

function requestOf({ urlPath = "", service, method, data = [] }: ApiCall, templates: Templates): Fill {
  if (!service) {
    const pathOf = templates.text(urlPath);
    return (scope) => readApiPath(pathOf(scope), scope.evaluation);
  }
  const recordOf = (pairs: readonly { key: string; value?: unknown }[]): Fill =>
    templates.value(Object.fromEntries(pairs.map(({ key, value }) => [key, value])));
  const bodyOf = recordOf(data);
  const headersOf = recordOf(service.headers ?? []);
  const parts = partsOf(service.url).map((part) =>
    typeof part === "string" ? part : templates.variable(part.source),
  );

  return (scope) => {
    const { call, wait } = scope.evaluation;
    const params: Record<string, string> = {};
    // Past the host, a variable stays one path segment or query value.
    const url = parts.reduce<string>((start, part, index) => {
      if (typeof part === "string") return start + part;
      if (!/^\w+:\/\/[^/?]*[/?]/.test(start)) return start + toText(part(scope));
      params[`v${index}`] = toText(part(scope));
      return `${start}{v${index}}`;
    }, "");
    const headers = Object.fromEntries(
      Object.entries(headersOf(scope) as JsonRecord).map(([key, value]) => [key, toText(value)]),
    );
    const options = { params, headers, body: method === "POST" ? bodyOf(scope) : undefined };
    return wait(stringifyJson([url, options]), () => call.fetchJson(url, options).catch(asUnavailable));
  };
}
