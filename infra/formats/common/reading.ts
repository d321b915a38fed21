// What the readers of all policy formats share.

import type * as z from "zod";
import type { Needs } from "../../../shared/admission/lookups.ts";
import type { Policy } from "../../../shared/formats/common/policy.ts";
import type { ResourceKind } from "../../../shared/kubernetes/kinds.ts";
import { groupOf, type UnknownObject } from "../../../shared/kubernetes/objects.ts";
import { asNeed } from "../../../shared/lookups/feeds.ts";
import { formatPath, isRecord, valueAt, withValue, type Path } from "../../../shared/values/json.ts";
import { issuesOf } from "../../base/issues.ts";
import type { Manifest } from "../../base/yaml/objects.ts";
import type { Place } from "../../base/yaml/read.ts";
import { withoutNulls } from "../../kube/defaults.ts";
import type { Kinds } from "../../kube/kinds.ts";

export interface Diagnostic {
  /**
   * All but a `notice`, which is something that will not apply as written, stop the build. `unserved` is a
   * lookup that the function could not make: a test suite, which answers lookups itself, can still run it.
   */
  severity: "invalid" | "unsupported" | "unserved" | "notice";
  place: Place;
  policy: string;
  /** As `fullNameOf` gives it. */
  fullName?: string;
  rule?: string;
  message: string;
}

export interface ReadPolicy {
  policy: Policy;
  place: Place;
  /** The name of its document, and of its rule if it is one of several. */
  origin: { policy: string; rule?: string };
  /** Of its document, as `fullNameOf` gives it. */
  fullName: string;
  /** Of its document. */
  kind: string;
  /** The names of the runtime modules that it needs. */
  modules: string[];
  /** False if a diagnostic says that one of its lookups is `unserved`. */
  isServed: boolean;
  /** Stands for its body when two builds are compared, if the body also changes with other policies. */
  meaning?: unknown;
  /** The compiled Rego that it runs, which all the policies of a library share. */
  wasm?: Uint8Array<ArrayBuffer>;
}

/** The documents that are read together, and what comes of them. */
export interface Library {
  manifests: readonly Manifest[];
  kinds: Kinds;
  /** Hosts and kinds that the config declares for a file, where a policy does not spell them out. */
  needsOf: (file: string) => Needs | undefined;
  policies: ReadPolicy[];
  diagnostics: Diagnostic[];
}

export function ofKind({ manifests }: Library, group: RegExp, ...kinds: string[]): Manifest[] {
  return manifests.filter(({ value }) => kinds.includes(value.kind) && group.test(value.apiVersion));
}

/** As exceptions and reports name a policy: after its namespace, if it is of a kind that has one. */
export function fullNameOf({ kind, metadata }: UnknownObject, name: string = metadata.name ?? ""): string {
  return /^(?:Policy$|Namespaced)/.test(kind) ? `${metadata.namespace ?? "default"}/${name}` : name;
}

/** One document being read: where its diagnostics go, and what it turns out to need. */
export class Reading {
  readonly library: Library;
  readonly manifest: Manifest;
  readonly name: string;
  readonly rule: string | undefined;
  isServed = true;
  #isSound = true;

  constructor(
    library: Library,
    manifest: Manifest,
    name: string = manifest.value.metadata.name ?? "",
    rule?: string,
  ) {
    this.library = library;
    this.manifest = manifest;
    this.name = name;
    this.rule = rule;
    if (!manifest.value.metadata.name) this.report("invalid", ["metadata"], "metadata.name: is required");
  }

  /** False once something is wrong: half a policy is never enforced. */
  get isSound(): boolean {
    return this.#isSound;
  }

  get needs(): Needs {
    return this.library.needsOf(this.manifest.placeOf().file) ?? {};
  }

  report(severity: Diagnostic["severity"], path: Path, message: string, offset?: number): void {
    if (severity === "unserved") this.isServed = false;
    else if (severity !== "notice") this.#isSound = false;
    this.library.diagnostics.push({
      severity,
      place: this.manifest.placeOf(path, offset),
      policy: this.name,
      fullName: fullNameOf(this.manifest.value, this.name),
      rule: this.rule,
      message,
    });
  }

  /** The value at `path`, if it has the schema's shape. As in Kubernetes, a null field is an absent one. */
  parse<Schema extends z.ZodType>(
    schema: Schema,
    path: Path,
    verbatim: readonly string[] = [],
  ): z.output<Schema> | undefined {
    const value = withoutNulls(valueAt(this.manifest.value, path), verbatim);
    const parsed = schema.safeParse(value);
    if (parsed.success) return parsed.data;
    for (const issue of issuesOf(schema, value)) {
      const here = [...path, ...issue.path];
      this.report("invalid", here, `${formatPath(here)}: ${issue.message}`);
    }
    return undefined;
  }

  /** A kind to look up. With a wrong guess at its plural or scope, its objects would seem not to exist. */
  describedKind(path: Path, apiVersion: string, kind: string): ResourceKind {
    const { kinds } = this.library;
    const { group } = groupOf(apiVersion);
    const mistake = kinds.nearMiss(kind, group);
    if (mistake !== undefined) this.report("invalid", path, mistake);
    else if (kinds.named(kind, group).length === 0) this.undescribed(path, kind);
    return kinds.byKind(apiVersion, kind);
  }

  undescribed(path: Path, kind: string): void {
    this.report(
      "unserved",
      path,
      `the plural of ${kind} is not known; put its CustomResourceDefinition among the policy files, or describe it in the config, as { path, needs: { kinds } }`,
    );
  }

  add(
    policy: Policy,
    modules: Iterable<string> = [],
    details: Partial<ReadPolicy> = {},
    path: Path = [],
  ): void {
    for (const { kind } of policy.needs?.kinds?.map(asNeed) ?? []) {
      if (typeof kind === "string") continue;
      const mistake = this.library.kinds.nearMissOfResource(kind.resource, [kind.group]);
      if (mistake !== undefined && this.#isSound)
        this.report("invalid", path, `a lookup names an ${mistake}`);
    }
    if (!this.#isSound) return;
    const customKinds = this.library.kinds.customKindsIn(policy.rules);
    const fullName = fullNameOf(this.manifest.value, this.name);
    this.library.policies.push({
      policy: {
        ...policy,
        ...(customKinds.length > 0 && { customKinds }),
        ...(fullName !== policy.name && { partOf: fullName }),
      },
      fullName,
      kind: this.manifest.value.kind,
      place: this.manifest.placeOf(path),
      origin: { policy: this.name },
      modules: [policy.runner, ...modules],
      isServed: this.isServed,
      ...details,
    });
  }
}

export function formatDiagnostic({ place, policy, rule, message }: Diagnostic): string {
  const { file, line, column } = place;
  return `${file}:${line}:${column}: ${[policy, rule].filter(Boolean).join("/")}: ${message}`;
}

/** Sets a field in each document of these kinds, if the field's parent is there. */
export function withField(
  manifests: readonly Manifest[],
  kinds: string[],
  path: Path,
  value: unknown,
): Manifest[] {
  return manifests.map((one) => {
    const applies = kinds.includes(one.value.kind) && isRecord(valueAt(one.value, path.slice(0, -1)));
    return applies ? { ...one, value: withValue(one.value, path, value) } : one;
  });
}

export function objectsOf({ manifests }: Pick<Library, "manifests">): UnknownObject[] {
  return manifests.map(({ value }) => value);
}
