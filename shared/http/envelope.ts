import * as z from "zod/mini";
import { OPERATIONS, type AdmissionRequest } from "../kubernetes/review.ts";
import { deferredAt } from "../values/deferred.ts";
import { formatPath, isRecord, type Path } from "../values/json.ts";
import { checkDensity, Rejection } from "./body.ts";
import { parseReview } from "./parse-review.ts";

export const REVIEW_VERSION = "admission.k8s.io/v1";

const text = z.string();
const optionalText = z.optional(text);
// Objects are only recognised, never parsed: fields that no schema knows must survive.
const object = z.nullish(z.custom(isRecord));

const schema = z.object({
  kind: z.literal("AdmissionReview"),
  apiVersion: z.literal(REVIEW_VERSION),
  request: z.object({
    uid: text,
    kind: z.object({ group: text, version: text, kind: text }),
    resource: z.object({ group: text, version: text, resource: text }),
    operation: z.enum(OPERATIONS),
    subResource: optionalText,
    name: optionalText,
    namespace: optionalText,
    userInfo: object,
    object,
  }),
});

let envelope = schema;

/** Saves a twentieth of a small review. Only Node calls it: the compiler would add a sixth to a new isolate's start. */
export function compileEnvelope(): void {
  envelope = z.compile(schema);
}

export function decodeReview(body: string): AdmissionRequest {
  checkDensity(body);
  let review: unknown;
  try {
    review = parseReview(body);
  } catch {
    // The parser's own message quotes the body.
    throw new Rejection(400, "the body is not JSON");
  }
  return requestOf(review);
}

export function requestOf(review: unknown): AdmissionRequest {
  if (!z.validate(envelope, review)) {
    throw new Rejection(400, explain(envelope.safeParse(review).error!.issues[0]!.path as Path));
  }
  const { request } = review as unknown as { request: AdmissionRequest };
  if (!request.object && (request.operation === "CREATE" || request.operation === "UPDATE")) {
    throw new Rejection(400, explain(["request", "object"]));
  }
  // Not in the schema, which would read it.
  if (!deferredAt(request, "oldObject") && !z.validate(object, request.oldObject)) {
    throw new Rejection(400, explain(["request", "oldObject"]));
  }
  return request;
}

function explain(path: Path): string {
  if (path.length === 0 || path[0] === "kind") return "the body is not an AdmissionReview";
  if (path[0] === "apiVersion") return `unsupported review version: apiVersion must be ${REVIEW_VERSION}`;
  return `invalid AdmissionReview: ${formatPath(path)} is missing or has the wrong type`;
}
