import type { Pod } from "../kubernetes/objects.ts";
import { findValueMistake } from "../kubernetes/pod-rules.ts";
import type { AdmissionRequest, ReviewedObject } from "../kubernetes/review.ts";
import { findTypeMistake } from "../kubernetes/schema.ts";
import { withoutImmutableEdits } from "../kubernetes/updatable.ts";
import { isPending } from "../values/awaitable.ts";
import { spend } from "../values/budget.ts";
import { HandlerError } from "../values/errors.ts";
import { countValues, isRecord, jsonEqual } from "../values/json.ts";
import { Call, type Review } from "./context.ts";
import type { Duty } from "./contract.ts";
import { errorFinding, type Decision } from "./decision.ts";
import { excused, findExcuse } from "./exceptions.ts";
import { findSizeMistake } from "./growth.ts";
import type { Mutator } from "./handler.ts";
import { excludedBy } from "./match.ts";

/** How much of the remaining time a mutator may take when others come after it. */
const SHARE_BEFORE_OTHERS = 0.75;

/** A mutator that changed the object, or broke. */
interface Step {
  duty: Duty<Mutator>;
  after: ReviewedObject;
  broke?: { error: unknown };
}

type Mutation = Decision & { object: ReviewedObject };

/** Runs mutators in order. None changes the object that it is given, so a broken one leaves no trace. */
export async function runMutators(duties: readonly Duty<Mutator>[], review: Review): Promise<Decision> {
  const { object } = review.request;
  // The API server refuses a DELETE whose answer has a patch.
  if (!object) return { findings: [], patchedBy: [], object: undefined };

  const mutation: Mutation = { findings: [], patchedBy: [], object };
  await runInTurn(duties, review, mutation);
  if (mutation.object !== object && duties.some(repeats)) {
    const restless = await repeat(duties.filter(repeats), review, mutation);
    if (restless.length > 0) return runWithout(restless, duties, review);
  }
  if (review.request.operation !== "UPDATE" || duties.every(({ handler }) => handler.skipsEditChecks))
    return mutation;
  const carried = withoutImmutableEdits(review.request, mutation.object);
  if (jsonEqual(carried, object)) return { ...mutation, patchedBy: [], object };
  return { ...mutation, object: carried };
}

function repeats({ handler }: Duty<Mutator>): boolean {
  return handler.repeats === true;
}

/** Runs mutators until a round leaves the object as it was. Returns those that still edit it when time is up. */
async function repeat(duties: Duty<Mutator>[], review: Review, mutation: Mutation): Promise<Duty<Mutator>[]> {
  let editors: string[] = [];
  // Each round can hand one mutator's edit to one that comes before it.
  for (let round = 0; round < duties.length; round++) {
    const reported = new Set(mutation.findings.map(({ handler }) => handler));
    const sound = duties.filter(({ handler }) => !reported.has(handler.name));
    const next: Mutation = { findings: mutation.findings, patchedBy: [], object: mutation.object };
    await runInTurn(sound, review, next);
    if (jsonEqual(next.object, mutation.object)) return [];
    editors = next.patchedBy;
    mutation.object = next.object;
    mutation.patchedBy = [...new Set([...mutation.patchedBy, ...editors])];
  }
  return duties.filter(({ handler }) => editors.includes(handler.name));
}

async function runWithout(
  restless: readonly Duty<Mutator>[],
  duties: readonly Duty<Mutator>[],
  review: Review,
): Promise<Decision> {
  const decision = await runMutators(
    duties.filter((duty) => !restless.includes(duty)),
    review,
  );
  const error = new HandlerError("its edits never settle");
  return {
    ...decision,
    findings: [...decision.findings, ...restless.map((duty) => errorFinding(duty, error))],
  };
}

async function runInTurn(
  duties: readonly Duty<Mutator>[],
  review: Review,
  mutation: Mutation,
): Promise<void> {
  const { request } = review;
  for (let remaining = duties; remaining.length > 0;) {
    const steps: Step[] = [];
    let { object } = mutation;
    for (const duty of remaining) {
      const { handler } = duty;
      // An object selector sees the labels that earlier mutators set, as it would in a webhook of its own.
      if (excludedBy(handler.match, handler.match.objectSelector ? { ...request, object } : request))
        continue;
      try {
        const call = new Call(duty, review);
        const { exceptions } = duty;
        const excuse = exceptions && call.metered(() => findExcuse(exceptions, { ...request, object }));
        if (excuse?.exception && !excuse.remainder) {
          mutation.findings.push(
            excused({ handler: handler.name, message: "was not run" }, excuse.exception),
          );
          continue;
        }
        const result = call.metered(() => handler.rewrite(object, call));
        const after = isPending(result)
          ? await call.settle(result, duty === duties.at(-1) ? 1 : SHARE_BEFORE_OTHERS)
          : result;
        if (!isRecord(after)) throw new HandlerError("it must return the object");
        if (after !== object) steps.push({ duty, after: (object = after) });
      } catch (error) {
        steps.push({ duty, after: object, broke: { error } });
      }
    }
    const culprit = accept(steps, review, mutation);
    // Those after an invalid edit have seen it, and run again without it.
    remaining = culprit ? remaining.slice(remaining.indexOf(culprit) + 1) : [];
  }
}

/** Adds steps to the mutation, up to the first invalid edit, whose duty it returns. */
function accept(steps: readonly Step[], review: Review, mutation: Mutation): Duty<Mutator> | undefined {
  const { request } = review;
  // Nearly always all is well, and one look at the result costs less than one at each edit.
  const edits = steps.filter(({ broke }) => !broke);
  const last = edits.at(-1);
  const allIsWell = last && edits.length > 1 && !findMistake(request, mutation.object, last);
  for (const step of steps) {
    if (step.broke) {
      mutation.findings.push(errorFinding(step.duty, step.broke.error));
      continue;
    }
    const isAccepted = allIsWell || step.duty.handler.skipsEditChecks;
    const error = isAccepted ? undefined : checkAlone(step, mutation.object, review, edits.length > 1);
    if (error !== undefined) {
      mutation.findings.push(errorFinding(step.duty, error));
      return step.duty;
    }
    mutation.object = step.after;
    mutation.patchedBy.push(step.duty.handler.name);
  }
  return undefined;
}

const STEPS_TO_CHECK_VALUE = 6;

/** The search for a culprit may read the whole object for each of many edits, and so is paid for. */
function checkAlone(step: Step, before: ReviewedObject, review: Review, isSearch: boolean): unknown {
  try {
    if (isSearch)
      new Call(step.duty, review).metered(() => spend(STEPS_TO_CHECK_VALUE * countValues(before)));
  } catch (error) {
    return error;
  }
  const mistake = findMistake(review.request, before, step);
  return mistake === undefined ? undefined : new HandlerError("invalid edit", mistake);
}

/** `failurePolicy: Ignore` does not cover an edit that makes the object invalid, so it is caught here. */
function findMistake(
  request: AdmissionRequest,
  before: ReviewedObject,
  { duty, after }: Step,
): string | undefined {
  const isPod = request.kind.kind === "Pod" && request.kind.group === "";
  const asSent = (pod: ReviewedObject): Pod => withoutImmutableEdits(request, pod) as Pod;
  try {
    return (
      findTypeMistake(before, after, isPod ? "Pod" : "any") ??
      findIdentityMistake(before, after) ??
      findSizeMistake(request.object, before, after, duty.failurePolicy) ??
      (isPod ? findValueMistake(asSent(before), asSent(after)) : undefined)
    );
  } catch {
    return "the object is malformed";
  }
}

function findIdentityMistake(before: ReviewedObject, after: ReviewedObject): string | undefined {
  if (after.kind !== before.kind || after.apiVersion !== before.apiVersion)
    return "kind and apiVersion cannot change";
  if (before.metadata && !after.metadata) return "metadata cannot be removed";
  const namespace = before.metadata?.namespace;
  if (namespace && after.metadata?.namespace !== namespace) return "metadata.namespace cannot change";
  return undefined;
}
