// Kyverno's ImageValidatingPolicy: a CEL policy that is given the object's images, and a mutator that pins them.

import type { FailurePolicy, Violation } from "../../admission/handler.ts";
import { parseImage } from "../../kubernetes/images.ts";
import type { PodSpec } from "../../kubernetes/objects.ts";
import {
  CONTAINER_LISTS,
  imagesOf,
  TEMPLATE_PATHS,
  templateOf,
  type WorkloadKind,
} from "../../kubernetes/pods.ts";
import type { ReviewedObject } from "../../kubernetes/review.ts";
import { selectorMatches } from "../../kubernetes/selectors.ts";
import { attempt, type Evaluate } from "../../languages/cel/macros.ts";
import { pinImages } from "../../lookups/images/registry.ts";
import { paid } from "../../values/budget.ts";
import { HandlerError } from "../../values/errors.ts";
import { valueAt, withValue, type Path } from "../../values/json.ts";
import { wildcardMatches } from "../../values/wildcard.ts";
import { isPodRequest } from "../common/autogen.ts";
import type { Runner } from "../common/policy.ts";
import { fitsAny, imageInfoOf } from "../images/names.ts";
import type { Signer } from "../images/signers.ts";
import type { CelBody, ImageBody, Program } from "./body.ts";
import type { CelModules, Extension, Scope } from "./environment.ts";
import { runPolicy } from "./format.ts";
import { imageFunctions, type ImageScope, type Verification } from "./image-functions.ts";
import { CelRules } from "./rules.ts";

type ReferenceScope = Scope & { ref?: string };

/** With `ref`, for the expressions of `matchImageReferences`. */
export function imageExtension(modules: CelModules): Extension {
  const { macro, globals } = imageFunctions(modules);
  return { macro, globals: { ...globals, ref: ({ ref = "" }: ReferenceScope) => ref } };
}

interface Listed {
  list: string;
  image: string;
  /** Only of a pod's own images. */
  path?: Path;
}

class ImageRules extends CelRules {
  readonly #body: ImageBody;
  readonly #isAutogen: boolean;
  readonly #matchers: Evaluate<Scope>[];
  readonly #extractors: { name: string; evaluate: Evaluate<Scope> }[];
  readonly #attestors: { name: string; signerIn: (scope: Scope) => Signer }[];

  constructor(body: CelBody, modules: CelModules) {
    super(body, modules, imageExtension(modules));
    const compile = ({ tree }: Program): Evaluate<Scope> => this.compiler.compile(tree);
    this.#body = body.images!;
    this.#isAutogen = body.autogen === true;
    this.#matchers = this.#body.matchers.map(compile);
    this.#extractors = this.#body.extractors.map(({ name, expression }) => ({
      name,
      evaluate: compile(expression),
    }));
    this.#attestors = this.#body.attestors.map(({ name, signer, computed }) => {
      const fields = computed.map(({ path, expression }) => ({ path, evaluate: compile(expression) }));
      const signerIn = (scope: Scope): Signer =>
        fields.reduce((result, { path, evaluate }) => {
          const text = evaluate(scope);
          if (typeof text !== "string")
            throw new HandlerError(`an expression of the attestor ${name} must give a string`);
          return withValue(result, path, text);
        }, signer);
      return { name, signerIn };
    });
  }

  override mutate(scope: Scope): ReviewedObject {
    const object = scope.object!;
    const tagged = this.#podImagesIn(scope).flatMap(({ image, path = [] }) => {
      const info = imageInfoOf(image);
      const isNew = valueAt(scope.request.oldObject, path) !== image;
      return info && !info.digest && isNew && this.#matches(image, scope)
        ? [{ image: info.reference, path }]
        : [];
    });
    if (tagged.length === 0) return object;
    return scope.wait(JSON.stringify(tagged), () => pinImages(scope.call, object, tagged));
  }

  override validate(scope: Scope, failurePolicy: FailurePolicy | undefined): Violation[] {
    const all = this.#imagesIn(scope);
    const matched = all.filter(({ image }) => this.#matches(image, scope));
    const stored = this.#storedImages(scope);
    const added = matched.filter(({ image }) => !stored.has(image));
    const judged = this.#body.isAboutImagesAlone ? added : matched;
    let violations = this.#judge(scope, judged, failurePolicy, false);
    if (violations.length > 0) violations = this.#judge(scope, judged, failurePolicy, true);
    if (violations.length > 0 || !this.#body.needsDigest) return violations;
    return added
      .filter(({ image }) => !parseImage(image)?.digest)
      .map(({ image }) => ({ message: `the image ${image} has no digest, and its tag could move` }));
  }

  #judge(
    outer: Scope,
    listed: readonly Listed[],
    failurePolicy: FailurePolicy | undefined,
    isFresh: boolean,
  ): Violation[] {
    const scope: ImageScope = { ...outer, values: [] };
    const lists = [...CONTAINER_LISTS, ...this.#extractors.map(({ name }) => name)];
    const imagesOfList = (name: string): string[] =>
      listed.filter(({ list }) => list === name).map(({ image }) => image);
    const verification: Verification = {
      images: Object.fromEntries(lists.map((name) => [name, imagesOfList(name)])),
      attestors: Object.fromEntries(
        this.#attestors.map(({ name, signerIn }) => [name, () => signerIn(scope)]),
      ),
      attestations: this.#body.attestations,
      isFresh,
      verified: new Set(),
      reasons: new Set(),
      statements: new Map(),
    };
    scope.verification = verification;
    let violations = super.validate(scope, failurePolicy);
    if (violations.length === 0 && this.#body.isRequired) {
      const missed = new Set(
        listed.map(({ image }) => image).filter((image) => !verification.verified.has(image)),
      );
      violations = [...missed].map((image) => ({ message: `no validation has verified the image ${image}` }));
    }
    const reasons = [...verification.reasons].slice(0, 5).join("; ");
    return violations.map(({ message }) => ({ message: reasons ? `${message}: ${reasons}` : message }));
  }

  /** Those of the stored object, if the policy applied to it. */
  #storedImages(update: Scope): Set<string> {
    const { oldObject } = update.request;
    if (!oldObject || !selectorMatches(this.#body.objectSelector, oldObject.metadata?.labels))
      return new Set();
    const scope = { ...update, object: oldObject, values: [] };
    return new Set(this.meetsConditions(scope) ? this.#imagesIn(scope).map(({ image }) => image) : []);
  }

  #imagesIn(scope: Scope): Listed[] {
    const custom = this.#extractors.flatMap(({ name, evaluate }) => {
      const images = attempt(evaluate, scope);
      if (!Array.isArray(images) || !images.every((image) => typeof image === "string"))
        throw new HandlerError(`the expression for images.${name} must give a list of strings`);
      return images.map((image) => ({ list: name, image }));
    });
    const replaced = new Set(this.#extractors.map(({ name }) => name));
    return [...this.#podImagesIn(scope).filter(({ list }) => !replaced.has(list)), ...custom];
  }

  #podImagesIn({ object, request }: Scope): Listed[] {
    const isPod = this.#isAutogen || isPodRequest(request);
    const template = isPod ? undefined : templateOf(request.kind.kind, object);
    const spec = isPod ? object?.spec : template?.spec;
    const prefix = template ? TEMPLATE_PATHS[request.kind.kind as WorkloadKind] : [];
    return paid(imagesOf({ spec: (spec ?? {}) as PodSpec })).flatMap(({ image, list, path }) =>
      // Kyverno has no list for image volumes, and so would let them by.
      image ? [{ list: list === "volumes" ? "containers" : list, image, path: [...prefix, ...path] }] : [],
    );
  }

  #matches(image: string, scope: Scope): boolean {
    const { globs } = this.#body;
    if (globs.length + this.#matchers.length === 0) return true;
    if (globs.some((glob) => wildcardMatches(glob, image)) || fitsAny(globs, image)) return true;
    const about: ReferenceScope = { ...scope, ref: image };
    return this.#matchers.some((evaluate) => {
      const result = attempt(evaluate, about);
      if (typeof result !== "boolean") throw new HandlerError("an expression of matchImageReferences failed");
      return result;
    });
  }
}

export const imagePolicy: Runner<CelBody, CelModules> = (policy, modules) =>
  runPolicy(policy, modules, new ImageRules(policy.body, modules));
