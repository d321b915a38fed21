import { readLimited } from "../values/stream.ts";

/** A request that is answered with an HTTP error, and never with a review. */
export class Rejection extends Error {
  readonly status: 400 | 413 | 500;

  constructor(status: 400 | 413 | 500, message: string) {
    super(message);
    this.status = status;
  }
}

/** An object is at most 3 MiB, but escaping and `oldObject` make reviews of nearly 19 MB. */
export const MAX_BODY_BYTES = 32 * 1024 * 1024;

export function tooLarge(maxBytes: number): Rejection {
  return new Rejection(413, `the body is larger than ${maxBytes / 1024 / 1024} MiB`);
}

export function readBody(
  request: Pick<Request, "headers" | "body" | "text">,
  maxBytes: number = MAX_BODY_BYTES,
): Promise<string> {
  const length = request.headers.get("content-length");
  // HTTP itself holds a sender to the length that it declared.
  if (length !== null) return Number(length) > maxBytes ? Promise.reject(tooLarge(maxBytes)) : request.text();
  // The rest is not cancelled, which would close the connection before the sender has read the 413.
  return readLimited(request.body, maxBytes).then((text) => text ?? Promise.reject(tooLarge(maxBytes)));
}

/** Parsed, `{}` takes 64 bytes, so a 6 MB review of nothing else would fill an isolate. */
const MAX_BRACKETS = 500_000;

/** Brackets in strings count too, which spares reading the syntax. A body of under 1 MB is not read at all. */
export function checkDensity(body: string): void {
  if (body.length <= 2 * MAX_BRACKETS) return;
  let count = 0;
  for (const bracket of "{[")
    for (let at = body.indexOf(bracket); at >= 0; at = body.indexOf(bracket, at + 1))
      if (++count > MAX_BRACKETS)
        throw new Rejection(413, `the body has more than ${MAX_BRACKETS} maps and lists`);
}
