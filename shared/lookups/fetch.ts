import type { Caller, FetchOptions } from "../admission/lookups.ts";
import { HandlerError } from "../values/errors.ts";
import { parseJson, stringifyJson } from "../values/json-text.ts";
import { own } from "../values/json.ts";
import { readLimited } from "../values/stream.ts";
import { Cache } from "./cache.ts";

const DEFAULT_LOOKUP_BYTES = 1024 * 1024;
const MAX_LOOKUP_BYTES = 8 * 1024 * 1024;
const REDIRECTS = [301, 302, 303, 307, 308];
const MAX_REDIRECTS = 5;

function originOf(host: string): string {
  return new URL(host.includes("://") ? host : `https://${host}`).origin;
}

/** A call of `fetchJson` that was made, and failed. */
export class FetchError extends HandlerError {
  /** The status of an answer that was no success. Undefined if the call failed in another way. */
  readonly status: number | undefined;

  /** A path or a query may hold an object's contents or a key, so the message names the host alone. */
  constructor(url: URL, cause: string | number) {
    super(`the lookup at ${url.host} failed: ${typeof cause === "number" ? `HTTP ${cause}` : cause}`);
    this.status = typeof cause === "number" ? cause : undefined;
  }
}

export type Transport = (url: URL, init: RequestInit) => Promise<Response>;

export class Fetcher {
  /** Text, so that no two handlers share an object. */
  readonly #cache = new Cache<string>(8 * 1024 * 1024, (text) => text.length);
  readonly #transport: Transport;

  constructor(transport: Transport = (url, init) => fetch(url, init)) {
    this.#transport = transport;
  }

  async fetchJson(caller: Caller, template: string, options: FetchOptions = {}): Promise<unknown> {
    const url = urlOf(template, options);
    requireDeclared(url, caller, "it");
    const body = options.body === undefined ? undefined : stringifyJson(options.body);
    const load = (signal: AbortSignal): Promise<string> =>
      fetchText(this.#transport, caller, url, body, options, signal);
    const { cacheSeconds, headers, maxBytes } = options;
    const { cluster, needs } = caller;
    const key = JSON.stringify([cluster.name, needs?.hosts, url.href, headers, body, maxBytes, cacheSeconds]);
    const text = await (cacheSeconds === undefined
      ? load(caller.signal)
      : this.#cache.get(key, cacheSeconds * 1000, caller, load));
    try {
      return parseJson(text);
    } catch {
      this.#cache.delete(key);
      throw new FetchError(url, "the answer is not JSON");
    }
  }
}

export function urlOf(template: string, { params, query = {} }: FetchOptions): URL {
  const text =
    params === undefined
      ? template
      : template.replace(/\{(\w+)\}/g, (_, name: string) => {
          const value = own(params, name);
          if (value == null || value === "") throw new HandlerError(`the URL's {${name}} has no value`);
          return encodeURIComponent(value);
        });
  // A URL parser resolves these, escaped or not, which would let a name climb out of its place.
  if (/^[^?]*(?:\\|\/(?:\.|%2e){1,2}(?:[/?]|$))|[#\t\r\n]/i.test(text) || !URL.canParse(text)) {
    throw new HandlerError("the URL of a lookup must be absolute, without dot segments or a fragment");
  }
  const url = new URL(text);
  for (const [name, value] of Object.entries(query)) url.searchParams.append(name, String(value));
  return url;
}

function requireDeclared(url: URL, { needs }: Caller, subject: string): void {
  if (needs?.hosts?.some((host) => originOf(host) === url.origin) && !url.username && !url.password) return;
  throw new HandlerError(
    `a lookup was refused, since ${subject} goes to a host that is not in needs.hosts`,
    url.origin,
  );
}

async function fetchText(
  transport: Transport,
  caller: Caller,
  first: URL,
  body: string | undefined,
  options: FetchOptions,
  signal: AbortSignal,
): Promise<string> {
  let url = first;
  let { headers } = options;
  for (let redirects = 0; redirects <= MAX_REDIRECTS; redirects++) {
    const response = await send(transport, url, body, headers, signal);
    if (response.ok)
      return readAnswer(url, response, Math.min(options.maxBytes ?? DEFAULT_LOOKUP_BYTES, MAX_LOOKUP_BYTES));
    await response.body?.cancel();
    const location = response.headers.get("location");
    if (location === null || !REDIRECTS.includes(response.status) || !URL.canParse(location, url.href))
      throw new FetchError(url, response.status);
    const next = new URL(location, url);
    requireDeclared(next, caller, "its redirect");
    // Any header may be a credential, and it was meant for the first host.
    if (next.origin !== url.origin) headers = undefined;
    if (response.status < 307) body = undefined;
    url = next;
  }
  throw new FetchError(first, "too many redirects");
}

async function send(
  transport: Transport,
  url: URL,
  body: string | undefined,
  headers: FetchOptions["headers"],
  signal: AbortSignal,
): Promise<Response> {
  try {
    const all = new Headers({
      accept: "application/json",
      ...(body !== undefined && { "content-type": "application/json" }),
    });
    for (const [name, value] of Object.entries(headers ?? {})) all.set(name, value);
    return await transport(url, {
      ...(body !== undefined && { method: "POST", body }),
      headers: all,
      signal,
      redirect: "manual",
    });
  } catch (error) {
    if (error instanceof HandlerError) throw error;
    // The runtime's own message can quote a header.
    throw new FetchError(url, (error as { cause?: { code?: string } }).cause?.code ?? "no answer");
  }
}

async function readAnswer(url: URL, { body }: Response, maxBytes: number): Promise<string> {
  const text = await readLimited(body, maxBytes).catch(() =>
    Promise.reject(new FetchError(url, "the answer broke off")),
  );
  if (text !== undefined) return text;
  await body?.cancel();
  throw new FetchError(url, `the answer is larger than ${maxBytes} bytes`);
}
