// The variables that a rule's expressions can read.

import type { Call } from "../../admission/context.ts";
import { CONTAINER_LISTS, imagesOf, templateOf } from "../../kubernetes/pods.ts";
import type { AdmissionRequest, ReviewedObject } from "../../kubernetes/review.ts";
import { LazyRecord } from "../../languages/jmespath/compile.ts";
import { reshaped, type Source } from "../../languages/jmespath/sources.ts";
import { groupBy } from "../../values/collections.ts";
import { HandlerError } from "../../values/errors.ts";
import { own, valueAt, withValue, type JsonRecord } from "../../values/json.ts";
import type { GlobalReader } from "../common/global-entries.ts";
import type { Wait } from "../common/waiting.ts";
import type * as imageMetadata from "../images/metadata.ts";
import { imageInfoOf } from "../images/names.ts";
import { rolesOf } from "./roles.ts";

/** One run of one rule. */
export interface Evaluation {
  call: Call;
  wait: Wait;
  /** With a workload's template in a pod's place, where the rule is about pods. */
  request: AdmissionRequest & { workload?: ReviewedObject };
  isTemplate: boolean;
  confinedTo: string | undefined;
  /** A test suite's values, by dotted name. */
  given: Readonly<JsonRecord> | undefined;
  readsRoles: boolean;
  imageMetadata: typeof imageMetadata | undefined;
  readGlobal: GlobalReader | undefined;
}

/** Each scope adds one variable to its parent's, and works it out on first use. */
export class Scope extends LazyRecord {
  readonly #evaluation: Evaluation;
  readonly #parent: Scope | undefined;
  readonly #name: string | undefined;
  #load: (() => unknown) | undefined;
  #value: unknown;
  readonly #sources: (() => Source[]) | undefined;

  constructor(
    evaluation: Evaluation,
    parent?: Scope,
    name?: string,
    load?: () => unknown,
    sources?: () => Source[],
  ) {
    super();
    this.#evaluation = evaluation;
    this.#parent = parent;
    this.#name = name;
    this.#load = load;
    this.#sources = sources;
  }

  get evaluation(): Evaluation {
    return this.#evaluation;
  }

  /** A dotted name sets a field of a variable. `sources` are the parts of the request that its text is from. */
  with(name: string, load: () => unknown, sources?: () => Source[]): Scope {
    if (!name.includes(".")) return new Scope(this.#evaluation, this, name, load, sources);
    const steps = [...name.matchAll(/"([^"]*)"|[^.]+/g)];
    const [root = "", ...path] = steps.map(([whole, quoted]) => quoted ?? whole);
    return new Scope(
      this.#evaluation,
      this,
      root,
      () => withValue(this.get(root), path, load()),
      sources && (() => [...this.sourcesOf(root), ...reshaped(sources())]),
    );
  }

  /** Each of a record's fields is a variable, unless there is one of that name already. */
  withFields(record: JsonRecord): Scope {
    return new FieldScope(this, record);
  }

  withElement(element: unknown, index: number, nesting: number, listSources: () => Source[]): Scope {
    return new ElementScope(this, element, index, nesting, listSources);
  }

  /** The parts of the request that a variable's text can be from. */
  sourcesOf(name: string): Source[] {
    if (name === this.#name && this.#sources) return this.#sources();
    if (this.#parent && name !== this.#name) return this.#parent.sourcesOf(name);
    return name === "request" || name === "images" ? [{ root: this.get(name), path: [] }] : [];
  }

  get(name: string): unknown {
    if (name !== this.#name) return this.#parent?.get(name);
    if (this.#load) this.#value = this.#load();
    this.#load = undefined;
    return this.#value;
  }
}

class RootScope extends Scope {
  #request: object | undefined;
  #images: JsonRecord | undefined;

  override get(name: string): unknown {
    const { request } = this.evaluation;
    if (name === "request") return (this.#request ??= requestOf(this.evaluation));
    if (name === "images")
      return (this.#images ??= describeImages(request.object ?? request.oldObject ?? {}));
    return serviceAccountPart(name, request);
  }
}

class FieldScope extends Scope {
  readonly #record: JsonRecord;

  constructor(parent: Scope, record: JsonRecord) {
    super(parent.evaluation, parent);
    this.#record = record;
  }

  override get(name: string): unknown {
    return super.get(name) ?? own(this.#record, name);
  }
}

class ElementScope extends Scope {
  readonly #element: unknown;
  readonly #index: number;
  readonly #nesting: number;
  readonly #listSources: () => Source[];

  constructor(parent: Scope, element: unknown, index: number, nesting: number, listSources: () => Source[]) {
    super(parent.evaluation, parent);
    this.#element = element;
    this.#index = index;
    this.#nesting = nesting;
    this.#listSources = listSources;
  }

  override sourcesOf(name: string): Source[] {
    if (name !== "element" && name !== `element${this.#nesting}`) return super.sourcesOf(name);
    return this.#listSources().length > 0 ? [{ root: this.#element, path: [] }] : [];
  }

  override get(name: string): unknown {
    if (name === "element" || name === `element${this.#nesting}`) return this.#element;
    if (name === "elementIndex" || name === `elementIndex${this.#nesting}`) return this.#index;
    const perElement = this.evaluation.given?.["@foreach"] as Record<string, unknown[]> | undefined;
    return own(perElement, name)?.[this.#index] ?? super.get(name);
  }
}

export function rootScope(evaluation: Evaluation): Scope {
  const root: Scope = new RootScope(evaluation);
  if (!evaluation.given) return root;
  return Object.entries(evaluation.given).reduce(
    (scope, [name, value]) =>
      value === undefined || name === "request.operation" ? scope : scope.with(name, () => value),
    root,
  );
}

function requestOf(evaluation: Evaluation): object {
  const { request, readsRoles } = evaluation;
  return readsRoles ? { ...request, ...rolesOf(evaluation) } : request;
}

function serviceAccountPart(name: string, request: AdmissionRequest): string | undefined {
  const [, namespace = "", account = ""] =
    /^system:serviceaccount:([^:]*):(.*)$/.exec(request.userInfo?.username ?? "") ?? [];
  if (name === "serviceAccountName") return account;
  return name === "serviceAccountNamespace" ? namespace : undefined;
}

function describeImages(object: ReviewedObject): JsonRecord {
  const { spec } = templateOf(object.kind as string, object) ?? object;
  // Kyverno leaves out image volumes, and in a custom kind these fields may hold anything.
  const lists = CONTAINER_LISTS.map((list) => [list, valueAt(spec, [list])]);
  const containers = Object.fromEntries(lists.filter(([, value]) => Array.isArray(value)));
  const described: Record<string, JsonRecord> = {};
  for (const [list, images] of groupBy(imagesOf({ spec: containers }), (placed) => placed.list)) {
    const entries = images.map(({ name, image, path }) => {
      const parts = image?.trim() ? (imageInfoOf(image) ?? invalidImage(name)) : {};
      return [name, { ...parts, jsonPointer: `/${path.join("/")}` }];
    });
    described[list] = Object.fromEntries(entries);
  }
  return described;
}

/** Without a registry, it would drop out of `images.containers.*.registry` and so pass a list of allowed ones. */
function invalidImage(container: string): never {
  throw new HandlerError("an image reference is invalid", `that of the container ${container}`);
}
