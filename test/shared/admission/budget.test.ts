import { setImmediate } from "node:timers/promises";
import { expect, test, vi } from "vitest";
import {
  defaultResources,
  defaultSecurityContext,
  podSecurity,
  registryMirror,
  sidecar,
} from "../../../functions/index.ts";
import { mutator, validator } from "../../../shared/admission/handler.ts";
import { withLookups } from "../../../shared/formats/common/waiting.ts";
import { findValueMistake } from "../../../shared/kubernetes/pod-rules.ts";
import { withoutImmutableEdits } from "../../../shared/kubernetes/updatable.ts";
import { Budget, MAX_STEPS, spend } from "../../../shared/values/budget.ts";
import { reviewOf, testApp } from "../../support/app.ts";
import { deployment, pod } from "../../support/objects.ts";

const match = { kinds: ["Pod"] };
const times = (count, make) => Array.from({ length: count }, (_, at) => make(at));

/** Takes a part of the budget, and finds nothing. */
const spending = (name, part, rest = {}) =>
  validator({ name, match, ...rest, validate: () => (spend(part * MAX_STEPS), []) });

test("handlers share one budget, and the next review has a new one", async () => {
  const app = testApp([spending("a", 0.4), spending("b", 0.4), spending("c", 0.4), spending("d", 0)]);
  for (let round = 0; round < 2; round++)
    expect((await app.validate(pod())).message.split("\n")).toEqual([
      "c: failed: the review passed its budget of 10000000 steps",
      "d: failed: the review had used up its budget of 10000000 steps",
    ]);
});

test("reviews that interleave each pay for their own work, also after a lookup", async () => {
  const waiting = validator({
    name: "waiting",
    match,
    validate: ({ metadata }, call) =>
      withLookups(call as never, (wait) => {
        spend(Number(metadata.name) * MAX_STEPS);
        return wait("key", () => setImmediate([]));
      }),
  });
  const app = testApp([waiting]);
  const answers = await Promise.all(["0.4", "0.6", "0.4"].map((name) => app.validate(pod({ name }))));
  expect(answers.map(({ allowed }) => allowed)).toEqual([true, false, true]);
});

test.each([
  ["in audit mode", { mode: "audit" }, []],
  ["that fails open", { failurePolicy: "Ignore" }, []],
  ["that is excused", {}, [{ handler: "greedy", namespace: "default", reason: "it is known" }]],
])("a handler %s cannot use up the steps of one that refuses", async (_, settings, exceptions) => {
  const app = testApp([spending("greedy", 2, settings), spending("needy", 0.9)], { exceptions });
  expect((await app.validate(pod())).allowed).toBe(true);
});

test("a runaway mutator leaves steps for the next, and for the validators of a template", async () => {
  const greedy = mutator({ name: "greedy", match, mutate: () => spend(Infinity) });
  const label = mutator({
    name: "label",
    match,
    mutate({ metadata }) {
      spend(MAX_STEPS / 5);
      metadata.labels = { team: "shop" };
    },
  });
  const labelled = validator({
    name: "labelled",
    match,
    controllers: "deny",
    validate: ({ metadata }) => (spend(MAX_STEPS / 2), metadata.labels?.team ? [] : [{ message: "no team" }]),
  });
  const app = testApp([greedy, label, labelled]);
  expect(await app.mutate(pod())).toMatchObject({
    warnings: [expect.stringMatching(/^greedy: .* its share of the review's budget/)],
    object: { metadata: { labels: { team: "shop" } } },
  });
  expect((await app.validate(deployment())).allowed).toBe(true);
});

test("an update is not excused when the runs that compare it with the old object pass a limit", async () => {
  const noSecrets = validator({
    name: "no-secrets",
    match,
    validate({ metadata: { labels = {} } }) {
      // The run that shows the new label to be a violation by itself.
      if (labels.new && !labels.old) spend(Infinity);
      return Object.keys(labels).length > 0 ? [{ message: "a label holds a secret" }] : [];
    },
    failurePolicy: "Ignore",
  });
  const labelled = (labels) => pod({ metadata: { labels } });
  const answer = await testApp([noSecrets]).validate(labelled({ old: "a", new: "b" }), {
    oldObject: labelled({ old: "a" }),
  });
  expect(answer.message).toBe("no-secrets: a label holds a secret");
});

test("those runs are paid for by the size of the object", async () => {
  const validate = vi.fn(({ metadata }) => (metadata.labels?.l0 ? [{ message: "l0 is set" }] : []));
  const app = testApp([validator({ name: "no-l0", match, validate })]);
  const labels = Object.fromEntries(times(90, (at) => [`l${at}`, "x"]));
  const relabel = (args) =>
    app.validate(pod({ metadata: { labels: { ...labels, more: "x" } }, container: { args } }), {
      oldObject: pod({ metadata: { labels }, container: { args } }),
    });
  expect((await relabel([])).allowed).toBe(true);
  validate.mockClear();
  expect((await relabel(times(50_000, () => "a"))).message).toBe("no-l0: l0 is set");
  expect(validate).toHaveBeenCalledTimes(6);
});

test("running out while an exception's images are matched excuses nothing", async () => {
  const refusing = validator({
    name: "refusing",
    match,
    validate: () => (spend(MAX_STEPS - 10), [{ message: "refused" }]),
  });
  const exceptions = [{ handler: "refusing", namespace: "default", image: "nginx:*", reason: "it is known" }];
  expect((await testApp([refusing], { exceptions }).validate(pod())).message).toContain("passed its budget");
});

test("evaluation stops, and no other handler starts, once the API server has given up", async ({
  onTestFinished,
}) => {
  const now = vi.spyOn(performance, "now").mockReturnValue(0);
  onTestFinished(() => now.mockRestore());
  let turns = 0;
  const slow = validator({
    name: "slow",
    match,
    validate() {
      now.mockReturnValue(5001);
      for (; ; turns++) spend(1000);
    },
  });
  const validate = vi.fn(() => []);
  const answer = await testApp([slow, validator({ name: "next", match, validate })]).validate(pod());
  expect(answer.message).toContain("slow: failed: the API server has stopped waiting");
  expect(turns).toBeLessThanOrEqual(100);
  expect(validate).not.toHaveBeenCalled();
});

test("work outside a review is charged to none", () => {
  const budget = new Budget(100);
  budget.pay(() => spend(10));
  spend(1000);
  expect(budget.left).toBe(90);
});

const containersOf = (count) => times(count, (at) => ({ name: `c${at}`, image: `app-${at}:1` }));

test.each([
  ["a template's findings", []],
  [
    "excused findings",
    [{ handler: "pod-security", namespace: "default", image: "app-0:*", reason: "it is known" }],
  ],
])("%s are compared without a search for each", async (_, exceptions) => {
  const selective = defaultResources({
    requests: { cpu: "50m" },
    match: { namespaceSelector: { matchLabels: { team: "shop" } } },
  });
  const handlers = [
    selective,
    sidecar({ container: { name: "logs", image: "logs:1" } }),
    podSecurity({ level: "restricted" }),
  ];
  const app = testApp(handlers, { exceptions });
  const workload = deployment({
    spec: { template: { metadata: {}, spec: { containers: containersOf(300) } } },
  });

  const { some } = Array.prototype;
  let visits = 0;
  // oxlint-disable-next-line no-extend-native
  Array.prototype.some = function (this: unknown[], predicate) {
    return some.call(this, (...args) => (visits++, predicate(...args)));
  };
  try {
    expect((await app.validate(workload)).warnings.at(-1)).toMatch(/^and 1\d{3} more$/);
  } finally {
    // oxlint-disable-next-line no-extend-native
    Array.prototype.some = some;
  }
  expect(visits).toBeLessThan(100 * 300);
});

test("checking an edit reads each name a few times", () => {
  let reads = 0;
  const named = (name, rest) => ({
    get name() {
      reads++;
      return name;
    },
    ...rest,
  });
  const volumeMounts = times(300, (at) => ({ name: `v${at}`, mountPath: `/${at}` }));
  const containers = times(300, (at) =>
    named(`c${at}`, { image: "app:1", ...(at === 0 && { volumeMounts }) }),
  );
  const volumes = times(300, (at) => named(`v${at}`, {}));
  expect(findValueMistake(pod() as never, pod({ spec: { containers, volumes } }) as never)).toBeUndefined();
  expect(reads).toBeLessThan(10 * 600);
});

test.each([
  [
    "registryMirror copies the list of containers once",
    registryMirror({ mirrors: { "docker.io": "m.example.com/hub" } }),
  ],
  ["defaultSecurityContext reads the annotations once", defaultSecurityContext()],
])("%s, and not for each container", (_, handler) => {
  const keys = vi.spyOn(Object, "keys");
  const isArray = vi.spyOn(Array, "isArray");
  const annotations = { note: "x" };
  void handler.rewrite(pod({ metadata: { annotations }, spec: { containers: containersOf(100) } }), {
    request: {},
  } as never);
  const visited = [...keys.mock.calls, ...isArray.mock.calls].flat() as { length?: number }[];
  vi.restoreAllMocks();
  expect(visited.filter((one) => one === annotations || one?.length === 100).length).toBeLessThan(10);
});

test("undoing a running pod's new AppArmor annotations copies them once", () => {
  const annotations = Object.fromEntries(
    times(100, (at) => [`container.apparmor.security.beta.kubernetes.io/c${at}`, "runtime/default"]),
  );
  const { request } = reviewOf(pod(), { oldObject: pod() });
  const isArray = vi.spyOn(Array, "isArray");
  const kept = withoutImmutableEdits(request, { ...request.object, metadata: { annotations } });
  // `withValue` asks this of each map that it copies.
  const copies = isArray.mock.calls.filter(([one]) => Object.keys(one ?? {}).length === 100).length;
  isArray.mockRestore();
  expect(Object.values(kept.metadata.annotations).filter(Boolean)).toEqual([]);
  expect(copies).toBeLessThan(5);
});
