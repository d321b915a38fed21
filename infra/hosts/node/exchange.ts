// Reviews do without a Web request and response, which would add a third to what a small one costs on Node.

import type { IncomingMessage, ServerResponse } from "node:http";
import { MAX_BODY_BYTES, tooLarge } from "../../../shared/http/body.ts";
import { headersOf, type Reply } from "../../../shared/http/host.ts";

export function readIncoming(incoming: IncomingMessage): Promise<string> {
  return new Promise((resolve, reject) => {
    if (incoming.errored) throw incoming.errored;
    if (Number(incoming.headers["content-length"]) > MAX_BODY_BYTES) throw tooLarge(MAX_BODY_BYTES);
    const chunks: Buffer[] = [];
    let size = 0;
    incoming.on("error", reject);
    // The rest is still read, so that the sender gets as far as the 413.
    incoming.on("data", (chunk: Buffer) => {
      size += chunk.length;
      if (size <= MAX_BODY_BYTES) chunks.push(chunk);
      else reject(tooLarge(MAX_BODY_BYTES));
    });
    incoming.on("end", () => resolve(Buffer.concat(chunks.splice(0)).toString()));
  });
}

/** A new connection costs a handshake, so closing after every shed review would deepen the overload. */
const SHED_CLOSE_INTERVAL_MS = 20;
let shedClosedAt = -Infinity;

export function sendReply(response: ServerResponse, reply: Reply): void {
  const { status, body } = reply;
  const headers = headersOf(reply);
  if (status === 503) {
    if (performance.now() - shedClosedAt < SHED_CLOSE_INTERVAL_MS) delete headers.connection;
    else shedClosedAt = performance.now();
  }
  headers["content-length"] = String(Buffer.byteLength(body));
  response.writeHead(status, headers).end(body);
}
