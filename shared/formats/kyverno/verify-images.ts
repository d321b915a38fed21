// A `verifyImages` rule. Kyverno verifies while it mutates, and leaves an annotation for its validator to believe.
// Here the mutator only pins, and the validator verifies what is in the object.

import type { Violation } from "../../admission/handler.ts";
import type { Claim, Evidence } from "../../admission/images.ts";
import { parseImage } from "../../kubernetes/images.ts";
import type { ReviewedObject } from "../../kubernetes/review.ts";
import { pinImages } from "../../lookups/images/registry.ts";
import { whyUntrusted } from "../../lookups/images/signatures.ts";
import { formatPath, isRecord } from "../../values/json.ts";
import type { Modules } from "../common/modules.ts";
import { imageInfoOf } from "../images/names.ts";
import { claimsBy, inquire, type Inquiry, type Signer } from "../images/signers.ts";
import { isMet, signersIn, withKeys } from "./attestors.ts";
import type { AttestorSet, ImageCheck, ImageRule } from "./body.ts";
import { compileConditions } from "./conditions.ts";
import { compileExtraction, compileSelection, isUnchanged, type RuleImage } from "./rule-images.ts";
import type { Scope } from "./scope.ts";
import type { Fill, Templates } from "./templates.ts";
import { compileCheck, type Judge } from "./validate.ts";

export function compilePinning(rule: ImageRule, templates: Templates): Fill<ReviewedObject> {
  const imagesIn = compileExtraction(rule, templates);
  const selections = rule.checks
    .filter(({ pins }) => pins)
    .map((check) => compileSelection(check, templates));
  return (scope) => {
    const { call, wait, request } = scope.evaluation;
    const tests = selections.map((selection) => selection(scope));
    const tagged = imagesIn(scope)
      .filter((one) => !isUnchanged(one, scope) && tests.some((test) => test(one)))
      .flatMap(({ image, path }) => {
        const info = imageInfoOf(image);
        return info && !info.digest ? [{ image: info.reference, path }] : [];
      });
    const object = request.object!;
    return tagged.length === 0 ? object : wait(JSON.stringify(tagged), () => pinImages(call, object, tagged));
  };
}

/** `coveredOld` says whether the rule applied to the stored object, and so has seen its images. */
export function compileVerification(
  rule: ImageRule,
  templates: Templates,
  modules: Modules,
  coveredOld: Fill<boolean>,
): Judge {
  const imagesIn = compileExtraction(rule, templates);
  const checks = rule.checks.map((check) => ({
    selection: compileSelection(check, templates),
    verify: compileImageCheck(check, templates, modules),
  }));
  return (scope) => {
    let images = imagesIn(scope);
    if (scope.evaluation.request.oldObject && coveredOld(scope))
      images = images.filter((one) => !isUnchanged(one, scope));
    const selected = checks.map(({ selection, verify }) => ({
      verify,
      images: images.filter(selection(scope)),
    }));
    const applying = selected.filter((check) => check.images.length > 0);
    if (applying.length === 0) return undefined;
    const problems = applying.flatMap((check) => check.verify(check.images, scope));
    // An outage alone is for the failure policy to decide. It must not hide a refusal.
    const outage = problems[0]?.outage;
    if (outage && problems.every((problem) => problem.outage)) throw outage;
    return problems.map(({ message, path }) => ({ message, path }));
  };
}

type Problem = Violation & { outage?: Error };

function compileImageCheck(
  check: ImageCheck,
  templates: Templates,
  modules: Modules,
): (images: readonly RuleImage[], scope: Scope) => Problem[] {
  const setsOf = templates.value([check.attestors, ...check.attestations.map(({ attestors }) => attestors)]);
  const judge = compileJudgement(check, templates, modules);

  return (images, scope) => {
    const { evaluation } = scope;
    const sets = (setsOf(scope) as AttestorSet[][]).map((list) =>
      list.map((set) => withKeys(set, evaluation)),
    );
    const signers = sets.flat().flatMap(signersIn);
    const problemsOf = (
      some: readonly RuleImage[],
      isFresh: boolean,
    ): (RuleImage & { problem: Problem })[] => {
      const inquiries = inquire(
        evaluation,
        some.map(({ image }) => image),
        signers,
        isFresh,
      );
      return some.flatMap((one, index) => {
        const inquiry = inquiries[index]!;
        const reason = inquiry.failure
          ? `cannot be verified: ${inquiry.failure.message}`
          : judge(
              sets,
              evidenceBySigner(signers, inquiry),
              scope.with("image", () => imageInfoOf(one.image)),
            );
        if (reason === undefined) return [];
        const outage = inquiry.failure && inquiry.isOutage ? inquiry.failure : undefined;
        return [
          {
            ...one,
            problem: { message: `the image ${inquiry.image} ${reason}`, path: formatPath(one.path), outage },
          },
        ];
      });
    };
    const doubtful = signers.length === 0 ? [] : problemsOf(images, check.skipsCache);
    const unreachable = doubtful.filter(({ problem }) => problem.outage);
    const refused = [
      ...unreachable,
      ...problemsOf(
        doubtful.filter(({ problem }) => !problem.outage),
        true,
      ),
    ];
    const refusedPaths = new Set(refused.map(({ path }) => path));
    const unpinned = images.filter(
      ({ image, path }) => check.needsDigest && !refusedPaths.has(path) && !parseImage(image)?.digest,
    );
    return [
      ...refused.map(({ problem }) => problem),
      ...unpinned.map(({ image, path }) => ({
        message: `the image ${image} has no digest, and its tag could move; ${check.pins ? "try again, or " : ""}add one`,
        path: formatPath(path),
      })),
    ];
  };
}

type EvidenceOf = (signer: Signer) => Evidence;

function evidenceBySigner(
  signers: readonly Signer[],
  { evidence }: Inquiry & { failure?: undefined },
): EvidenceOf {
  return (signer) => evidence[signers.indexOf(signer)]!;
}

/** Completes "the image …" for one that is refused. `sets` are those for signatures, and then each attestation's. */
type Judgement = (sets: readonly AttestorSet[][], evidenceOf: EvidenceOf, scope: Scope) => string | undefined;

function compileJudgement(check: ImageCheck, templates: Templates, modules: Modules): Judgement {
  const conditions = check.attestations.map((one) =>
    one.conditions.map((all) => compileConditions(all, templates, false)),
  );
  const denial = check.validate && compileCheck(check.validate, check.validate.message ?? "", templates);

  return ([forSignatures = [], ...forAttestations], evidenceOf, outer) => {
    const claimsOf = (signer: Signer): Claim[] => claimsBy(signer, evidenceOf(signer), modules);
    const hasSigned = (signer: Signer): boolean => claimsOf(signer).length > 0;
    const whyUnmet = (sets: readonly AttestorSet[], type?: string): string | undefined => {
      const unmet = sets.find((set) => !isMet(set, hasSigned));
      if (!unmet) return undefined;
      const signers = signersIn(unmet);
      if (signers.some(hasSigned)) return `is signed by too few of the attestors${type ? ` of ${type}` : ""}`;
      return whyUntrusted(signers.map(evidenceOf), type);
    };

    const unsigned = whyUnmet(forSignatures);
    if (unsigned) return unsigned;
    let scope = outer;
    for (const [index, { name, type }] of check.attestations.entries()) {
      const sets = forAttestations[index] ?? [];
      const unattested = whyUnmet(sets, type);
      if (unattested) return unattested;
      const passes = ({ statement }: Claim): boolean =>
        conditions[index]!.every(
          (holds) => isRecord(statement?.predicate) && holds(scope.withFields(statement.predicate)),
        );
      // As in Kyverno, all of an attestor's statements of the type must pass.
      if (!sets.every((set) => isMet(set, (signer) => hasSigned(signer) && claimsOf(signer).every(passes))))
        return `has an attestation of the type ${type} that does not meet the conditions`;
      const [first] = sets.flatMap(signersIn).flatMap(claimsOf);
      if (name) scope = scope.with(name, () => first?.statement?.predicate);
    }
    const [denied] = denial?.(scope, undefined) ?? [];
    return denied && `is refused: ${denied.message}`;
  };
}
