import type { Cluster, Config } from "../../shared/admission/config.ts";
import { isAllowed, type Finding } from "../../shared/admission/decision.ts";
import { requestOf } from "../../shared/http/envelope.ts";
import { groupOf, type Labels, type UnknownObject } from "../../shared/kubernetes/objects.ts";
import type { AdmissionRequest, ReviewedObject, User } from "../../shared/kubernetes/review.ts";
import type { LookupOptions } from "../../shared/lookups/lookups.ts";
import { unique } from "../../shared/values/collections.ts";
import { parsePath } from "../../shared/values/json.ts";
import { failAt, manifestsOf, type Manifest } from "../base/yaml/objects.ts";
import type { Place, Source } from "../base/yaml/read.ts";
import { withApiDefaults } from "../kube/defaults.ts";
import { findKindMistake, kindsOf } from "../kube/kinds.ts";
import { requestFor } from "../kube/requests.ts";
import { SecretData } from "../kube/secret-data.ts";
import { OfflineAdmission, hideInVerdict, type Verdict } from "./admission.ts";
import type { Explanation } from "./explain.ts";
import { fileFacts } from "./facts.ts";
import { requireFieldTypes } from "./field-types.ts";
import { findRefusalsUnderLabels, NotingLookups } from "./omissions.ts";
import { podRequestFor, withPodVerdict } from "./workload-pods.ts";

interface CheckOptions extends Pick<LookupOptions, "transport" | "images"> {
  /** For objects that name no namespace. */
  namespace?: string;
  /** Labels of every namespace, below those of a Namespace document in the input. Without either they are unknown. */
  namespaceLabels?: Labels;
  facts?: readonly Source[];
  /** For handlers' secrets. */
  bindings?: Readonly<Record<string, unknown>>;
  user?: User;
  /** An object with a namesake here is judged as an update of it. */
  old?: readonly Manifest[];
  explain?: boolean;
}

export interface Checked {
  manifest: Manifest;
  request: AdmissionRequest;
  verdict: Verdict;
}

export async function checkManifests(
  config: Config,
  cluster: Cluster,
  manifests: readonly Manifest[],
  options: CheckOptions,
): Promise<Checked[]> {
  const { namespace = "default", facts = [], bindings = {}, user, transport, images } = options;
  for (const manifest of [...manifests, ...(options.old ?? [])])
    requireFieldTypes(manifest, isReview(manifest) ? ["request", "object"] : []);
  const saved = new Map(manifests.filter(isReview).map((manifest) => [manifest, savedRequest(manifest)]));
  const objects = manifests.map((manifest) => {
    const request = saved.get(manifest);
    return request ? { ...manifest.value, metadata: { namespace: request.namespace } } : manifest.value;
  });
  const known = manifestsOf(facts).map(({ value }) => value);
  const kinds = kindsOf(config, [...objects, ...known]);
  const namespaces = namespacesOf(objects, known, options);
  const source = fileFacts(facts, namespace, [...namespaces.values()]);
  const described = new Set(
    [...objects, ...known].filter(({ kind }) => kind === "Namespace").map(({ metadata }) => metadata.name),
  );
  const isDescribed = (name: string | undefined): boolean =>
    !name || options.namespaceLabels !== undefined || described.has(name);
  const noting = new NotingLookups(config, cluster, { source, bindings, transport, images }, isDescribed);
  const admission = new OfflineAdmission(config, cluster, noting.lookups);

  const identityOf = (object: UnknownObject): string => {
    const { apiVersion, kind, metadata } = object;
    const place = kinds.ofObject(object).scope === "Cluster" ? "" : metadata.namespace || namespace;
    return [groupOf(apiVersion).group, kind, place, metadata.name].join();
  };
  const old = new Map(options.old?.map(({ value }) => [identityOf(value), withApiDefaults(value)]));

  function requestToWrite(manifest: Manifest): AdmissionRequest {
    const { value } = manifest;
    const mistake = findKindMistake(value) ?? kinds.nearMiss(value.kind, groupOf(value.apiVersion).group);
    if (mistake !== undefined) failAt(manifest, ["kind"], mistake);
    const oldObject = old.get(identityOf(value));
    if (oldObject && oldObject.apiVersion !== value.apiVersion) {
      const cause = `the old object is in ${oldObject.apiVersion}, and only an API server converts it; give it in ${value.apiVersion}`;
      failAt(manifest, ["apiVersion"], cause);
    }
    return requestFor(withApiDefaults(value), kinds.ofObject(value), { namespace, user, oldObject });
  }

  async function judge(request: AdmissionRequest): Promise<Verdict> {
    const attempt = { request, namespaceLabels: namespaces.get(request.namespace ?? "")?.metadata.labels };
    const verdict = await admission[options.explain ? "explain" : "admit"](attempt);
    const missing = noting.take();
    if (!isAllowed(verdict)) return verdict;
    verdict.unjudged.push(...missing);
    if (verdict.unjudged.length === 0 && !isDescribed(request.namespace)) {
      verdict.unjudged.push(...(await findRefusalsUnderLabels(admission, attempt)));
      // These lookups were made under labels that the namespace may not have.
      noting.take();
    }
    return verdict;
  }

  const results: Checked[] = [];
  for (const manifest of manifests) {
    const request = saved.get(manifest) ?? requestToWrite(manifest);
    let verdict = await judge(request);
    const pod = isAllowed(verdict) ? podRequestFor(request, verdict.object) : undefined;
    if (pod) verdict = withPodVerdict(request.kind.kind, verdict, await judge(pod));
    results.push({ manifest, request, verdict });
  }
  return results;
}

/** A result that is fit to print. A handler may also quote a Secret that it looked up among `facts`. */
export function withoutSecretData(
  { manifest, request, verdict }: Checked,
  facts: readonly UnknownObject[],
): Checked {
  const secrets = new SecretData([request.object, request.oldObject, verdict.object, ...facts]);
  return {
    manifest,
    request: { ...request, object: secrets.hideInObject(request.object) },
    verdict: {
      ...hideInVerdict(verdict, secrets),
      object: secrets.hideInObject(verdict.object, request.object),
    },
  };
}

function isReview({ value }: Manifest): boolean {
  return value.kind === "AdmissionReview";
}

function savedRequest(manifest: Manifest): AdmissionRequest {
  try {
    return requestOf(manifest.value);
  } catch (error) {
    return failAt(manifest, ["request"], (error as Error).message);
  }
}

/** Where a finding's field was written, or the nearest thing above it. */
export function placeOf({ manifest }: Checked, { path }: Pick<Finding, "path">): Place {
  const steps = (path === undefined ? undefined : parsePath(path)) ?? [];
  return manifest.placeOf(isReview(manifest) ? ["request", "object", ...steps] : steps);
}

/** Every namespace that the objects are in or that is described: the input's word wins over the facts'. */
function namespacesOf(
  objects: readonly UnknownObject[],
  facts: readonly UnknownObject[],
  { namespace = "default", namespaceLabels }: CheckOptions,
): Map<string, UnknownObject> {
  const implied = unique(objects.map(({ metadata }) => metadata.namespace || namespace)).map((name) => ({
    apiVersion: "v1",
    kind: "Namespace",
    metadata: { name },
  }));
  const described: UnknownObject[] = [...implied, ...facts, ...objects].filter(
    ({ kind }) => kind === "Namespace",
  );
  return new Map(
    described.map((one) => [
      one.metadata.name ?? "",
      withApiDefaults({
        ...one,
        metadata: { ...one.metadata, labels: { ...namespaceLabels, ...one.metadata.labels } },
      }),
    ]),
  );
}

interface FindingRecord {
  handler: string;
  message: string;
  path?: string;
  line?: number;
}

/** One element of `check -o json`. */
export interface CheckRecord {
  file: string;
  line: number;
  kind: string;
  namespace: string;
  name: string;
  allowed: boolean;
  violations: FindingRecord[];
  warnings: FindingRecord[];
  errors: FindingRecord[];
  excused: FindingRecord[];
  explanations?: Explanation[];
  /** With the explanations: the handlers for which a cluster would call the function. */
  calledFor?: string[];
  object: ReviewedObject | undefined;
}

export function recordOf(checked: Checked): CheckRecord {
  const { manifest, request, verdict } = checked;
  const recordsOf = (keep: (finding: Finding) => boolean): FindingRecord[] =>
    verdict.findings.filter(keep).map(({ handler, message, path }) => ({
      handler,
      message,
      path,
      line: placeOf(checked, { path }).line,
    }));
  return {
    file: manifest.placeOf().file,
    line: manifest.placeOf().line,
    kind: request.kind.kind,
    namespace: request.namespace ?? "",
    name: request.name ?? manifest.value.metadata.generateName ?? "",
    allowed: isAllowed(verdict) && verdict.unjudged.length === 0,
    violations: recordsOf(({ effect, error }) => effect === "deny" && error === undefined),
    warnings: recordsOf(
      ({ effect, error, exception }) => effect !== "deny" && error === undefined && !exception,
    ),
    errors: [...recordsOf(({ error }) => error !== undefined), ...verdict.unjudged, ...verdict.screenFaults],
    excused: recordsOf(({ exception }) => exception !== undefined),
    explanations: verdict.explanations,
    calledFor: verdict.calledFor,
    object: verdict.object,
  };
}
