// `oldObject` and `managedFields` are most of the text of many reviews, and few handlers read them. So they are cut
// out, and parsed when they are read. The places are guessed from how the API server writes a review, and then
// proved: the rest must be JSON, with a stand-in exactly where each part belongs. A cut that begins or ends
// anywhere else leaves a string or a bracket open, so no content of an object can mislead it.

import { defer } from "../values/deferred.ts";
import { HandlerError } from "../values/errors.ts";
import { parseJson } from "../values/json-text.ts";

interface Span {
  start: number;
  end: number;
}

interface Outline {
  request?: { object?: { metadata?: { managedFields?: unknown } }; oldObject?: unknown };
}

/** Neither part is ever a number. */
const STAND_IN = 0;

export function parseReview(body: string): unknown {
  const old = findOldObject(body);
  const managed = findManagedFields(body, old?.start ?? body.length);
  if (!old && !managed) return parseJson(body);

  const review = parseWithout(body, [managed, old]);
  const request = review?.request;
  const metadata = request?.object?.metadata;
  const isProved =
    (!old || request?.oldObject === STAND_IN) && (!managed || metadata?.managedFields === STAND_IN);
  if (!isProved) return parseJson(body);
  if (request && old) deferPart(request, "oldObject", body, old);
  if (metadata && managed) deferPart(metadata, "managedFields", body, managed);
  return review;
}

const OLD_OBJECT = ',"oldObject":';
const AFTER_OLD_OBJECT = ['},"dryRun":false', '},"dryRun":true'];

function findOldObject(body: string): Span | undefined {
  const options = body.lastIndexOf(',"options":');
  const after = AFTER_OLD_OBJECT.find((text) => body.endsWith(text, options));
  const at = after === undefined ? -1 : body.indexOf(`${OLD_OBJECT}{`);
  if (after === undefined || at < 0 || at > options) return undefined;
  return { start: at + OLD_OBJECT.length, end: options - after.length + 1 };
}

const MANAGED_FIELDS = '"managedFields":';

/** Its entries hold no lists, so it ends at the first bracket. */
function findManagedFields(body: string, before: number): Span | undefined {
  const at = body.indexOf(`${MANAGED_FIELDS}[`);
  const bracket = at < 0 ? -1 : body.indexOf("]", at);
  if (bracket < 0 || bracket >= before) return undefined;
  return { start: at + MANAGED_FIELDS.length, end: bracket + 1 };
}

function parseWithout(body: string, spans: (Span | undefined)[]): Outline | null {
  let rest = "";
  let from = 0;
  for (const span of spans) {
    if (!span) continue;
    rest += `${body.slice(from, span.start)}${STAND_IN}`;
    from = span.end;
  }
  try {
    return parseJson(rest + body.slice(from)) as Outline | null;
  } catch {
    return null;
  }
}

function deferPart(record: object, key: string, body: string, { start, end }: Span): void {
  defer(record, { key, value: undefined, make: () => parsePart(body.slice(start, end)) });
}

function parsePart(text: string): unknown {
  try {
    return parseJson(text);
  } catch {
    // The parser's own message quotes the body.
    throw new HandlerError("the review is not JSON");
  }
}
