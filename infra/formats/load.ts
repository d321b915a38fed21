import { join, relative, resolve, sep } from "node:path";
import type { PolicySource } from "../../shared/admission/config.ts";
import { joinNeeds } from "../../shared/admission/presets.ts";
import type { Policy } from "../../shared/formats/common/policy.ts";
import { groupOf } from "../../shared/kubernetes/objects.ts";
import { asNeed } from "../../shared/lookups/feeds.ts";
import { unique } from "../../shared/values/collections.ts";
import { isRecord, own } from "../../shared/values/json.ts";
import { failOn, Failure } from "../base/failure.ts";
import { manifestsOf, type Manifest } from "../base/yaml/objects.ts";
import { filesUnder, readDocuments, type Place, type Source } from "../base/yaml/read.ts";
import { Kinds } from "../kube/kinds.ts";
import { findPartlyExempt, findWhollyExempt, type Coverage } from "../manifests/gaps.ts";
import { fullNameOf, Reading, type Diagnostic, type Library, type ReadPolicy } from "./common/reading.ts";
import { excludeLineFor, findExclusionMistakes, isExcluded, subjectOf } from "./exclusions.ts";
import { FORMATS } from "./index.ts";

/** Reads every policy among some documents. The other documents may serve them as params and definitions. */
export function readLibrary(
  manifests: readonly Manifest[],
  needsOf: Library["needsOf"] = () => undefined,
): Library {
  const files = unique(manifests.map((manifest) => manifest.placeOf().file));
  const described = files
    .flatMap((file) => needsOf(file)?.kinds ?? [])
    .map((need) => asNeed(need).kind)
    .filter((kind) => typeof kind !== "string");
  const kinds = new Kinds(
    manifests.map(({ value }) => value),
    described,
  );
  const library: Library = { manifests, kinds, needsOf, policies: [], diagnostics: [] };
  for (const manifest of manifests) checkKind(library, manifest);
  for (const format of FORMATS) format.read(library);
  // Mutators run in the order of the files, whatever their formats.
  library.policies.sort(
    ({ place: left }, { place: right }) =>
      files.indexOf(left.file) - files.indexOf(right.file) || left.line - right.line,
  );
  for (const format of FORMATS) format.reorder?.(library);
  library.diagnostics.push(...noticesOf(library.policies, findWhollyExempt));
  return library;
}

function checkKind(library: Library, manifest: Manifest): void {
  const { apiVersion, kind } = manifest.value;
  for (const format of FORMATS) {
    const kinds = own(format.kinds, groupOf(apiVersion).group);
    if (!kinds) continue;
    const feature = own(format.unsupported, kind);
    if (!kinds.includes(kind))
      new Reading(library, manifest).report("invalid", ["kind"], `${apiVersion} has no kind "${kind}"`);
    else if (feature)
      new Reading(library, manifest).report("unsupported", ["kind"], `${feature} is not supported`);
  }
}

/** A test suite's policies. They are read like any others, once each format has put them as its test tool would. */
export function readTested(manifests: readonly Manifest[], needsOf?: Library["needsOf"]): Library {
  const tested = FORMATS.reduce((all, format) => format.asTested?.(all) ?? all, manifests);
  const library = readLibrary(tested, needsOf);
  return { ...library, diagnostics: library.diagnostics.filter(({ severity }) => severity !== "unserved") };
}

function noticesOf(policies: readonly ReadPolicy[], find: (coverage: Coverage) => string[]): Diagnostic[] {
  return policies.flatMap(({ policy: { type, match, rules, podRules = [] }, origin, fullName, place }) => {
    const messages = find({ type, match, rules: [...rules, ...podRules] });
    return messages.map((message): Diagnostic => ({
      severity: "notice",
      place,
      fullName,
      ...origin,
      message,
    }));
  });
}

/** A folder of policies also holds tests, fixtures and other modules' files. Only a file that is named must be all objects. */
export function readPolicyFiles(path: string): { manifests: Manifest[]; files: string[] } {
  const files = filesUnder(path).filter(
    (file) =>
      !relative(path, file)
        .split(sep)
        .some((segment) => segment.startsWith(".")),
  );
  const looksLikeObject = ({ value }: Source): boolean =>
    isRecord(value) &&
    ("apiVersion" in value || "kind" in value) &&
    ("metadata" in value || "items" in value || "spec" in value);
  const manifests = files.flatMap((file) =>
    manifestsOf(readDocuments(file).filter((source) => file === path || looksLikeObject(source))),
  );
  return { manifests, files };
}

interface LoadedPolicies {
  policies: ReadPolicy[];
  diagnostics: Diagnostic[];
  files: string[];
  /** For each source with something that Postern cannot run: how to leave that out. */
  advice: string[];
}

type Loaded = PolicySource & ReturnType<typeof readPolicyFiles>;

/** All entries are read together, so that a binding or an exception may be in another folder than its policy. */
export function loadPolicies(root: string, entries: readonly (string | PolicySource)[]): LoadedPolicies {
  const sources = entries.map((entry) => {
    const source: PolicySource = typeof entry === "string" ? { path: entry } : entry;
    return { ...source, ...readPolicyFiles(relative(".", resolve(root, source.path)) || ".") };
  });
  // A file that two entries take in belongs to the later, so that it can be set apart from its folder.
  const sourceOf = new Map(sources.flatMap((source) => source.files.map((file) => [file, source] as const)));
  const manifestsIn = (source: Loaded): Manifest[] =>
    source.manifests.filter((manifest) => sourceOf.get(manifest.placeOf().file) === source);
  for (const source of sources)
    failOn(
      `the exclude of ${source.path} is not valid:`,
      findExclusionMistakes(source.exclude ?? [], source.manifests),
    );

  // What is excluded is still read, because a rule's copies for workloads depend on the policy's other rules.
  const manifests = sources.flatMap(manifestsIn);
  const library = readLibrary(manifests, (file) => sourceOf.get(file)?.needs);
  if (library.policies.length + library.diagnostics.length === 0)
    throw new Failure(`there is no policy in ${sources.map(({ path }) => join(path)).join(", ")}`);
  const excluding = sources.filter(({ exclude }) => exclude);
  const named = (file: string): string[] =>
    excluding.flatMap(({ files, exclude = [] }) => (files.includes(file) ? exclude : []));
  const dependents = manifests
    .filter((one) => named(one.placeOf().file).includes(one.value.metadata.name ?? ""))
    .flatMap((one) => FORMATS.flatMap((format) => format.dependentsOf?.(one, manifests) ?? []));
  const excluded = ({ file }: Place): string[] => [
    ...named(file),
    ...dependents.filter((one) => one.placeOf().file === file).map(({ value }) => fullNameOf(value)),
  ];
  const policies = library.policies.filter((read) => !isExcluded(subjectOf(read), excluded(read.place)));
  const diagnostics = library.diagnostics.filter(
    (one) => !isExcluded({ ...one, fullName: one.fullName ?? one.policy }, excluded(one.place)),
  );
  return {
    advice: sources.flatMap((source) => {
      const line = excludeLineFor(
        diagnostics.filter(({ place }) => sourceOf.get(place.file) === source),
        source,
      );
      return line ? `{ path: ${JSON.stringify(source.path)}, ${line} }` : [];
    }),
    policies: withDistinctNames(policies).map((read) => ({
      ...read,
      policy: withSettings(read.policy, sourceOf.get(read.place.file)!),
    })),
    diagnostics: [...diagnostics, ...noticesOf(policies, findPartlyExempt)],
    files: [...sourceOf.keys()].map((file) => resolve(file)),
  };
}

/** Kubernetes lets a mutating and a validating policy share a name. */
function withDistinctNames(policies: readonly ReadPolicy[]): ReadPolicy[] {
  const validators = new Set(
    policies.filter(({ policy }) => policy.type === "validator").map(({ policy }) => policy.name),
  );
  return policies.map((read) => {
    const { type, name } = read.policy;
    return type === "mutator" && validators.has(name)
      ? { ...read, policy: { ...read.policy, name: `${name}:mutate`, partOf: read.fullName } }
      : read;
  });
}

function modeUnder(setting: PolicySource["mode"], { mode: own }: Policy): Policy["mode"] {
  if (typeof setting !== "object") return setting ?? own;
  const modes = Object.entries(setting).map(([key, mode]) => [key, mode === "own" ? (own ?? "deny") : mode]);
  return Object.fromEntries(modes) as Policy["mode"];
}

function withSettings(policy: Policy, { mode, clusters, needs, screen }: PolicySource): Policy {
  return {
    ...policy,
    mode: modeUnder(mode, policy),
    match: { ...policy.match, clusters },
    needs: needs ? joinNeeds(policy.needs, needs) : policy.needs,
    screen,
  };
}
