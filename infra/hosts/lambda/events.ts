// A function URL's events and results, which follow version 2.0 of API Gateway's payload format.

import { headersOf, type Reply } from "../../../shared/http/host.ts";

export interface UrlEvent {
  rawPath: string;
  rawQueryString: string;
  /** In lower case. */
  headers: Record<string, string>;
  requestContext: { http: { method: string; sourceIp: string } };
  body?: string;
  isBase64Encoded: boolean;
}

export interface UrlResult {
  statusCode: number;
  headers: Record<string, string>;
  body: string;
}

export function targetOf({ rawPath, rawQueryString }: UrlEvent): string {
  return rawQueryString ? `${rawPath}?${rawQueryString}` : rawPath;
}

export function textOf({ body = "", isBase64Encoded }: UrlEvent): string {
  return isBase64Encoded ? Buffer.from(body, "base64").toString() : body;
}

export function resultOf(reply: Reply): UrlResult {
  return { statusCode: reply.status, headers: headersOf(reply), body: reply.body };
}

export function requestOf(event: UrlEvent): Request {
  const { headers, body, isBase64Encoded, requestContext } = event;
  const { method } = requestContext.http;
  return new Request(`https://lambda${targetOf(event)}`, {
    method,
    headers,
    body: method === "PUT" ? Buffer.from(body ?? "", isBase64Encoded ? "base64" : "utf8") : undefined,
  });
}

export async function replyOf(response: Response): Promise<Reply> {
  const type = response.headers.get("content-type") ?? "text/plain";
  return { status: response.status, type, body: await response.text() };
}
