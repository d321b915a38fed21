// Tries screens against the engine. A case is one webhook and one request that its rules cover.

import { once } from "node:events";
import { createServer } from "node:https";
import { text } from "node:stream/consumers";
import { evaluateConditions } from "../../../infra/kube/conditions.ts";
import { requestFor } from "../../../infra/kube/requests.ts";
import { mergeRules } from "../../../infra/kube/rules.ts";
import { groupsOf } from "../../../infra/manifests/groups.ts";
import { withScreens } from "../../../infra/manifests/screened-groups.ts";
import { casesOf } from "../../../infra/manifests/screens/duties.ts";
import { atomsOf } from "../../../infra/manifests/screens/logic/formula.ts";
import { createCertificate } from "../../../infra/tools/sandbox/certificates.ts";
import { findCluster } from "../../../shared/admission/config.ts";
import { Engine } from "../../../shared/admission/engine.ts";
import { coversRequest } from "../../../shared/admission/match.ts";
import { ReviewBudget } from "../../../shared/admission/review-budget.ts";
import { dutyId } from "../../../shared/http/addresses.ts";
import { resolveKind } from "../../../shared/kubernetes/kinds.ts";
import { parseJson, stringifyJson } from "../../../shared/values/json-text.ts";
import { jsonEqual } from "../../../shared/values/json.ts";
import { configOf } from "../app.ts";
import { configurationOf, ruleOn } from "../webhooks.ts";
import { WIDGET } from "./objects.ts";

/** The webhooks of a project, each with its screen. The handlers may be of any format. */
export function hooksOf({ handlers, source = "", ...rest }) {
  const config = configOf(handlers, rest);
  const cluster = findCluster(config, "test");
  const engine = new Engine(handlers.flat(), cluster, config.exceptions);
  // The build drops a screen that it finds to be wrong, which would hide the fault from these tests.
  const atoms = engine.duties
    .flatMap((duty) => casesOf(duty, cluster, []))
    .flatMap(({ formula }) => atomsOf(formula));
  if (atoms.some(({ obstacle }) => obstacle?.construct === "a screen that failed its trial"))
    throw new Error(`a screen failed its trial:\n${source}`);
  return withScreens(groupsOf(config, cluster), config, cluster).map(({ phase, duties, screen }) => {
    const ids = new Set(duties.map(dutyId));
    const decide = engine.decider(phase, (duty) => ids.has(dutyId(duty)));
    return {
      source,
      phase,
      rules: mergeRules(duties.flatMap(({ rules }) => rules)),
      conditions: screen === undefined ? [] : [{ name: "screen", expression: screen }],
      covers: (request) => duties.some((duty) => coversRequest(duty, request)),
      /** Undefined if the function has nothing to say, or only what an exception excuses. */
      async answer(given) {
        const request = structuredClone(given);
        const review = {
          request,
          cluster,
          deadline: performance.now() + 60_000,
          budget: new ReviewBudget(),
          annotations: [],
        };
        const { findings, object } = await decide(review);
        const isEdited = !jsonEqual(object ?? null, given.object ?? null);
        const standing = findings.find(({ exception }) => !exception);
        return standing?.message ?? review.annotations[0]?.key ?? (isEdited ? "an edit" : undefined);
      },
    };
  });
}

export class Tally {
  cases = 0;
  screenedOut = 0;
  /** Cases in which the function was called, and had something to say. */
  answered = 0;
  faults = [];

  fault(problem, hook, request) {
    const shown = stringifyJson(request).slice(0, 2500);
    this.faults.push(
      [problem, hook?.source, hook?.conditions[0]?.expression.slice(0, 1500), shown].join("\n"),
    );
  }

  async add(hook, request, isCalled) {
    const answer = await hook.answer(request);
    this.cases++;
    if (!isCalled) this.screenedOut++;
    if (answer === undefined) return;
    if (isCalled) this.answered++;
    else this.fault(`hidden: ${answer}`, hook, request);
  }
}

export function requestOf({ operation, object, stored, subresource }) {
  const { kind: name } = stored ?? object;
  const kind = resolveKind(name === WIDGET.kind ? WIDGET : [name, subresource].filter(Boolean).join("/"));
  const oldObject =
    subresource === "scale" ? { ...object, spec: { replicas: stored.spec.replicas } } : stored;
  return parseJson(stringifyJson(requestFor(object, kind, { operation, oldObject })));
}

/** With Postern's own CEL in place of the API server's. */
export async function tryInProcess(tally, hooks, writes) {
  for (const request of writes.map(requestOf)) {
    for (const hook of hooks.filter(({ covers }) => covers(request))) {
      const { result, cause } = evaluateConditions(hook.conditions, request);
      if (cause) tally.fault(`screen error: ${cause}`, hook, request);
      await tally.add(hook, request, result !== "false");
    }
  }
}

const WITNESS_RULES = [
  ruleOn(["*/*"], {
    groups: ["", "apps", WIDGET.group],
    operations: ["*"],
  }),
];

/**
 * Installs many screens at once, on webhooks that allow everything and note that they were called. A witness with no
 * screen learns the request as a webhook gets it, and the engine is asked about that.
 */
export async function startTrial(cluster) {
  const certificate = await createCertificate(["127.0.0.1"]);
  const calls = new Map();
  const server = createServer(certificate, async (incoming, outgoing) => {
    const body = await text(incoming);
    const name = incoming.url.slice(1).split("?")[0];
    if (!calls.has(name)) calls.set(name, body);
    const [, uid] = /"uid":"([^"]*)"/.exec(body);
    const response = { uid, allowed: true };
    outgoing.setHeader("content-type", "application/json");
    outgoing.end(JSON.stringify({ apiVersion: "admission.k8s.io/v1", kind: "AdmissionReview", response }));
  });
  server.keepAliveTimeout = 0;
  await once(server.listen(0, "127.0.0.1"), "listening");
  const webhookOf = (name, rules, matchConditions = []) => ({
    clientConfig: {
      url: `https://127.0.0.1:${server.address().port}/${name}`,
      caBundle: btoa(certificate.cert),
    },
    failurePolicy: "Fail",
    timeoutSeconds: 30,
    rules,
    matchConditions,
  });

  /** With `isEarly`, validators' screens run in the mutating phase too, where objects have not been validated. */
  async function run(tally, hooks, writes, { isEarly = false } = {}) {
    const phaseOf = (hook) => (isEarly ? "mutate" : hook.phase);
    await cluster.install(
      ["mutate", "validate"].map((phase) => {
        const own = hooks.flatMap((hook, index) =>
          phaseOf(hook) === phase ? [webhookOf(index, hook.rules, hook.conditions)] : [],
        );
        return configurationOf([webhookOf(phase, WITNESS_RULES), ...own], { mutating: phase === "mutate" });
      }),
    );

    async function observe(send) {
      calls.clear();
      const { admitted, status, message } = await send();
      if (status === 403 || status >= 500) {
        const culprit = hooks.find(({ conditions }) =>
          conditions.some(({ expression }) => message.includes(expression)),
        );
        tally.fault(`screen error: ${message.slice(-300)}`, culprit, calls.get("mutate"));
        return false;
      }
      for (const phase of ["mutate", "validate"].filter((one) => calls.has(one))) {
        const { request } = parseJson(calls.get(phase));
        for (const [index, hook] of hooks.entries())
          if (phaseOf(hook) === phase && hook.covers(request))
            await tally.add(hook, request, calls.has(String(index)));
      }
      return admitted;
    }

    for (const { operation, object, stored, subresource } of writes) {
      if (!stored) await observe(() => cluster.dryRun(object));
      else if (await observe(() => cluster.create(stored))) {
        if (operation === "UPDATE") {
          const patch = subresource === "scale" ? { spec: object.spec } : object;
          await observe(() => cluster.patch(stored, patch, { subresource, dryRun: true }));
        }
        await observe(() => cluster.delete(stored));
      }
    }
  }

  return {
    run,
    async [Symbol.asyncDispose]() {
      await cluster.install([true, false].map((mutating) => configurationOf([], { mutating })));
      server.close();
      server.closeAllConnections();
    },
  };
}
