// Runs a kyverno-test.yaml.

import type { FetchJson, FetchOptions, Lookups } from "../../../shared/admission/lookups.ts";
import { apiVersionOf, type UnknownObject } from "../../../shared/kubernetes/objects.ts";
import type { Operation } from "../../../shared/kubernetes/review.ts";
import { FetchError, urlOf } from "../../../shared/lookups/fetch.ts";
import { createLookups } from "../../../shared/lookups/lookups.ts";
import { getOrInsert } from "../../../shared/values/collections.ts";
import { HandlerError } from "../../../shared/values/errors.ts";
import { formatDiagnostic } from "../../formats/common/reading.ts";
import type { CaseResult, CaseVerdict } from "../../formats/common/results.ts";
import { kindsOf, type Kinds } from "../../kube/kinds.ts";
import { type Attempt } from "../../kube/matching.ts";
import { requestFor } from "../../kube/requests.ts";
import { objectFacts } from "../facts.ts";
import { listedImages } from "../images.ts";
import { isMeant, judge } from "./kyverno-case.ts";
import { policyNameOf, type Expectation, type KyvernoSuite } from "./kyverno-suite.ts";
import { isSameRule, variablesFor } from "./kyverno-values.ts";
import { HandlerRunner, type HandlerResult } from "./trial.ts";

export async function runKyvernoSuite(suite: KyvernoSuite): Promise<CaseResult[]> {
  const kinds = kindsOf(suite, [...suite.resources, ...suite.facts]);
  const namespaces = namespacesOf(suite);
  const runner = new HandlerRunner(
    suite.handlers,
    suite.cluster,
    lookupsOf(suite, [...namespaces.values()]),
    suite.exceptions,
  );
  const trials = new Map<string, Promise<HandlerResult[]>>();

  function outcomesFor(resource: UnknownObject, expectation: Expectation): Promise<HandlerResult[]> {
    const trial = trialOf(suite, kinds, resource, expectation);
    const key = `${suite.resources.indexOf(resource)} ${trial.request.operation}`;
    const namespaceLabels = namespaces.get(trial.request.namespace ?? "")?.metadata.labels;
    return getOrInsert(trials, key, () => runner.run({ ...trial, namespaceLabels }));
  }

  const results: CaseResult[] = suite.test.checks.map((_, index) => ({
    suite: suite.file,
    name: `checks[${index}]`,
    status: "skipped",
    reason: "assertion trees in `checks` are not supported; use `results`",
  }));
  for (const expectation of suite.test.results) {
    const subject = [expectation.policy, expectation.rule].filter(Boolean).join("/");
    for (const { label, resources } of targetsOf(suite, expectation)) {
      const verdicts: CaseVerdict[] = [];
      for (const resource of resources)
        verdicts.push(judge(suite, expectation, resource, await outcomesFor(resource, expectation)));
      const worst = verdicts.find(({ status }) => status === "failed") ??
        verdicts.find(({ status }) => status === "skipped") ??
        verdicts.find(({ leniency }) => leniency) ??
        verdicts[0] ?? { status: "failed", reason: `the suite's resources hold no ${label}` };
      results.push({
        suite: suite.file,
        name: `${subject} on ${label}`,
        ...(obstacleOf(suite, expectation) ?? worst),
      });
    }
  }
  if (suite.isOwn && results.length > 0 && results.every(({ status }) => status === "skipped"))
    results.push({
      suite: suite.file,
      name: "the suite",
      status: "failed",
      reason: "every case was skipped",
    });
  return results;
}

function obstacleOf(
  { diagnostics, handlers }: KyvernoSuite,
  expectation: Expectation,
): CaseVerdict | undefined {
  const relevant = diagnostics.filter(
    ({ policy, rule, severity }) =>
      severity !== "notice" &&
      policy === policyNameOf(expectation) &&
      (!rule || !expectation.rule || isSameRule(rule, expectation.rule)),
  );
  const diagnostic = relevant.find(({ severity }) => severity === "unsupported") ?? relevant[0];
  if (diagnostic)
    return {
      status: diagnostic.severity === "unsupported" ? "skipped" : "failed",
      reason: formatDiagnostic(diagnostic),
    };
  if (handlers.some((handler) => isMeant(handler, expectation))) return undefined;
  return { status: "failed", reason: "the suite's policies have no such policy or rule" };
}

function targetsOf(
  { resources: all, isOwn }: KyvernoSuite,
  expectation: Expectation,
): { label: string; resources: UnknownObject[] }[] {
  const named = [
    ...(expectation.resources ?? []),
    ...(expectation.resource ? [expectation.resource] : []),
  ].map((text) => {
    const [name = "", namespace = expectation.namespace] = text.split("/").reverse();
    return { name, namespace, kind: expectation.kind };
  });
  const specs = [...named, ...(expectation.resourceSpecs ?? [])];
  if (specs.length === 0)
    return all.map((resource) => ({
      label: `${resource.kind} ${resource.metadata.name}`,
      resources: [resource],
    }));
  return specs.map(({ name, namespace, kind = expectation.kind }) => {
    const namesakes = all.filter(
      ({ metadata }) =>
        metadata.name === name && (!namespace || (metadata.namespace ?? "default") === namespace),
    );
    // Kyverno itself goes by the name alone, so suites are not careful about the kind.
    const ofKind = namesakes.filter((resource) => resource.kind === kind?.split("/").at(-1));
    return {
      label: `${kind ?? "resource"} ${namespace ? `${namespace}/` : ""}${name}`,
      resources: ofKind.length > 0 || (isOwn && kind) ? ofKind : namesakes,
    };
  });
}

function trialOf(
  { values, user }: KyvernoSuite,
  kinds: Kinds,
  resource: UnknownObject,
  expectation: Expectation,
): Attempt {
  const given =
    expectation.operation ??
    variablesFor(values, policyNameOf(expectation), resource.metadata.name)["request.operation"];
  const operation = (
    given === "UPDATE" || given === "DELETE" || given === "CONNECT" ? given : "CREATE"
  ) satisfies Operation;

  const child = values.subresources.find(
    ({ subresource }) =>
      subresource.kind === resource.kind && apiVersionOf(subresource) === resource.apiVersion,
  );
  const parent = child && {
    ...kinds.byKind(apiVersionOf(child.parentResource), child.parentResource.kind),
    subresource: child.subresource.name.split("/")[1],
  };
  const request = requestFor(resource, parent ?? kinds.ofObject(resource), {
    operation,
    user: user.userInfo,
  });
  return {
    request: child
      ? {
          ...request,
          kind: { group: child.subresource.group, version: child.subresource.version, kind: resource.kind },
        }
      : request,
  };
}

function namespacesOf({ values, resources, facts }: KyvernoSuite): Map<string, UnknownObject> {
  const described = [
    ...resources.map(({ metadata }) => ({ metadata: { name: metadata.namespace ?? "default" } })),
    ...facts.filter(({ kind }) => kind === "Namespace"),
    ...values.namespaceSelector.map(({ name, labels }) => ({ metadata: { name, labels } })),
    ...values.namespaces,
  ];
  return new Map(
    described.map((one) => [one.metadata.name ?? "", { ...one, apiVersion: "v1", kind: "Namespace" }]),
  );
}

/** A suite is the whole world of its cases: nothing is fetched, and a kind that it does not list is empty. */
function lookupsOf({ handlers, facts, images, test }: KyvernoSuite, namespaces: UnknownObject[]): Lookups {
  const source = objectFacts([...facts.filter(({ kind }) => kind !== "Namespace"), ...namespaces], "default");
  const answer = async (template: string, options: FetchOptions = {}): Promise<unknown> => {
    const url = urlOf(template, options);
    const responseAt = (text: string): KyvernoSuite["test"]["apiCallResponses"][number] | undefined =>
      test.apiCallResponses.find(
        (mock) => mock.url !== undefined && URL.canParse(mock.url) && new URL(mock.url).href === text,
      );
    const { response } = responseAt(url.href) ?? responseAt(url.origin + url.pathname) ?? {};
    if (!response)
      throw new HandlerError(
        "a lookup failed",
        `the suite's apiCallResponses have no answer for ${url.href}`,
      );
    if (response.statusCode >= 300) throw new FetchError(url, response.statusCode);
    return response.body;
  };
  return {
    ...createLookups({
      handlers,
      source,
      bindings: { ...process.env, ...test.secrets },
      images: listedImages(images),
    }),
    fetchJson: () => answer as FetchJson,
  };
}
