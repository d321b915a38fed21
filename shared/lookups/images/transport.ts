// One request to a registry or its token service, with its redirects and retries.

import type { Caller } from "../../admission/lookups.ts";
import { readBlob } from "../../values/stream.ts";
import { mayFollow } from "./declared.ts";
import { invalid, unreachable } from "./errors.ts";

const REDIRECTS = new Set([301, 302, 303, 307, 308]);
const MAX_REDIRECTS = 5;
const PASSING_TROUBLE = new Set([429, 500, 502, 503, 504]);
const MAX_RETRIES = 3;
const FIRST_PAUSE_MS = 50;

export interface Errand {
  caller: Caller;
  /** Errors name only this: a URL may hold an image's name, or a signed query. */
  registry: string;
  signal: AbortSignal;
}

export interface Outgoing {
  url: URL;
  method?: "HEAD" | "POST";
  headers: Record<string, string>;
  body?: string;
  maxBytes: number;
}

export interface Answer {
  status: number;
  headers: Headers;
  /** Empty unless the request succeeded. */
  body: Blob;
  /** Whether it came from another host than was asked. */
  isForeign: boolean;
}

export async function exchange(errand: Errand, first: Outgoing): Promise<Answer> {
  let outgoing = first;
  let isForeign = false;
  for (let redirects = 0; redirects <= MAX_REDIRECTS; redirects++) {
    const answer = await sendPatiently(errand, outgoing);
    const location = answer.headers.get("location");
    // A body is a credential, and is sent only where it was meant to go.
    if (location === null || !REDIRECTS.has(answer.status) || outgoing.body) return { ...answer, isForeign };
    const url = URL.parse(location, outgoing.url.href);
    if (!url || !mayFollow(url, errand.caller.needs))
      throw invalid(errand.registry, "it redirects to an address that is not HTTPS");
    isForeign ||= url.origin !== first.url.origin;
    const { authorization: _, ...anonymous } = first.headers;
    outgoing = { ...first, url, headers: isForeign ? anonymous : first.headers };
  }
  throw invalid(errand.registry, "too many redirects");
}

type Reply = Omit<Answer, "isForeign">;

/** Tries again only while the answer can still be of use. */
async function sendPatiently(errand: Errand, outgoing: Outgoing): Promise<Reply> {
  for (let retries = 0; ; retries++) {
    const reply = await send(errand, outgoing);
    const isBroken = typeof reply === "string";
    if (!isBroken && !PASSING_TROUBLE.has(reply.status)) return reply;
    const pauseMs = Math.max(FIRST_PAUSE_MS * 2 ** retries, isBroken ? 0 : retryAfterMs(reply.headers));
    if (retries === MAX_RETRIES || performance.now() + pauseMs >= errand.caller.deadline)
      throw unreachable(errand.registry, isBroken ? reply : describeStatus(reply.status));
    await new Promise((resolve) => setTimeout(resolve, pauseMs));
  }
}

function describeStatus(status: number): string {
  return status === 429 ? "its rate limit is used up (HTTP 429)" : `HTTP ${status}`;
}

function retryAfterMs(headers: Headers): number {
  const value = headers.get("retry-after") ?? "";
  return (/^\d+$/.test(value) ? Number(value) * 1000 : Date.parse(value) - Date.now()) || 0;
}

/** A string says how the connection failed. */
async function send({ registry, signal }: Errand, outgoing: Outgoing): Promise<Reply | string> {
  const { url, maxBytes, ...init } = outgoing;
  let reply: Omit<Reply, "body"> & { body: Blob | undefined };
  try {
    const { ok, status, headers, body } = await fetch(url, { ...init, signal, redirect: "manual" });
    // An error's body is read too, since dropping it would close the connection.
    const blob = await readBlob(body, maxBytes);
    if (!blob) await body?.cancel();
    reply = { status, headers, body: ok ? blob : new Blob([]) };
  } catch (error) {
    // The runtime's own message can quote a header.
    return (error as { cause?: { code?: string } }).cause?.code ?? "no answer";
  }
  if (!reply.body) throw invalid(registry, `a document is larger than ${maxBytes} bytes`);
  return { ...reply, body: reply.body };
}
