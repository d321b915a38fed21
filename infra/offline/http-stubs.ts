// Answers that stand in for the services which handlers call.

import { HandlerError } from "../../shared/values/errors.ts";
import { stringifyJson } from "../../shared/values/json-text.ts";

export interface HttpAnswer {
  /** 200 unless given. */
  status?: number;
  /** Sent as JSON. */
  body?: unknown;
}

/** By URL. A function is given the request, so that it can check a header or read the body. */
export type HttpStubs = Readonly<
  Record<string, HttpAnswer | ((request: Request) => HttpAnswer | Promise<HttpAnswer>)>
>;

/** A `fetch` that makes no connection. A stub without a query answers whatever query is asked. */
export function stubbedFetch(stubs: HttpStubs): (url: URL, init: RequestInit) => Promise<Response> {
  const byUrl = new Map(
    Object.entries(stubs).map(([url, stub]) => [URL.canParse(url) ? new URL(url).href : url, stub]),
  );
  return async (url, init) => {
    const stub = byUrl.get(url.href) ?? byUrl.get(url.origin + url.pathname);
    if (!stub) throw new HandlerError("a lookup failed", `no answer is stubbed for ${url.href}`);
    const { status = 200, body = null } =
      typeof stub === "function" ? await stub(new Request(url, init)) : stub;
    return new Response([204, 205, 304].includes(status) ? null : stringifyJson(body), { status });
  };
}
