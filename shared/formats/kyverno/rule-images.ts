// The images of an object that a `verifyImages` rule is about.

import type { PodSpec } from "../../kubernetes/objects.ts";
import { imagesOf, TEMPLATE_PATHS, templateOf, type WorkloadKind } from "../../kubernetes/pods.ts";
import { QueryError } from "../../languages/jmespath/compile.ts";
import { toText } from "../../languages/jmespath/functions.ts";
import { paid } from "../../values/budget.ts";
import { isRecord, own, valueAt, type Path } from "../../values/json.ts";
import { wildcardMatches } from "../../values/wildcard.ts";
import { fitsAny, imageInfoOf } from "../images/names.ts";
import type { Extractor, ImageRule, ImageSelection } from "./body.ts";
import type { Scope } from "./scope.ts";
import type { Fill, Templates } from "./templates.ts";

export interface RuleImage {
  image: string;
  path: Path;
}

export function compileExtraction(
  { extractors }: Pick<ImageRule, "extractors">,
  templates: Templates,
): Fill<RuleImage[]> {
  return (scope) => {
    const { request, isTemplate } = scope.evaluation;
    const { object } = request;
    if (!object) return [];
    const { kind } = request.kind;
    const custom = own(extractors, isTemplate ? "Pod" : kind);
    if (custom) return custom.flatMap((extractor) => extract(extractor, object, scope, templates));
    const template = isTemplate ? undefined : templateOf(kind, object);
    if (!template && !isTemplate && kind !== "Pod") return [];
    const prefix = template ? TEMPLATE_PATHS[kind as WorkloadKind] : [];
    return paid(imagesOf({ spec: ((template ?? object).spec ?? {}) as PodSpec })).flatMap(({ image, path }) =>
      image ? [{ image, path: [...prefix, ...path] }] : [],
    );
  };
}

function extract(
  { steps, jmesPath }: Extractor,
  object: object,
  scope: Scope,
  templates: Templates,
): RuleImage[] {
  let paths: Path[] = [[]];
  for (const step of steps) {
    paths = paid(paths).flatMap((path) => {
      const keys = step === "*" ? keysOf(valueAt(object, path)) : [step];
      return keys.map((key) => [...path, key]);
    });
  }
  const search = jmesPath === undefined ? undefined : templates.search(jmesPath)(scope);
  return paths.flatMap((path) => {
    const written = valueAt(object, path);
    if (typeof written !== "string" || written.trim() === "") return [];
    const image = search ? search(written) : written;
    if (typeof image !== "string") throw new QueryError("an image extractor's jmesPath must give a string");
    return [{ image, path }];
  });
}

function keysOf(value: unknown): (string | number)[] {
  if (Array.isArray(value)) return [...value.keys()];
  return isRecord(value) ? Object.keys(value) : [];
}

/** An update that leaves an image where it was starts nothing new. */
export function isUnchanged({ path }: RuleImage, { evaluation: { request } }: Scope): boolean {
  return valueAt(request.oldObject, path) === valueAt(request.object, path);
}

export function compileSelection(
  { references, skipped }: ImageSelection,
  templates: Templates,
): Fill<(one: RuleImage) => boolean> {
  const listsOf = templates.value([references, skipped]);
  return (scope) => {
    const [wanted = [], unwanted = []] = (listsOf(scope) as unknown[][]).map((list) =>
      list.flat().map(toText),
    );
    return ({ image }) => {
      // Only the exact spelling is spared: beside a digest, a tag can say anything.
      const spelling = imageInfoOf(image)?.reference ?? image;
      return fitsAny(wanted, image) && !unwanted.some((pattern) => wildcardMatches(pattern, spelling));
    };
  };
}
