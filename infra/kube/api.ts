import { request as httpRequest, type IncomingMessage } from "node:http";
import { request as httpsRequest, type RequestOptions } from "node:https";
import { createInterface } from "node:readline";
import { text } from "node:stream/consumers";
import { parseJson, stringifyJson } from "../../shared/values/json-text.ts";
import { isRecord } from "../../shared/values/json.ts";
import { Failure } from "../base/failure.ts";
import { withRetries } from "./retries.ts";

export interface ApiRequest {
  method?: "GET" | "POST" | "PUT" | "PATCH" | "DELETE";
  path: string;
  /** Sent as JSON, unless it is a buffer. */
  body?: unknown;
  headers?: Record<string, string>;
  /** For all attempts together. */
  timeoutMs?: number;
}

interface ApiResponse {
  status: number;
  /** Parsed when it is JSON, else text. */
  body: unknown;
  warnings: string[];
}

/**
 * An API server, spoken to in plain JSON. The client library's generated calls pass objects through
 * typed models, which drop the fields they do not know, and hide warnings.
 */
export interface Api {
  /** Resolves with any status; rejects only when there is no answer. */
  send(request: ApiRequest): Promise<ApiResponse>;
  /** Resolves with the body of a success; rejects with an `ApiError` otherwise. */
  call<T>(request: ApiRequest): Promise<T>;
  /** Like a GET with `call`, but an object that does not exist is undefined. */
  find<T>(path: string): Promise<T | undefined>;
  /** Like `call`, but gives the body line by line as it arrives. */
  lines(request: ApiRequest): AsyncIterable<string>;
}

export class ApiError extends Failure {
  readonly status: number;

  constructor(response: ApiResponse) {
    super(messageOf(response));
    this.status = response.status;
  }
}

export function messageOf({ status, body }: ApiResponse): string {
  return isRecord(body) && typeof body.message === "string" ? body.message : `the server answered ${status}`;
}

/** Longer than the 34 s that the API server allows a write, so that its own error arrives first. */
const DEFAULT_TIMEOUT_MS = 40_000;
export const CONNECT_TIMEOUT_MS = 10_000;

/**
 * `credentials` is asked on every call, because tokens from exec plugins expire. `onUnauthorized` hears
 * when the server has refused them.
 */
export function createApi(
  server: string,
  credentials: () => RequestOptions | Promise<RequestOptions>,
  onUnauthorized?: () => void,
): Api {
  async function exchange<T>(
    request: ApiRequest,
    read: (response: IncomingMessage) => T | Promise<T>,
  ): Promise<T> {
    const { method = "GET", timeoutMs = DEFAULT_TIMEOUT_MS } = request;
    // Before the clock starts, because a plugin may wait for the user to log in.
    const options = await credentials();
    const signal = AbortSignal.timeout(timeoutMs);
    return withRetries(method, performance.now() + timeoutMs, {
      answer: () => open(request, { ...options, method, signal }),
      read,
    });
  }

  function open({ path, body, headers }: ApiRequest, options: RequestOptions): Promise<IncomingMessage> {
    const payload = body === undefined || Buffer.isBuffer(body) ? body : Buffer.from(stringifyJson(body));
    return new Promise((resolve, reject) => {
      const request = (server.startsWith("http:") ? httpRequest : httpsRequest)(
        server.replace(/\/$/, "") + path,
        {
          ...options,
          timeout: CONNECT_TIMEOUT_MS,
          headers: {
            ...(options.headers as Record<string, string> | undefined),
            "user-agent": "postern",
            ...(payload && { "content-type": "application/json", "content-length": payload.length }),
            ...headers,
          },
        },
      );
      request.on(
        "timeout",
        () => request.socket?.connecting && request.destroy(new Error("connection timed out")),
      );
      request.on("response", ({ statusCode }) => statusCode === 401 && onUnauthorized?.());
      request.on("response", resolve).on("error", reject).end(payload);
    });
  }

  function unreachable(error: unknown): never {
    const { name, message, code } = error as NodeJS.ErrnoException;
    throw new Failure(
      `cannot reach ${server}: ${name === "AbortError" ? "no answer in time" : message || code}`,
    );
  }

  const send = (request: ApiRequest): Promise<ApiResponse> =>
    exchange(request, readResponse).catch(unreachable);

  return {
    send,
    call: async <T>(request: ApiRequest) => bodyOf(await send(request)) as T,
    async find<T>(path: string) {
      const response = await send({ path });
      return response.status === 404 ? undefined : (bodyOf(response) as T);
    },
    async *lines(request) {
      const response = await exchange(request, (begun) => begun).catch(unreachable);
      if (response.statusCode !== 200) throw new ApiError(await readResponse(response).catch(unreachable));
      try {
        yield* createInterface({ input: response });
      } catch (error) {
        unreachable(error);
      } finally {
        response.destroy();
      }
    },
  };
}

async function readResponse(response: IncomingMessage): Promise<ApiResponse> {
  const answer = await text(response);
  return {
    status: response.statusCode ?? 0,
    // Not by content type: the OpenAPI index comes as text/plain.
    body: answer.startsWith("{") ? parseJson(answer) : answer,
    warnings: (response.headersDistinct.warning ?? []).map(warningText),
  };
}

function bodyOf(response: ApiResponse): unknown {
  if (response.status >= 300) throw new ApiError(response);
  return response.body;
}

/** Takes the text out of `299 - "text"`. Node reads header bytes as Latin-1. */
function warningText(header: string): string {
  const quoted = header.slice(header.indexOf('"') + 1, header.lastIndexOf('"'));
  return Buffer.from(quoted.replace(/\\(.)/g, "$1"), "latin1").toString();
}
