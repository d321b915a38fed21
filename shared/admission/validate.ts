import { subjectOf } from "../kubernetes/review.ts";
import { isPending, type Awaitable } from "../values/awaitable.ts";
import { spend } from "../values/budget.ts";
import { HandlerError } from "../values/errors.ts";
import { deepFreeze } from "../values/freeze.ts";
import { Call, type Review } from "./context.ts";
import type { Duty } from "./contract.ts";
import { errorFinding, type Decision, type Finding } from "./decision.ts";
import { excused, findExcuse, findWholeException, type Excuse, type PlacedException } from "./exceptions.ts";
import type { Mutator, Validator, Violation } from "./handler.ts";
import { excludedBy, type DutyIndex } from "./match.ts";
import { podImages, templateReview, type TemplateReview } from "./templates.ts";
import { changesOnlyMetadataOrStatus, withoutInherited } from "./updates.ts";

const NOTHING: readonly Finding[] = [];

/**
 * Runs validators together. A workload's template is judged as the pod that it would become, which is
 * why this needs the cluster's mutators.
 */
export async function runValidators(
  duties: readonly Duty<Validator>[],
  review: Review,
  mutators: DutyIndex<Mutator>,
): Promise<Decision> {
  const results: Awaitable<readonly Finding[]>[] = [];
  let template: ReturnType<typeof templateReview> | undefined;
  for (const duty of duties) {
    const findings =
      duty.role === "templates"
        ? (template ??= templateReview(review, mutators))
            .then((pod) => judgeTemplate(duty, pod, mutators))
            .catch((error: unknown) => [errorFinding(duty, error)])
        : judge(duty, review, mutators);
    if (findings !== NOTHING) results.push(findings);
  }
  const findings: Finding[] = [];
  for (const result of results)
    for (const finding of isPending(result) ? await result : result) findings.push(finding);
  return { findings, patchedBy: [], object: review.request.object ?? undefined };
}

/** Reports only what holds whichever mutators the pod turns out to meet. */
async function judgeTemplate(
  duty: Duty<Validator>,
  pod: TemplateReview | undefined,
  mutators: DutyIndex<Mutator>,
): Promise<readonly Finding[]> {
  if (pod === undefined) return NOTHING;
  const findings = await judge(duty, pod.certain, mutators);
  const otherwise =
    pod.possible && findings.length > 0 ? await judge(duty, pod.possible, mutators) : findings;
  const certain = messagesOf(otherwise.filter(({ exception }) => !exception));
  return findings
    .filter(({ message, error, exception }) => error !== undefined || exception || certain.has(message))
    .map(pod.relocate);
}

/** Stays synchronous for a synchronous handler: a promise and a timer would cost more than most handlers. */
function judge(
  duty: Duty<Validator>,
  review: Review,
  mutators: DutyIndex<Mutator>,
): Awaitable<readonly Finding[]> {
  if (excludedBy(duty.handler.match, review.request)) return NOTHING;
  const { exceptions } = duty;
  if (!exceptions) return findingsOf(duty, review);
  const whole = findWholeException(exceptions, review.request);
  if (whole) return whollyExcused(duty, review, whole);
  const findings = findingsOf(duty, review);
  // A handler may pass an update because the old object broke it too, though only in a container that is excused.
  if (findings === NOTHING && review.request.operation !== "UPDATE") return findings;
  return withImagesExcused(duty, review, mutators, findings).catch((error: unknown) => [
    errorFinding(duty, error),
  ]);
}

/** The handler runs only to record what was excused, so it must not spend the steps of those that can refuse. */
async function whollyExcused(
  duty: Duty<Validator>,
  review: Review,
  exception: PlacedException,
): Promise<readonly Finding[]> {
  const findings = await findingsOf({ ...duty, failurePolicy: "Ignore" }, review);
  return findings.map((finding) => excused(finding, exception));
}

/** Where only some containers are excused, the rest are judged again: a handler may have stopped at its first violation. */
async function withImagesExcused(
  duty: Duty<Validator>,
  review: Review,
  mutators: DutyIndex<Mutator>,
  pending: Awaitable<readonly Finding[]>,
): Promise<readonly Finding[]> {
  const findings = await pending;
  const exceptions = duty.exceptions ?? [];
  if (exceptions.every(({ image }) => image === undefined)) return findings;
  const images = await podImages(review, mutators);
  const excuse = new Call(duty, review).metered(() => findExcuse(exceptions, review.request, images));
  if (!excuse) return findings;
  const { exception } = excuse;
  const standing = await findingsBeyond(excuse, duty, review);
  const stands = messagesOf(standing);
  const found = messagesOf(findings);
  return [
    ...findings.map((finding) =>
      !exception || stands.has(finding.message) ? finding : excused(finding, exception),
    ),
    ...standing.filter(({ message }) => !found.has(message)),
  ];
}

async function findingsBeyond(
  { remainder, wasWhollyExcused }: Excuse,
  duty: Duty<Validator>,
  review: Review,
): Promise<readonly Finding[]> {
  if (!remainder) return NOTHING;
  const findings = await findingsOf(duty, { ...review, request: remainder });
  if (findings.length > 0 || !wasWhollyExcused || !duty.handler.judgesOldViolators) return findings;
  // It may have passed the update for what the old object already did, which only its exception allowed.
  const creation = { ...remainder, operation: "CREATE" as const, oldObject: null };
  const asNew = await findingsOf(duty, { ...review, request: creation });
  return asNew.filter(({ error, isPastLimit }) => error === undefined || isPastLimit);
}

function messagesOf(findings: readonly Finding[]): Set<string> {
  return new Set(findings.map(({ message }) => message));
}

function findingsOf(duty: Duty<Validator>, review: Review): Awaitable<readonly Finding[]> {
  try {
    const violations = violationsOf(duty, review);
    if (!isPending(violations) && violations.length === 0) return NOTHING;
    return report(duty, review, violations);
  } catch (error) {
    return [errorFinding(duty, error)];
  }
}

async function report(
  duty: Duty<Validator>,
  review: Review,
  result: Awaitable<readonly Violation[]>,
): Promise<readonly Finding[]> {
  try {
    let violations = await result;
    if (
      violations.length > 0 &&
      !duty.handler.judgesOldViolators &&
      changesOnlyMetadataOrStatus(review.request)
    ) {
      violations = await withoutInherited(
        violations,
        review.request,
        duty.handler.match,
        (request) => violationsOf(duty, { ...review, request }),
        (steps) => new Call(duty, review).metered(() => spend(steps)),
      );
    }
    return violations.map(({ message, path }) => ({
      handler: duty.handler.name,
      effect: duty.mode,
      message,
      path,
    }));
  } catch (error) {
    return [errorFinding(duty, error)];
  }
}

function violationsOf(duty: Duty<Validator>, review: Review): Awaitable<readonly Violation[]> {
  // No validator may see another's edit.
  if (!duty.handler.neverEdits && !Object.isFrozen(review.request)) deepFreeze(review.request);
  const call = new Call(duty, review);
  const result = call.metered(() => duty.handler.validate(subjectOf(review.request), call));
  return isPending(result) ? call.settle(result).then(asViolations) : asViolations(result);
}

/** A validator that forgets to return must not look like one that found nothing. */
function asViolations(result: unknown): readonly Violation[] {
  if (!Array.isArray(result)) {
    throw new HandlerError(
      `it must return an array of violations, not ${result === null ? "null" : typeof result}`,
    );
  }
  for (const violation of result as (Partial<Violation> | undefined)[]) {
    if (typeof violation?.message !== "string" || typeof (violation.path ?? "") !== "string") {
      throw new HandlerError("each violation must be an object with a message, and optionally a path");
    }
  }
  return result as Violation[];
}
