// Runs a Suite of Gatekeeper's `gator verify`. As there, an object is judged as written: no defaults, no exemptions.

import { dirname, join } from "node:path";
import * as z from "zod";
import { findCluster, type Cluster } from "../../../shared/admission/config.ts";
import { Call } from "../../../shared/admission/context.ts";
import { dutiesOf } from "../../../shared/admission/contract.ts";
import type { Validator } from "../../../shared/admission/handler.ts";
import type { Facts, Lookups } from "../../../shared/admission/lookups.ts";
import { excludedBy } from "../../../shared/admission/match.ts";
import { ReviewBudget } from "../../../shared/admission/review-budget.ts";
import type { ConstraintBody } from "../../../shared/formats/gatekeeper/format.ts";
import { meetsCriteria } from "../../../shared/formats/gatekeeper/match.ts";
import { groupOf, type UnknownObject } from "../../../shared/kubernetes/objects.ts";
import { subjectOf, type AdmissionRequest } from "../../../shared/kubernetes/review.ts";
import { selectorMatches } from "../../../shared/kubernetes/selectors.ts";
import { matches } from "../../../shared/languages/cel/library/regex.ts";
import { withOwnBudget } from "../../../shared/values/budget.ts";
import { describeError } from "../../../shared/values/errors.ts";
import { formatPath, isRecord } from "../../../shared/values/json.ts";
import { Failure } from "../../base/failure.ts";
import { failAt, manifestsOf } from "../../base/yaml/objects.ts";
import { readDocuments, type Source } from "../../base/yaml/read.ts";
import { withoutNulls } from "../../kube/defaults.ts";
import { Kinds } from "../../kube/kinds.ts";
import { requestFor } from "../../kube/requests.ts";
import { SecretData } from "../../kube/secret-data.ts";
import { type LoadTested } from "../common/format.ts";
import { formatDiagnostic, type Library } from "../common/reading.ts";
import type { CaseResult, CaseVerdict } from "../common/results.ts";

const assertion = z.object({
  violations: z.union([z.int().min(0), z.boolean(), z.enum(["yes", "no"])]).default(true),
  message: z.string().optional(),
});
const named = { name: z.coerce.string().default(""), skip: z.boolean().optional() };
const testCase = z.object({
  ...named,
  object: z.string().default(""),
  inventory: z.array(z.string()).default([]),
  assertions: z.array(assertion).default([]),
});
const test = z.object({
  ...named,
  template: z.string().default(""),
  constraint: z.string().default(""),
  expansion: z.string().optional(),
  invalid: z.boolean().optional(),
  cases: z.array(testCase).default([]),
});
const suiteSchema = z.object({ skip: z.boolean().optional(), tests: z.array(test).default([]) });

type Tested = ReturnType<LoadTested>;
type Read = (path: string) => Source[];

export async function runGatorSuite(source: Source, loadTested: LoadTested): Promise<CaseResult[]> {
  const suite = source.placeOf().file;
  const parsed = suiteSchema.safeParse(withoutNulls(source.value));
  if (!parsed.success) {
    const { path, message } = parsed.error.issues[0]!;
    failAt(source, path as string[], `${formatPath(path as string[])}: ${message}`);
  }
  const read: Read = (path) => {
    if (path === "") throw new Failure("it does not name a file that it needs");
    return readDocuments(join(dirname(suite), path));
  };
  const results: CaseResult[] = [];
  for (const one of parsed.data.tests) {
    const skipped =
      parsed.data.skip || one.skip
        ? "the suite skips it"
        : one.expansion && "ExpansionTemplates are not supported";
    let library: Tested | undefined;
    const load = (): Tested =>
      (library ??= loadTested(manifestsOf([...read(one.template), ...read(one.constraint)])));
    if (one.invalid) {
      const verdict = await judged(skipped, () =>
        faultsOf(load()).length > 0
          ? { status: "passed" }
          : failed("the constraint was expected to be invalid"),
      );
      results.push({ suite, name: one.name, ...verdict });
    }
    for (const each of one.invalid ? [] : one.cases) {
      const verdict = await judged(each.skip ? "the suite skips it" : skipped, () =>
        runCase(load(), each, read),
      );
      results.push({ suite, name: `${one.name}/${each.name}`, ...verdict });
    }
  }
  return results;
}

function failed(reason: string): CaseVerdict {
  return { status: "failed", reason };
}

async function judged(
  skipped: string | undefined,
  run: () => Promise<CaseVerdict> | CaseVerdict,
): Promise<CaseVerdict> {
  if (skipped) return { status: "skipped", reason: skipped };
  try {
    return await run();
  } catch (error) {
    return failed(describeError(error));
  }
}

function faultsOf({ diagnostics }: Library): string[] {
  return diagnostics.filter(({ severity }) => severity !== "notice").map(formatDiagnostic);
}

async function runCase(
  library: Tested,
  { object, inventory, assertions }: z.output<typeof testCase>,
  read: Read,
): Promise<CaseVerdict> {
  const faults = faultsOf(library);
  if (faults.length > 0) return failed(faults.join("\n"));
  if (!library.manifests.some(({ value }) => value.apiVersion.startsWith("constraints.gatekeeper.sh/")))
    return failed("its constraint file holds no constraint");
  if (assertions.length === 0) return failed("it has no assertions");
  const objects = read(object);
  const [only] = objects;
  if (!only || objects.length > 1) return failed(`${object} must hold one object, not ${objects.length}`);
  const request = requestOf(objectOf(only));
  const stored = manifestsOf(inventory.flatMap(read)).map(({ value }) => value);
  const secrets = new SecretData([request.object, request.oldObject, ...stored]);
  const { messages, isMatched } = await review(library, request, stored).catch((error: unknown) => {
    throw new Failure(secrets.hideInText(describeError(error)));
  });
  for (const { violations, message } of assertions) {
    const count = messages.filter(
      (text) => message === undefined || withOwnBudget(() => matches(text, message)),
    ).length;
    const wanted = violations === "yes" || violations === true ? "some" : Number(violations) || 0;
    if (wanted === "some" ? count > 0 : count === wanted) continue;
    const what = message === undefined ? "" : ` that match "${message}"`;
    const lines = [`expected ${wanted} violations${what}, and got ${count}`, ...messages];
    return failed(secrets.hideInText(lines.join("\n")));
  }
  return { status: "passed", leniency: isMatched || messages.length > 0 ? undefined : "unmatched" };
}

/** gator asks no more of the object under review than a kind. */
function objectOf(source: Source): UnknownObject {
  const { value } = source;
  if (!isRecord(value) || typeof value.kind !== "string" || value.kind === "")
    failAt(source, ["kind"], "not a Kubernetes object: kind is missing");
  return { ...value, metadata: value.metadata ?? {} } as UnknownObject;
}

/** A bare object comes with no operation and no user. */
function requestOf(object: UnknownObject): AdmissionRequest {
  const isReview = object.kind === "AdmissionReview" && object.apiVersion?.startsWith("admission.k8s.io/");
  const { name, namespace } = object.metadata;
  const given = (isReview ? object.request : { object, name, namespace }) as
    | Partial<AdmissionRequest>
    | undefined;
  const subject = given?.object ?? given?.oldObject;
  if (!subject) throw new Failure("the AdmissionReview has neither an object nor an oldObject");
  if (given?.operation === "DELETE" && !given.oldObject) throw new Failure("a DELETE needs an oldObject");
  const { apiVersion = "", kind = "" } = subject as Partial<UnknownObject>;
  return {
    uid: "",
    kind: { ...groupOf(apiVersion), kind },
    resource: { group: "", version: "", resource: "" },
    operation: "" as never,
    userInfo: {},
    object: null,
    oldObject: null,
    options: null,
    ...given,
  };
}

async function review(
  { policies, handlers }: Tested,
  request: AdmissionRequest,
  inventory: UnknownObject[],
): Promise<{ messages: string[]; isMatched: boolean }> {
  const subject = subjectOf(request);
  const namespaceNamed = (name: string | undefined): UnknownObject | undefined =>
    inventory.find(({ kind, metadata }) => kind === "Namespace" && metadata.name === name);
  // The whole inventory is handed over as one kind's list.
  const facts = {
    list: () => Promise.resolve(inventory),
    get: (_: unknown, name: string) => Promise.resolve(namespaceNamed(name) ?? { metadata: { name } }),
  } as unknown as Facts;
  const lookups = { facts: () => facts } as unknown as Lookups;
  const cluster = findCluster({ url: "", clusters: { test: { sendSecrets: true } } }, "test")!;

  const messages: string[] = [];
  let isMatched = false;
  for (const [index, found] of handlers.entries()) {
    const body = policies[index]!.policy.body as ConstraintBody;
    // gator sees no update of a Namespace leave a selector.
    if (found.type !== "validator" || body.leaves) continue;
    const handler: Validator = {
      ...found,
      rules: [{ apiGroups: ["*"], apiVersions: ["*"], resources: ["*"], operations: ["*"] }],
      needs: { kinds: ["Namespace"] },
    };
    const { namespaceSelector } = handler.match;
    const name = request.namespace || subject.metadata?.namespace;
    if (namespaceSelector && (name || request.kind.kind === "Namespace")) {
      const namespace = request.kind.kind === "Namespace" ? subject : namespaceNamed(name);
      if (!namespace && meetsCriteria(body.criteria, request, subject))
        messages.push(`unable to match constraints: missing Namespace ${name} in the inventory`);
      if (!namespace || !selectorMatches(namespaceSelector, namespace.metadata?.labels)) continue;
    }
    isMatched ||= [request.object, request.oldObject].some((one) =>
      meetsCriteria(body.criteria, request, one),
    );
    const deadline = performance.now() + 30_000;
    const messagesOn = async (one: AdmissionRequest): Promise<string[]> => {
      const context = {
        request: one,
        cluster,
        lookups,
        deadline,
        budget: new ReviewBudget(),
        annotations: [],
      };
      const call = new Call(dutiesOf(handler, cluster)[0]!, context);
      try {
        return (await call.metered(() => handler.validate(subjectOf(one), call))).map(
          ({ message }) => message,
        );
      } catch (error) {
        // To gator, an error in CEL is a violation unless the template ignores errors.
        if (!("cel" in body)) throw error;
        return handler.failurePolicy === "Ignore" ? [] : [describeError(error)];
      }
    };
    const own = await messagesOn(request);
    if (own.length > 0) await requireSent(found, cluster, realRequestFor(request), messagesOn);
    messages.push(...own);
  }
  return { messages, isMatched };
}

/** What an API server would send in place of gator's request, which may lack its operation and its resource. */
function realRequestFor({
  object,
  oldObject,
  operation,
  namespace,
  userInfo,
}: AdmissionRequest): AdmissionRequest {
  const subject = { metadata: {}, ...(object ?? oldObject) } as UnknownObject;
  return requestFor(subject, new Kinds([]).ofObject({ ...subject, apiVersion: subject.apiVersion ?? "v1" }), {
    operation: operation || "CREATE",
    oldObject: oldObject ? ({ metadata: {}, ...oldObject } as UnknownObject) : undefined,
    namespace,
    user: userInfo,
  });
}

/** Rejects if the handler objects to a request that its screen does not send. */
async function requireSent(
  handler: Validator,
  cluster: Cluster,
  request: AdmissionRequest,
  messagesOn: (request: AdmissionRequest) => Promise<string[]>,
): Promise<void> {
  const [duty] = dutiesOf(handler, cluster);
  if (!duty || excludedBy(handler.match, request)) return;
  const { Screens } = await import("../../manifests/screens/requests.ts");
  const fault = new Screens([duty], cluster).faultOf(duty, request);
  if (fault && (await messagesOn(request)).length > 0) throw new Failure(`${handler.name}: ${fault}`);
}
