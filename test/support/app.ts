import jsonPatch from "fast-json-patch";
import { kindsOf } from "../../infra/kube/kinds.ts";
import { requestFor } from "../../infra/kube/requests.ts";
import { findConflicts, findMistakes } from "../../infra/project/mistakes.ts";
import { findCluster } from "../../shared/admission/config.ts";
import { dutiesOf } from "../../shared/admission/contract.ts";
import { phaseOf } from "../../shared/admission/engine.ts";
import { dutyId, formatAddress } from "../../shared/http/addresses.ts";
import { createApp } from "../../shared/http/app.ts";
import { deriveToken } from "../../shared/http/credentials.ts";
import { parseJson, stringifyJson } from "../../shared/values/json-text.ts";
import { SECRET } from "./project.ts";

export const configOf = (handlers, rest = {}) => ({
  url: "https://admission.test",
  clusters: { test: {} },
  handlers,
  ...rest,
});

export function reviewOf(object, overrides = {}, config = configOf([])) {
  const base = requestFor(object, kindsOf(config, []).ofObject(object), { oldObject: overrides.oldObject });
  const request = { ...base, uid: "review-1", ...overrides, oldObject: base.oldObject };
  return { apiVersion: "admission.k8s.io/v1", kind: "AdmissionReview", request };
}

/** The function in this process, with one URL for all of its mutators and one for all of its validators. */
export function testApp(handlers, rest = {}, host = {}) {
  const config = configOf(handlers, rest);
  const written = handlers.flat().filter(({ rules }) => !rules);
  const malformed = findMistakes({ ...config, handlers: written });
  const mistakes = malformed.length > 0 ? malformed : findConflicts(config);
  if (mistakes.length > 0) throw new Error(mistakes.join("\n"));
  const logs = [];
  const app = createApp(config, {
    version: "test",
    factStore: () => undefined,
    sourceAddress: ({ headers }) => headers.get("x-test-address") ?? undefined,
    log: (line) => logs.push(JSON.parse(line)),
    ...host,
  });

  async function urlOf(phase, clusterName = Object.keys(config.clusters)[0]) {
    const cluster = findCluster(config, clusterName);
    const duties = handlers.flat().flatMap((one) => (phaseOf(one) === phase ? dutiesOf(one, cluster) : []));
    const token = await deriveToken(SECRET, "review", cluster);
    return formatAddress(config.url, { cluster: clusterName, token, phase, ids: duties.map(dutyId) });
  }
  const post = (url, body, { env = {}, headers = {} } = {}) =>
    app.fetch(
      new Request(url, { method: "POST", body, headers, duplex: "half" }),
      { POSTERN_SECRET: SECRET, ...env },
      { waitUntil() {} },
    );

  async function ask(phase, object, { cluster, timeout = 5, url = "", env = {}, ...overrides } = {}) {
    const review = reviewOf(object, overrides, config);
    const body = stringifyJson(review);
    const answer = await post(`${url || (await urlOf(phase, cluster))}?timeout=${timeout}s`, body, { env });
    if (answer.status !== 200) throw new Error(`${answer.status} ${await answer.text()}`);
    const { response } = await answer.json();
    const patch = response.patch ? parseJson(atob(response.patch)) : [];
    const sent = parseJson(body).request.object;
    return {
      ...response,
      patch,
      warnings: response.warnings ?? [],
      message: response.status?.message,
      get object() {
        return jsonPatch.applyPatch(sent, patch, true, false, false).newDocument;
      },
    };
  }

  return {
    app,
    config,
    logs,
    urlOf,
    post,
    mutate: (object, options = {}) => ask("mutate", object, options),
    validate: (object, options = {}) => ask("validate", object, options),
  };
}
