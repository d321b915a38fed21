// What grows faster than its input, and the most CPU that one review can take. SUITES lists the policy
// libraries' folders, as PATH does. PART=growth or PART=worst runs one half, and ONLY takes a pattern for the
// handlers of the first or the objects of the second. DETAILS=1 prints each slow case as it is found.

import { basename, delimiter } from "node:path";
import { setImmediate } from "node:timers/promises";
import { groupsOf } from "../../../infra/manifests/groups.ts";
import { objectFacts } from "../../../infra/offline/facts.ts";
import { findCluster } from "../../../shared/admission/config.ts";
import { Engine, phaseOf } from "../../../shared/admission/engine.ts";
import { coversRequest } from "../../../shared/admission/match.ts";
import { ReviewBudget } from "../../../shared/admission/review-budget.ts";
import { dutyId } from "../../../shared/http/addresses.ts";
import { decodeReview, REVIEW_VERSION } from "../../../shared/http/envelope.ts";
import { outcomesOf } from "../../../shared/http/outcomes.ts";
import { encodeResponse } from "../../../shared/http/response.ts";
import { createLookups } from "../../../shared/lookups/lookups.ts";
import { MAX_STEPS } from "../../../shared/values/budget.ts";
import { configOf } from "../../support/app.ts";
import { namespace } from "../../support/objects.ts";
import { deploymentOf, largestObjects, podWith, requestsFor, STYLES } from "../large-objects.ts";
import { builtInHandlers, libraryHandlers } from "../library-handlers.ts";
import { figure, table } from "../report.ts";
import { benchPod } from "../workloads.ts";

const ONLY = new RegExp(process.env.ONLY ?? "");
const cluster = findCluster(configOf([]), "test");

/** Ten times the input may cost this many times as much, which leaves room for sorting and for noise. */
const MAX_GROWTH = 25;
/** A pause to collect garbage can pass for growth, so time that the steps do not confirm must grow more. */
const MAX_TIME_GROWTH = 50;
/** Shorter times are mostly noise. */
const MIN_MS = 10;

function lookupsFor(handlers) {
  const source = objectFacts([namespace("default")], "default");
  const fetchJson = () => () => Promise.reject(new Error("nothing is fetched here"));
  return { ...createLookups({ handlers, source, bindings: {} }), fetchJson };
}

/** One review, from `read` to the text of its answer. */
async function measure(decide, lookups, read) {
  // Lets a signal end the run.
  await setImmediate();
  const startedAt = process.cpuUsage();
  const request = read();
  const budget = new ReviewBudget();
  const deadline = performance.now() + 60_000;
  const decision = await decide({ request, cluster, lookups, deadline, budget, annotations: [] });
  encodeResponse(request, decision, [], outcomesOf(decision));
  const { user, system } = process.cpuUsage(startedAt);
  return {
    ms: (user + system) / 1000,
    steps: 2 * MAX_STEPS - budget.of("Fail").left - budget.of("Ignore").left,
    isCut: decision.findings.some(({ isPastLimit }) => isPastLimit),
  };
}

async function bestOf(runs, run) {
  let best = await run();
  while (--runs > 0) {
    const next = await run();
    if (next.ms < best.ms) best = next;
  }
  return best;
}

/** Pairs of requests, with 100 and with 1,000 of one thing. */
function growingRequests() {
  const pairs = [];
  for (const part of ["containers", "variables", "volumes", "labels"])
    for (const [styleName, style] of Object.entries(STYLES))
      for (const wrap of [(pod) => pod, deploymentOf]) {
        const [few, many] = [100, 1000].map((count) => requestsFor(wrap(podWith({ [part]: count }, style))));
        for (const [at, [operation, small]] of few.entries())
          pairs.push({
            name: `${part}, ${styleName} ${small.kind.kind}, ${operation}`,
            small,
            large: many[at][1],
          });
      }
  return pairs;
}

function isSteep(small, large) {
  return (
    large.isCut ||
    (large.ms > MIN_MS &&
      (large.ms > MAX_TIME_GROWTH * small.ms || large.steps > MAX_GROWTH * small.steps + 1000))
  );
}

async function growth(entries) {
  const pairs = growingRequests();
  const rows = [];
  const prices = [];
  let count = 0;
  for (const { handler, label } of entries.filter((entry) => ONLY.test(entry.label))) {
    const engine = new Engine([{ ...handler, mode: "deny" }], cluster);
    const decide = engine.decider(phaseOf(handler), () => true);
    const lookups = lookupsFor([handler]);
    const covered = pairs.filter(({ small }) => engine.duties.some((duty) => coversRequest(duty, small)));
    if (covered.length > 0) count++;
    const steep = [];
    let dearest;
    for (const pair of covered) {
      const both = async (runs) => [
        await bestOf(runs, () => measure(decide, lookups, () => ({ ...pair.small }))),
        await bestOf(runs, () => measure(decide, lookups, () => ({ ...pair.large }))),
      ];
      let [small, large] = await both(1);
      if (large.ms > MIN_MS) [small, large] = await both(2);
      if (isSteep(small, large)) steep.push({ name: pair.name, small, large });
      if (large.ms > (dearest?.ms ?? 0)) dearest = { ...large, name: pair.name };
    }
    if (dearest) prices.push({ label, ...dearest });
    const [worst] = steep.sort((left, right) => right.large.ms - left.large.ms);
    if (worst) {
      if (process.env.DETAILS) console.log(label, JSON.stringify(worst));
      const { name, small, large } = worst;
      const steps = large.isCut ? "past the budget" : figure(large.steps);
      rows.push([label, name, figure(small.ms), figure(large.ms), figure(small.steps), steps]);
    }
  }
  table(
    `${rows.length} of ${count} handlers of pods and workloads grow faster than linearly`,
    ["Handler", "Worst case", "CPU ms, 100", "1,000", "Steps, 100", "1,000"],
    rows,
  );
  table(
    "The slowest handlers with 1,000 of anything",
    ["Handler", "Case", "CPU ms", "Steps"],
    prices
      .sort((left, right) => right.ms - left.ms)
      .slice(0, 15)
      .map(({ label, name, ms, steps }) => [label, name, figure(ms), figure(steps)]),
  );
}

/** The webhooks that the handlers get, each as a function of a review's text. */
function webhooksOf(handlers) {
  const engine = new Engine(handlers, cluster);
  const lookups = lookupsFor(handlers);
  return groupsOf(configOf(handlers), cluster).map(({ name, phase, duties }) => {
    const ids = new Set(duties.map(dutyId));
    const decide = engine.decider(phase, (duty) => ids.has(dutyId(duty)));
    return {
      name,
      covers: (request) => duties.some((duty) => coversRequest(duty, request)),
      review: (body) => measure(decide, lookups, () => decodeReview(body)),
    };
  });
}

async function reviewsOf(webhooks, label, object) {
  const results = [];
  for (const [operation, request] of requestsFor(object)) {
    const body = JSON.stringify({ apiVersion: REVIEW_VERSION, kind: "AdmissionReview", request });
    for (const { name, covers, review } of webhooks)
      if (covers(request)) {
        const result = { ...(await review(body)), name: `${operation}, ${name}` };
        if (process.env.DETAILS && result.ms > 500) console.log(label, JSON.stringify(result));
        results.push(result);
      }
  }
  return results;
}

const USUAL_PODS = {
  "1 container": benchPod(1, 3),
  "3 containers, 30 variables each": benchPod(3, 30),
  "8 containers, 101 variables each": benchPod(8, 101),
  "60 containers": benchPod(60, 1),
  "2,000 variables": benchPod(1, 2000),
};

const most = (results, key) => results.reduce((best, one) => (one[key] > best[key] ? one : best));

async function worst(title, entries) {
  const inMode = (mode) =>
    entries.map(({ handler }) => (handler.type === "validator" ? { ...handler, mode } : handler));
  const audited = webhooksOf(inMode("audit")).filter(({ name }) => name.startsWith("validate"));
  const webhooks = [...webhooksOf(inMode("deny")), ...audited];

  const real = [];
  for (const [name, pod] of Object.entries(USUAL_PODS)) {
    const results = [
      ...(await reviewsOf(webhooks, name, pod)),
      ...(await reviewsOf(webhooks, name, deploymentOf(pod))),
    ];
    const { steps, name: review } = most(results, "steps");
    real.push([name, review, figure(steps), `${figure((100 * steps) / MAX_STEPS)}%`]);
  }
  table(`${title}: usual pods and their Deployments`, ["Pod", "Review", "Steps", "Of the budget"], real);

  const rows = [];
  for (const [name, object] of largestObjects().filter(([one]) => ONLY.test(one))) {
    const results = await reviewsOf(webhooks, name, object);
    if (results.length === 0) continue;
    const { ms, steps, isCut, name: review } = most(results, "ms");
    rows.push([
      name,
      review,
      figure(ms),
      figure(steps),
      isCut ? "yes" : "no",
      figure(results.filter((one) => one.name.startsWith("create")).reduce((sum, one) => sum + one.ms, 0)),
    ]);
  }
  table(
    `${title}: the slowest review of each large object`,
    ["Object", "Review", "CPU ms", "Steps", "Cut short", "CPU ms of all a creation's reviews"],
    rows,
  );
}

export async function run() {
  const folders = process.env.SUITES?.split(delimiter) ?? [];
  if (folders.length === 0)
    console.log("sweep: set SUITES to the folders of the policy libraries to include them.");
  const libraries = [
    { name: "Built-ins", entries: builtInHandlers() },
    ...folders.map((folder) => ({ name: basename(folder), entries: libraryHandlers(folder) })),
  ];
  if (process.env.PART !== "worst") await growth(libraries.flatMap(({ entries }) => entries));
  if (process.env.PART !== "growth")
    for (const { name, entries } of libraries) await worst(`${name}, ${entries.length} handlers`, entries);
}
