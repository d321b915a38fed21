// What Kyverno adds to CEL.

import { formatImage, parseImage, type ImageReference } from "../../kubernetes/images.ts";
import type { Labels } from "../../kubernetes/objects.ts";
import { Functions, type Library } from "../../languages/cel/library.ts";
import { attempt, type Macro } from "../../languages/cel/macros.ts";
import { Timestamp, timestamp } from "../../languages/cel/time.ts";
import {
  Box,
  CelError,
  double,
  fail,
  isBox,
  mapGet,
  mapOf,
  NONE,
  noOverload,
  OPTIONAL,
  toJson,
  type BoxType,
} from "../../languages/cel/values.ts";
import { isExhaustion, spend, spendOnText } from "../../values/budget.ts";
import { parseJson, stringifyJson } from "../../values/json-text.ts";
import { isRecord, own } from "../../values/json.ts";
import { roundAwayFromZero } from "../../values/numbers.ts";
import { cronOf, now, truncateTime } from "../../values/time.ts";
import type { GlobalEntries } from "../common/global-entries.ts";
import type { Modules } from "../common/modules.ts";
import { getResource, listResources, type ResourceQuery } from "../common/resources.ts";
import { Unsupported, type CelModules, type Dialect, type Scope } from "./environment.ts";

const IMAGE: BoxType<ImageReference> = {
  name: "kyverno.Image",
  equals: (left, right) => formatImage(left) === formatImage(right),
};
const GVR: BoxType<ResourceQuery> = { name: "kyverno.GVR" };

const image = (text: string): Box<ImageReference> =>
  new Box(IMAGE, parseImage(text) ?? fail(`could not parse reference: ${text}`));
const toGvr = (apiVersion: string, kind: string): Box<ResourceQuery> =>
  new Box(GVR, { apiVersion, resource: kind });
const tagOf = ({ tag = "latest", digest }: ImageReference): string => (digest ? "" : tag);

function parseServiceAccount(username: string): object {
  const [, namespace = "", name = ""] = /^system:serviceaccount:([^:]*):(.*)$/.exec(username) ?? [];
  return { Name: name, Namespace: namespace, name, namespace };
}

function listObjToMap(keys: unknown[], values: unknown[], keyName: string, valueName: string): unknown {
  if (keys.length !== values.length) fail("listObjToMap must take lists of equal length");
  spend(keys.length);
  const entries = new Map(
    keys.map((item, index) => {
      const key = mapGet(item, keyName);
      if (typeof key !== "string") fail(`listObjToMap needs a string at ${keyName} in each item`);
      return [key, mapGet(values[index], valueName) ?? null];
    }),
  );
  return mapOf([...entries].map(([key, value]) => ({ key, value })));
}

/** Go reads every JSON number as a double. */
function withDoubles(value: unknown): unknown {
  spend(1);
  if (typeof value === "number" || typeof value === "bigint") return double(Number(value));
  if (Array.isArray(value)) return value.map(withDoubles);
  if (!isRecord(value)) return value;
  return Object.fromEntries(Object.entries(value).map(([key, item]) => [key, withDoubles(item)]));
}

/** As Go writes JSON: with sorted keys, and escapes for what HTML or a script would read. */
function marshal(value: unknown): string {
  const write = (item: unknown): string => {
    if (Array.isArray(item)) return `[${item.map(write).join()}]`;
    if (!isRecord(item)) return stringifyJson(item);
    const keys = Object.keys(item).filter((key) => item[key] !== undefined);
    return `{${keys
      .sort()
      .map((key) => `${JSON.stringify(key)}:${write(item[key])}`)
      .join()}}`;
  };
  const text = write(toJson(value));
  spendOnText(text.length);
  return text.replace(/[<>&\u2028\u2029]/g, (one) => `\\u${one.charCodeAt(0).toString(16).padStart(4, "0")}`);
}

function parsed(parse: (text: string) => unknown): (text: string) => unknown {
  return (text) => {
    spend(text.length);
    try {
      return withDoubles(parse(text));
    } catch (error) {
      if (isExhaustion(error)) throw error;
      return fail("the text cannot be parsed");
    }
  };
}

function truncate(time: unknown, unit: bigint): Timestamp {
  if (!(time instanceof Timestamp)) return noOverload();
  return timestamp(truncateTime(time.value, unit), time.offsetMinutes);
}

function toCron(time: unknown): string {
  if (!(time instanceof Timestamp)) return noOverload();
  return cronOf({ nanos: time.value, offsetMinutes: time.offsetMinutes });
}

function pureFunctions({ hashes, parseYaml, decodeX509 }: Modules): Library {
  const digests = (["md5", "sha1", "sha256"] as const).flatMap((name) =>
    [name, `hash.${name}`].map(
      (alias) => [`${alias}(string)`, (text: string) => hashes!.hexDigest(name, text)] as const,
    ),
  );
  return {
    "image(string)": image,
    "parseImageReference(string)": image,
    "isImage(string)": (text: string) => parseImage(text) !== undefined,
    "kyverno.Image#registry()": ({ registry }: ImageReference) =>
      registry === "docker.io" ? "index.docker.io" : registry,
    "kyverno.Image#repository()": ({ repository }: ImageReference) => repository,
    "kyverno.Image#tag()": tagOf,
    "kyverno.Image#digest()": ({ digest = "" }: ImageReference) => digest,
    "kyverno.Image#identifier()": (reference: ImageReference) => reference.digest ?? tagOf(reference),
    "kyverno.Image#containsDigest()": ({ digest }: ImageReference) => digest !== undefined,
    "parseServiceAccount(string)": parseServiceAccount,
    "user.parseServiceAccount(string)": parseServiceAccount,
    "listObjToMap(list, list, string, string)": listObjToMap,
    "transform.listObjToMap(list, list, string, string)": listObjToMap,
    // The build has looked up the plural, and the lookup finds it there.
    "resource.toGVR(string, string)": toGvr,
    "resource.ToGVR(string, string)": toGvr,
    "json.unmarshal(string)": parsed(parseJson),
    "json.marshal(dyn)": marshal,
    ...(parseYaml && { "yaml.parse(string)": parsed(parseYaml) }),
    ...(decodeX509 && { "x509.decode(string)": parsed(decodeX509) }),
    "math.round(double, int)": (value: number, places: number) =>
      double(roundAwayFromZero(value * 10 ** places) / 10 ** places),
    "time.now()": () => timestamp(now()),
    // `dyn` keeps the offset, which a parameter of the type `timestamp` would drop.
    "time.truncate(dyn, duration)": truncate,
    "time.toCron(dyn)": toCron,
    ...Object.fromEntries(digests),
  };
}

function get(
  { call, wait, confinedTo }: Scope,
  query: ResourceQuery,
  namespace: string,
  name: string,
): unknown {
  return (
    getResource(call, wait, { ...query, namespace, confinedTo }, name) ??
    fail(`${query.resource} "${name}" not found`)
  );
}

function list(
  { call, wait, confinedTo }: Scope,
  query: ResourceQuery,
  namespace: string,
  matchLabels?: Labels,
): unknown {
  return listResources(call, wait, {
    ...query,
    namespace,
    confinedTo,
    selector: matchLabels && { matchLabels },
  });
}

function fetched({ call, wait }: Scope, url: string, body: unknown, headers?: Labels): unknown {
  const options = { body: body === undefined ? undefined : toJson(body), headers };
  const answer = withDoubles(wait(stringifyJson([url, options]), () => call.fetchJson(url, options)));
  return isRecord(answer) ? { ...answer, statusCode: 200 } : { body: answer, statusCode: 200 };
}

/** Each takes the scope first. */
const LOOKUPS: Library = {
  "resource.get(dyn, string, string, string, string)": (
    scope: Scope,
    apiVersion: string,
    resource: string,
    namespace: string,
    name: string,
  ) => get(scope, { apiVersion, resource }, namespace, name),
  "resource.get(dyn, kyverno.GVR, string, string)": get,
  "resource.list(dyn, string, string, string)": (
    scope: Scope,
    apiVersion: string,
    resource: string,
    namespace: string,
  ) => list(scope, { apiVersion, resource }, namespace),
  "resource.list(dyn, string, string, string, map)": (
    scope: Scope,
    apiVersion: string,
    resource: string,
    namespace: string,
    labels: Labels,
  ) => list(scope, { apiVersion, resource }, namespace, labels),
  "resource.list(dyn, kyverno.GVR, string)": list,
  "resource.list(dyn, kyverno.GVR, string, map)": list,
  // A namespaced policy leaves the namespace out, and sees only its own.
  "resource.get(dyn, string, string, string)": (
    scope: Scope,
    apiVersion: string,
    resource: string,
    name: string,
  ) => get(scope, { apiVersion, resource }, scope.call.namespace, name),
  "resource.get(dyn, kyverno.GVR, string)": (scope: Scope, query: ResourceQuery, name: string) =>
    get(scope, query, scope.call.namespace, name),
  "resource.list(dyn, string, string)": (scope: Scope, apiVersion: string, resource: string) =>
    list(scope, { apiVersion, resource }, scope.call.namespace),
  "resource.list(dyn, string, string, map)": (
    scope: Scope,
    apiVersion: string,
    resource: string,
    labels: Labels,
  ) => list(scope, { apiVersion, resource }, scope.call.namespace, labels),
  "resource.list(dyn, kyverno.GVR)": (scope: Scope, query: ResourceQuery) =>
    list(scope, query, scope.call.namespace),
  "resource.list(dyn, kyverno.GVR, map)": (scope: Scope, query: ResourceQuery, labels: Labels) =>
    list(scope, query, scope.call.namespace, labels),
  "http.get(dyn, string)": (scope: Scope, url: string) => fetched(scope, url, undefined),
  "http.get(dyn, string, map)": (scope: Scope, url: string, headers: Labels) =>
    fetched(scope, url, undefined, headers),
  "http.post(dyn, string, dyn)": fetched,
  "http.post(dyn, string, dyn, map)": fetched,
};

const UNSUPPORTED: Record<string, string> = {
  "resource.post": "it creates objects",
  "generator.apply": "it generates resources",
  "http.client": "a Worker trusts public certificates only",
  "gzip.compress": "there is no synchronous gzip in the function",
  "gzip.decompress": "there is no synchronous gzip in the function",
  random: "a mutator must give the same result when it is called again",
  "random.random": "a mutator must give the same result when it is called again",
};

/** Kyverno also takes these names with a capital after the dot, as in `resource.Get`. */
export function currentName(name: string): string {
  return name.replace(/(?<=^(?:resource|http|image|generator|globalContext)\.)[A-Z]/, (one) =>
    one.toLowerCase(),
  );
}

/** Kyverno's `orValue` also stands in for an error, and passes a plain value through. */
const orValue: Macro = ({ target, args: [fallback, ...rest] }, compiler) => {
  if (!target || !fallback || rest.length > 0) return undefined;
  const first = compiler.compile(target);
  const second = compiler.compile(fallback);
  return (scope) => {
    const value = attempt(first, scope);
    if (value === NONE || value instanceof CelError) return second(scope);
    return isBox(OPTIONAL, value) ? value.value : value;
  };
};

/** For a function that takes the scope before its arguments. */
export function lookupMacro(lookups: Functions, name: string): Macro | undefined {
  if (!lookups.has(name)) return undefined;
  return ({ args }, compiler) => {
    const lookUp = lookups.resolve(name, args.length + 1);
    const operands = args.map((arg) => compiler.compile(arg));
    return lookUp && ((scope) => lookUp(scope, ...operands.map((operand) => operand(scope))));
  };
}

export function kyvernoFunctions(modules: CelModules): Dialect {
  const getMetadata = ({ call, wait }: Scope, reference: string): object =>
    modules.imageMetadata!.forCel(call, wait, reference);
  const readGlobal = modules.globalContext?.(modules);
  // The build adds the last argument.
  const getGlobal = (scope: Scope, name: string, projection: string, entries: string): unknown =>
    readGlobal!(parseJson(entries) as GlobalEntries, name, projection, scope);
  const lookups = new Functions([
    LOOKUPS,
    {
      "image.getMetadata(dyn, string)": getMetadata,
      "globalContext.get(dyn, string)": getGlobal,
      "globalContext.get(dyn, string, string)": getGlobal,
      "globalContext.get(dyn, string, string, string)": getGlobal,
    },
  ]);
  return {
    library: pureFunctions(modules),
    globals: { exceptions: (scope) => scope.exceptions ?? { allowedImages: [], allowedValues: [] } },
    macro(written) {
      const name = currentName(written);
      if (name === "#orValue") return orValue;
      if (own(UNSUPPORTED, name)) throw new Unsupported(`${written} is not supported: ${UNSUPPORTED[name]}`);
      return lookupMacro(lookups, name);
    },
  };
}
