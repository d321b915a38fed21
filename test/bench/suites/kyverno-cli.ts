// `postern check` beside `kyverno apply`, and `postern test` beside `kyverno test`. The policies are the library's
// validating ClusterPolicies that need only the object, and the objects are an even sample of their tests' resources.

import assert from "node:assert/strict";
import { globSync } from "node:fs";
import { dirname, join, resolve } from "node:path";
import { findProgram } from "../../../infra/base/programs.ts";
import { manifestsOf } from "../../../infra/base/yaml/objects.ts";
import { readDocuments } from "../../../infra/base/yaml/read.ts";
import { toYamlStream } from "../../../infra/base/yaml/write.ts";
import { readLibrary } from "../../../infra/formats/load.ts";
import { withApiDefaults } from "../../../infra/kube/defaults.ts";
import { SYSTEM_NAMESPACES } from "../../../infra/manifests/exemptions.ts";
import { isWorkloadKind, templateOf } from "../../../shared/kubernetes/pods.ts";
import { CLI, createProject, execute } from "../../support/project.ts";
import { interleave } from "../load.ts";
import { figure, ratio, table } from "../report.ts";

const count = ({ length }, one, many = `${one}s`) =>
  `${length.toLocaleString("en")} ${length === 1 ? one : many}`;

function suitesIn(checkout) {
  const files = globSync(join(checkout, "**/.kyverno-test/kyverno-test.yaml")).sort();
  const suites = files.flatMap((file) => {
    const [{ value: suite }] = readDocuments(file);
    const read = (names) => manifestsOf(names.flatMap((name) => readDocuments(join(dirname(file), name))));
    const manifests = read(suite.policies);
    const policy = manifests[0].value;
    // The `-cel` folders repeat the other folders' policies, under the same names.
    if (manifests.length > 1 || policy.kind !== "ClusterPolicy" || /-cel\//.test(file)) return [];
    const isPlain = (rule) => rule.validate && !rule.validate.manifests;
    if (!policy.spec.rules.every(isPlain) || BEYOND_THE_OBJECT.test(JSON.stringify(policy))) return [];
    const { policies, diagnostics } = readLibrary(manifests);
    if (diagnostics.some(({ severity }) => severity !== "notice")) return [];
    if (policies.some((one) => one.policy.needs)) return [];
    // Postern fails a suite that names a rule which its policy lacks.
    const isSound = suite.results.every(({ rule = "" }) =>
      policy.spec.rules.some(({ name }) => rule.endsWith(name)),
    );
    return {
      folder: dirname(file),
      isSound,
      policy,
      objects: read(suite.resources).map(({ value }) => value),
    };
  });
  return [...new Map(suites.map((suite) => [suite.policy.metadata.name, suite])).values()];
}

/** Kyverno's command has no user, and for the others it would reach for a cluster or the network. */
const BEYOND_THE_OBJECT =
  /"(?:apiCall|globalReference|imageRegistry)":|request\.userInfo|\{\{ *serviceAccountName/;

/** Each has a name of its own, and the API server's defaults, which Kyverno's command does not fill in. */
function sampleOf(objects, length) {
  const reachable = objects.filter(isReachable);
  return Array.from({ length }, (_, index) => {
    const object = structuredClone(
      withApiDefaults(reachable[Math.floor((index * reachable.length) / length)]),
    );
    const template = templateOf(object.kind, object);
    if (template) template.metadata ??= {};
    object.metadata.name += `-${index}`;
    return object;
  });
}

/** A cluster would send it to a webhook. */
function isReachable(object) {
  const isWhole = !isWorkloadKind(object.kind) || templateOf(object.kind, object)?.spec;
  return isWhole && !SYSTEM_NAMESPACES.includes(object.metadata.namespace);
}

function toolsIn(project) {
  const env = { HOME: project.root, KUBECONFIG: project.path("none"), KUBERNETES_SERVICE_HOST: "" };
  return {
    postern: (args) => execute(process.execPath, [CLI, ...args], { cwd: project.root }),
    kyverno: (args) => execute(findProgram("kyverno"), args, { cwd: project.root, env }),
  };
}

/** The median milliseconds from start to exit. */
function race(runs, rounds) {
  const timed = (start) => async () => {
    const startedAt = performance.now();
    await start();
    return performance.now() - startedAt;
  };
  return interleave(runs.map(timed), rounds);
}

/** Which policies object to which objects. Kyverno's command does not judge the pods that a workload would make. */
async function requireSameVerdicts({ postern, kyverno }, check, apply) {
  const checked = await postern([...check, "--output", "json"]);
  assert.notEqual(checked.stdout, "", checked.stderr);
  const records = JSON.parse(checked.stdout);
  const findings = records.flatMap(({ name, violations, warnings, errors }) =>
    [...violations, ...warnings, ...errors].map(({ handler, message }) => ({
      pair: `${handler.split(/[/:]/)[0]} ${name}`,
      isOnPods: message.startsWith("its pods would be refused"),
    })),
  );
  const { stdout } = await kyverno([...apply, "--policy-report", "--output-format", "json"]);
  const theirs = JSON.parse(/\{"kind":"ClusterReport".*/.exec(stdout)[0])
    .results.filter(({ result }) => ["fail", "warn", "error"].includes(result))
    .map(({ policy, resources }) => `${policy} ${resources[0].name}`);
  const pairsOf = (some) => new Set(some.map(({ pair }) => pair));
  const onlyOurs = [...pairsOf(findings.filter(({ isOnPods }) => !isOnPods)).difference(new Set(theirs))];
  const onlyTheirs = [...new Set(theirs).difference(pairsOf(findings))];
  assert.deepEqual({ onlyOurs, onlyTheirs }, { onlyOurs: [], onlyTheirs: [] });
  return [...new Set(theirs)];
}

async function compareCheck(policies, objects, rounds) {
  using project = await createProject({
    "policies.yaml": toYamlStream(policies),
    "objects.yaml": toYamlStream(objects),
  });
  const tools = toolsIn(project);
  const check = ["check", "--policy", "policies.yaml", "objects.yaml", "--namespace-labels", "team=a"];
  const apply = ["apply", "policies.yaml", "--resource", "objects.yaml", "--continue-on-fail"];
  const objections = await requireSameVerdicts(tools, check, apply);
  const times = await race([() => tools.postern(check), () => tools.kyverno(apply)], rounds);
  return [
    `check: ${count(objects, "object")}, ${count(policies, "policy", "policies")}`,
    count(objections, "objection"),
    times,
  ];
}

async function compareTest(suites, rounds) {
  using project = await createProject();
  const { postern, kyverno } = toolsIn(project);
  const args = ["test", ...suites.map(({ folder }) => folder)];
  const runs = [() => postern(args), () => kyverno([...args, "--remove-color"])];
  const [ours, theirs] = [await runs[0](), await runs[1]()];
  assert.equal(ours.code, 0, ours.stdout);
  assert.equal(theirs.code, 0, theirs.stdout.slice(-2000));
  return [`test: ${count(suites, "suite")}`, "every case passes", await race(runs, rounds)];
}

export async function run() {
  const checkout = process.env.KYVERNO_POLICIES;
  if (!checkout || !findProgram("kyverno"))
    return console.log(
      "\nSkipping kyverno-cli: install kyverno, and set KYVERNO_POLICIES to a checkout of github.com/kyverno/policies.",
    );
  const suites = suitesIn(resolve(checkout));
  const policies = suites.map(({ policy }) => policy);
  const objects = sampleOf(
    suites.flatMap((suite) => suite.objects),
    260,
  );
  const one = suites.find(({ policy }) => policy.metadata.name === "disallow-latest-tag");
  const results = [
    await compareCheck(policies, objects, 3),
    await compareCheck([one.policy], sampleOf(one.objects, 1), 5),
    await compareCheck([one.policy], sampleOf(objects, 10_000), 1),
    await compareTest(
      suites.filter(({ isSound }) => isSound),
      3,
    ),
    await compareTest([one], 5),
  ];
  table(
    "Beside Kyverno's command, ms",
    ["Command", "Both agree on", "Postern", "Kyverno", "Times as quick"],
    results.map(([label, agreed, [ours, theirs]]) => [
      label,
      agreed,
      figure(ours),
      figure(theirs),
      ratio(theirs, ours),
    ]),
  );
}
