import { formatImage, parseImage } from "../kubernetes/images.ts";
import type { Pod } from "../kubernetes/objects.ts";
import { imagesOf, TEMPLATE_PATHS, templateOf, type WorkloadKind } from "../kubernetes/pods.ts";
import { namespaceInScope, subjectOf, type AdmissionRequest } from "../kubernetes/review.ts";
import { isExhaustion, spend } from "../values/budget.ts";
import { groupBy } from "../values/collections.ts";
import { valueAt, withValue } from "../values/json.ts";
import { wildcardMatches } from "../values/wildcard.ts";
import { refersTo, type Cluster } from "./config.ts";
import type { Finding } from "./decision.ts";
import type { Handler } from "./handler.ts";

/** One, or any of several. `*` stands for any text, except in `cluster`. */
type Patterns = string | readonly string[];

/** Excuses some requests from some handlers. Every field that is given must hold. */
export interface Exception {
  /** A policy's name covers all of its rules. */
  handler: Patterns;
  /** Names, or `label=value`. */
  cluster?: Patterns;
  namespace?: Patterns;
  /** Whoever writes an object chooses its name, so this needs `namespace` or `user`. */
  name?: Patterns;
  /** Excuses the containers and volumes with these images, and no others beside them. It needs `namespace` or `user`. */
  image?: Patterns;
  user?: Patterns;
  reason: string;
  /** A date or time in ISO 8601, from which it no longer holds. */
  expires?: string;
}

export interface PlacedException extends Exception {
  /** In the config's list. */
  index: number;
}

function allows(patterns: Patterns | undefined, ...texts: (string | undefined)[]): boolean {
  return (
    patterns === undefined ||
    [patterns]
      .flat()
      .some((pattern) => texts.some((text) => text !== undefined && wildcardMatches(pattern, text)))
  );
}

export function exceptionsFor(
  all: readonly Exception[],
  { name, partOf }: Pick<Handler, "name" | "partOf">,
  cluster: Cluster,
): PlacedException[] {
  return all
    .map((exception, index) => ({ ...exception, index }))
    .filter(
      (one) =>
        allows(one.handler, name, partOf) &&
        (one.cluster === undefined || [one.cluster].flat().some((reference) => refersTo(reference, cluster))),
    );
}

export interface Excuse {
  /** Absent when only the old object had an excused image. */
  exception?: PlacedException;
  /** What must still be judged: the request without its excused containers and image volumes. */
  remainder?: AdmissionRequest;
  /** The old object broke no rule, whatever a validator makes of it, because all of it was excused. */
  wasWhollyExcused?: boolean;
}

/** The images that a workload's pods will have. */
export interface PodImages {
  /** What each image of the template may become. */
  rewrites: ReadonlyMap<Image, readonly Image[]>;
  /** Those that mutators add. */
  added: readonly Image[];
}

/** One that excuses the request whatever its images are. */
export function findWholeException(
  exceptions: readonly PlacedException[],
  request: AdmissionRequest,
): PlacedException | undefined {
  return exceptions.find((one) => one.image === undefined && holds(one, request));
}

export function findExcuse(
  exceptions: readonly PlacedException[],
  request: AdmissionRequest,
  inPods?: PodImages,
): Excuse | undefined {
  const whole = findWholeException(exceptions, request);
  if (whole) return { exception: whole };
  const holding = exceptions.filter((one) => one.image !== undefined && holds(one, request));
  if (holding.length === 0) return undefined;
  const excusing = (written: Image): PlacedException | undefined =>
    holding.find(({ image: patterns = [] }) =>
      (inPods?.rewrites.get(written) ?? [written]).some((image) => allowsImage(patterns, image)),
    );
  try {
    return excuseImages(request, excusing, inPods?.added);
  } catch (error) {
    if (isExhaustion(error)) throw error;
    // A custom resource may share a workload's kind but not its shape. What cannot be read is not excused.
    return undefined;
  }
}

function holds({ namespace, name, user, expires }: Exception, request: AdmissionRequest): boolean {
  const { metadata } = subjectOf(request);
  // An object that is in no namespace is excused by its name, together with the namespace `*`.
  const within = namespaceInScope(request) ?? (name === undefined ? undefined : "");
  return (
    (expires === undefined || Date.now() < Date.parse(expires)) &&
    allows(namespace, within) &&
    allows(name, metadata?.name || request.name || metadata?.generateName) &&
    allows(user, request.userInfo?.username)
  );
}

type Image = string | undefined;

function excuseImages(
  request: AdmissionRequest,
  excusing: (image: Image) => PlacedException | undefined,
  added: readonly Image[] = [],
): Excuse | undefined {
  const { kind } = request.kind;
  const exceptionsIn = (object: unknown): (PlacedException | undefined)[] => {
    const pod = kind === "Pod" ? (object as Pod | undefined) : templateOf(kind, object);
    return pod?.spec ? imagesOf(pod as Pod).map(({ image }) => excusing(image)) : [];
  };
  const isWhole = (all: unknown[]): boolean => all.length > 0 && all.every(Boolean) && added.every(excusing);
  const now = exceptionsIn(subjectOf(request));
  const before = request.operation === "UPDATE" ? exceptionsIn(request.oldObject) : [];
  const exception = now.find(Boolean);
  if (isWhole(now)) return { exception };
  if (!exception && !before.some(Boolean)) return undefined;

  const podPath = kind === "Pod" ? [] : TEMPLATE_PATHS[kind as WorkloadKind];
  const rest = (object: AdmissionRequest["object"]): AdmissionRequest["object"] =>
    object && withValue(object, podPath, withoutImages(valueAt(object, podPath) as Pod, excusing));
  return {
    exception,
    wasWhollyExcused: isWhole(before),
    remainder: { ...request, object: rest(request.object), oldObject: rest(request.oldObject) },
  };
}

/** The pod without the containers and volumes whose images are excused. */
function withoutImages(pod: Pod, isExcused: (image: Image) => unknown): Pod {
  const dropped = imagesOf(pod).filter(({ image }) => isExcused(image));
  let rest = pod;
  for (const [list, images] of groupBy(dropped, (placed) => placed.list)) {
    const indexes = new Set(images.map(({ index }) => index));
    const kept = pod.spec[list]?.filter((_, index) => !indexes.has(index));
    rest = withValue(rest, ["spec", list], kept);
  }
  return rest;
}

const STEPS_TO_READ_IMAGE = 40;

/**
 * A pattern is read as an image is: one that names no registry is about Docker Hub, and one without a slash
 * about its official images. The registry is matched on its own, so that no `*` reaches from a host into a
 * path, or the reverse.
 */
function allowsImage(patterns: Patterns, image: Image): boolean {
  spend(STEPS_TO_READ_IMAGE);
  const parsed = parseImage(image);
  if (!parsed) return false;
  const path = formatImage(parsed).slice(`${parsed.registry}/`.length);
  return [patterns].flat().some((pattern) => {
    const { registry, path: wanted } = patternPartsOf(pattern);
    if (parsed.registry !== "docker.io")
      return registry !== undefined && allows(registry, parsed.registry) && allows(wanted, path);
    if (!allows(registry, "docker.io", "index.docker.io")) return false;
    const official = /^library\/([^/]+)$/.exec(path)?.[1];
    return allows(wanted, official, pattern.includes("/") ? path : undefined);
  });
}

export function patternPartsOf(pattern: string): { registry?: string; path: string } {
  const [first = "", ...steps] = pattern.split("/");
  const namesRegistry = steps.length > 0 && /^(?:\*|localhost\*?)$|[.:]/.test(first);
  return namesRegistry ? { registry: first, path: steps.join("/") } : { path: pattern };
}

export function excused(finding: Omit<Finding, "effect">, { index, reason }: PlacedException): Finding {
  return { ...finding, effect: "audit", exception: { index, reason } };
}
