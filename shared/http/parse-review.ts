// `oldObject` and `managedFields` are most of the text of many reviews, and few handlers read them. So they are cut
// out, and parsed when they are read. The places are guessed from how the API server writes a review, and then
// proved: the rest must be JSON, with a stand-in exactly where each part belongs. A cut that begins or ends
// anywhere else leaves a string or a bracket open, so no content of an object can mislead it.

import { defer } from "../values/deferred.ts";
import { HandlerError } from "../values/errors.ts";
import { parseJson } from "../values/json-text.ts";

/** No part is ever a number. */
const STAND_IN = 0;

export function parseReview(body: string): unknown {
  return parseInParts(body) ?? parseJson(body);
}

const OBJECT = ',"object":';
const OLD_OBJECT = ',"oldObject":';
const NO_OLD_OBJECT = `${OLD_OBJECT}null`;

/** Undefined for a review that is not laid out as the API server's are: object, oldObject, dryRun, options. */
function parseInParts(body: string): unknown {
  const start = body.indexOf(`${OBJECT}{`) + OBJECT.length;
  const end = body.lastIndexOf(',"dryRun":', body.lastIndexOf(',"options":'));
  const hasOld = !body.endsWith(NO_OLD_OBJECT, end);
  const middle = hasOld ? find(body, `${OLD_OBJECT}{`, "Object") : end - NO_OLD_OBJECT.length;
  if (start < OBJECT.length || middle <= start || end <= middle) return undefined;

  const envelope = `${body.slice(0, start)}${STAND_IN}${OLD_OBJECT}${STAND_IN}${body.slice(end)}`;
  const review = tryToParse<{ request?: { object?: unknown; oldObject?: unknown } }>(envelope);
  const request = review?.request;
  if (request?.object !== STAND_IN || request.oldObject !== STAND_IN) return undefined;
  request.object = parseObject(body.slice(start, middle));
  if (hasOld) deferPart(request, "oldObject", body.slice(middle + OLD_OBJECT.length, end));
  else request.oldObject = null;
  return request.object === undefined ? undefined : review;
}

const MANAGED_FIELDS = '"managedFields":';
/** Cutting a part out copies the rest, which for a smaller share costs more than parsing the part. */
const LEAST_SHARE = 1 / 8;

function parseObject(text: string): unknown {
  const start = find(text, `${MANAGED_FIELDS}[`, "Fields") + MANAGED_FIELDS.length;
  // Its entries hold no lists, so it ends at the first bracket.
  const end = start < MANAGED_FIELDS.length ? 0 : text.indexOf("]", start) + 1;
  if (end - start < text.length * LEAST_SHARE) return tryToParse(text);

  const rest = `${text.slice(0, start)}${STAND_IN}${text.slice(end)}`;
  const object = tryToParse<{ metadata?: { managedFields?: unknown } }>(rest);
  if (object?.metadata?.managedFields !== STAND_IN) return tryToParse(text);
  deferPart(object.metadata, "managedFields", text.slice(start, end));
  return object;
}

/** As `indexOf`. V8 looks for a word of up to six letters by its first, which is many times quicker if that is rare. */
function find(text: string, wanted: string, word: string): number {
  const offset = wanted.indexOf(word);
  for (let at = text.indexOf(word, offset); at >= 0; at = text.indexOf(word, at + word.length))
    if (text.startsWith(wanted, at - offset)) return at - offset;
  return -1;
}

function deferPart(record: object, key: string, text: string): void {
  function make(): unknown {
    const part = tryToParse(text);
    if (part === undefined) throw new HandlerError(`the review's ${key} is not JSON`);
    return part;
  }
  defer(record, { key, make, value: undefined });
}

function tryToParse<T>(text: string): T | undefined {
  try {
    return parseJson(text) as T;
  } catch {
    return undefined;
  }
}
