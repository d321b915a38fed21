// Puts each object of a policy library's suites to each of their rules, and to the rule's generated screen.

import { dirname, join } from "node:path";
import { readDocuments } from "../../infra/base/yaml/read.ts";
import { handlersOfPolicies } from "../../infra/formats/handlers.ts";
import { readPolicyFiles, readTested } from "../../infra/formats/load.ts";
import { withApiDefaults } from "../../infra/kube/defaults.ts";
import { Kinds } from "../../infra/kube/kinds.ts";
import { requestFor } from "../../infra/kube/requests.ts";
import { recognizeHelpers } from "../../infra/manifests/screens/typescript/helper-names.ts";
import { findSuites } from "../../infra/offline/suites/run.ts";
import { ScreenedPolicy } from "../support/screened-policy.ts";

// Outside a bundle, the Pod Security checks get their helpers from the built package.
recognizeHelpers(await import("postern"));

/** The sets of policy files in a suite of Kyverno's or of Gatekeeper's, each with its files of objects. */
export function trialsOf({ policies = [], exceptions = [], paramResources = [], resources = [], tests }) {
  if (!tests) return [{ policies: [...policies, ...exceptions, ...paramResources], objects: resources }];
  return tests.map(({ template, constraint, cases = [] }) => ({
    policies: [template, constraint],
    objects: cases.map(({ object }) => object),
  }));
}

/** A creation, an update that changes nothing, and a deletion. A Gatekeeper suite may give a whole review. */
function requestsFor(written, kinds) {
  const review = written.kind === "AdmissionReview" ? written.request : {};
  const subject = review.object ?? review.oldObject ?? written;
  if (!subject.apiVersion || !subject.kind) return [];
  const kind = kinds.ofObject(subject);
  const stored = (object) => withApiDefaults({ metadata: {}, ...object });
  return (review.operation ? [review.operation] : ["CREATE", "UPDATE", "DELETE"]).map((operation) => {
    const request = requestFor(stored(subject), kind, { operation, user: review.userInfo });
    return review.object && review.oldObject ? { ...request, oldObject: stored(review.oldObject) } : request;
  });
}

async function rulesOf(suite, trial) {
  const near = (path) => join(dirname(suite), path);
  const manifests = trial.policies.flatMap((path) => readPolicyFiles(near(path)).manifests);
  const objects = trial.objects
    .flatMap((path) => readDocuments(near(path)))
    .map(({ value }) => ({ metadata: {}, ...value }));
  const typed = objects.filter(({ apiVersion, kind }) => apiVersion && kind && kind !== "AdmissionReview");
  const kinds = new Kinds([...manifests.map(({ value }) => value), ...typed]);
  const { policies } = readTested(manifests, () => ({ kinds: typed.map((one) => kinds.ofObject(one)) }));
  const requests = objects.flatMap((object) => requestsFor(object, kinds));

  const rules = [];
  for (const [index, handler] of handlersOfPolicies(policies).entries()) {
    const { policy, place, origin, modules, isServed } = policies[index];
    const screened = new ScreenedPolicy(handler);
    const cases = [];
    for (const request of requests) {
      const outcome = await screened.judge(request);
      if (outcome)
        cases.push({
          label: `${request.operation} ${request.kind.kind} ${request.name}`,
          request,
          ...outcome,
        });
    }
    rules.push({
      name: policy.name,
      type: policy.type,
      runner: policy.runner,
      file: place.file,
      kind: manifests.find(({ value }) => value.metadata.name === origin.policy)?.value.kind,
      isCel: modules.includes("cel"),
      looksUp: policy.needs !== undefined || !isServed,
      obstacles: screened.obstacles,
      screened,
      cases,
    });
  }
  return rules;
}

/** A rule that several suites test is given once, with the cases of all. */
export async function screenedRules(folders, only) {
  const rules = new Map();
  for (const suite of folders.flatMap(findSuites).filter((file) => only.test(file))) {
    for (const trial of readDocuments(suite).flatMap(({ value }) => trialsOf(value))) {
      for (const rule of await rulesOf(suite, trial)) {
        const key = `${rule.file} ${rule.name}`;
        rules.set(key, { ...rule, cases: [...(rules.get(key)?.cases ?? []), ...rule.cases] });
      }
    }
  }
  return [...rules.values()];
}
