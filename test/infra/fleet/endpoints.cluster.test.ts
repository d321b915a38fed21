// Each test starts from the release that the one before it left.

import { afterAll, beforeAll, expect, test } from "vitest";
import { readInstalled } from "../../../infra/fleet/configurations.ts";
import { settle, startCluster } from "../../support/cluster.ts";
import { describeCluster } from "../../support/describe.ts";
import { startHost } from "../../support/host.ts";
import { object, pod } from "../../support/objects.ts";
import { createProject } from "../../support/project.ts";
import { underLoad } from "../../support/traffic.ts";

const labelled = (label, value = "yes") => pod({ metadata: { labels: { [label]: value } } });
const VIOLATORS = {
  tag: pod({ image: "nginx:latest" }),
  team: labelled("team", "nobody"),
  debug: labelled("debug"),
  registry: pod({ image: "quay.io/web:1" }),
  legacy: labelled("legacy"),
};

const HELPERS = `
  const onPods = { kinds: ["Pod"] };
  const unless = (isFine) => (isFine ? [] : [{ message: "not allowed" }]);
  const forbid = (label, more) =>
    validator({ name: "no-" + label, match: onPods, validate: ({ metadata }) => unless(!metadata.labels?.[label]), ...more });
  const knownTeam = (name) => validator({ name, match: onPods, needs: { kinds: ["ServiceAccount"] },
    validate: async ({ metadata }, { facts }) => unless(await facts.get("ServiceAccount", metadata.labels?.team ?? "shop")) });
  const stamp = (label) => mutator({ name: "add-" + label, match: onPods, mutate({ metadata }) { (metadata.labels ??= {})[label] = "yes"; } });
  const need = (label) => validator({ name: "need-" + label, match: onPods, validate: ({ metadata }) => unless(metadata.labels?.[label]) });
  const breakOn = (label) => ({ metadata }) => { if (metadata.labels?.[label]) throw new TypeError("a bug"); };`;

describeCluster("a canary and a production endpoint", { timeout: 120_000 }, () => {
  let project, staging, prod, canary, main;
  /** The config as it was last deployed. */
  let current = {
    handlers: {
      tag: "noMutableTags()",
      team: 'knownTeam("known-team")',
      debug: 'forbid("debug", { mode: "warn" })',
      registry: 'allowedRegistries({ registries: ["docker.io", "quay.io"] })',
    },
    retired: [],
    stagingAt: "canary",
  };

  function configure({ handlers = {}, ...more } = {}) {
    const next = { ...current, ...more, handlers: { ...current.handlers, ...handlers } };
    const endpoint = ({ url, command }) => ({ url, command, host: "node", caFile: "tls.crt" });
    const clusters = {
      staging: { endpoint: next.stagingAt, kubeconfig: staging?.kubeconfig, trustUrlToken: true },
      prod: { endpoint: "main", kubeconfig: prod?.kubeconfig, auth: "bearer" },
    };
    project.write({
      "postern.config.ts": `
        import { defineConfig, mutator, validator } from "postern";
        import { allowedRegistries, noMutableTags } from "postern/handlers";
        ${HELPERS}
        export default defineConfig({
          endpoints: ${JSON.stringify({ canary: endpoint(canary), main: endpoint(main) })},
          clusters: ${JSON.stringify(clusters)},
          handlers: [${Object.values(next.handlers).filter(Boolean).join()}],
          retired: ${JSON.stringify(next.retired)},
        });`,
    });
    return next;
  }

  const deploy = (...flags) =>
    project.run(["deploy", "--yes", "--settle", "0.5", "--watch", "0.3", ...flags]);
  async function release(changes, ...flags) {
    current = configure(changes);
    const result = await deploy(...flags);
    expect(result).toMatchObject({ code: 0 });
    await settle();
    return result;
  }
  const withTraffic = (rules, work, more = {}) =>
    underLoad(
      [staging, prod],
      { good: pod(), violators: rules.map((rule) => VIOLATORS[rule]), ...more },
      work,
    );
  const webhooks = () => Promise.all([staging, prod].map(({ api }) => readInstalled(api, "default")));
  const snapshot = async () => [await webhooks(), canary.builds.length, main.builds.length];
  const verdicts = (one) =>
    Promise.all([staging, prod].map(async (cluster) => (await cluster.dryRun(one)).message));
  const inBoth = (text) => [expect.stringContaining(text), expect.stringContaining(text)];

  /** Takes both functions back one build with no word to the clusters, and forward again. */
  async function expectFunctionRollbackToRefuse(rule) {
    const hosts = [canary, main].map((host) => ({ host, builds: host.builds.slice(-2) }));
    const switchTo = (index) => Promise.all(hosts.map(({ host, builds }) => host.switchTo(builds[index])));
    async function goBack() {
      await switchTo(0);
      expect(await verdicts(VIOLATORS[rule])).toEqual(inBoth("the function and the cluster are out of step"));
      for (const { host } of hosts)
        await expect.poll(() => JSON.stringify(host.logs())).toContain("out of step");
      await switchTo(1);
    }
    await withTraffic([rule], goBack, { mayRefuse: [staging, prod] });
  }

  beforeAll(async () => {
    project = await createProject();
    [canary, main] = await Promise.all([startHost(project), startHost(project)]);
    configure();
    await project.must(["manifests", "--cluster", "prod", "--admission-config", "bearer"]);
    const flags = [`--admission-control-config-file=${project.path("bearer/admission.yaml")}`];
    [staging, prod] = await Promise.all([startCluster(), startCluster({ flags })]);
    for (const cluster of [staging, prod])
      await cluster.given(object("v1", "ServiceAccount", "shop"), pod({ name: "stored" }));
    await release({}, "--settle", "0", "--watch", "0");
  });
  afterAll(async () => {
    await Promise.all([staging, prod, canary, main].map((one) => one?.stop()));
    project?.remove();
  });

  test("tightening a mode and options gives no wrong verdict", async () => {
    const handlers = {
      debug: 'forbid("debug")',
      registry: 'allowedRegistries({ registries: ["docker.io"] })',
    };
    await withTraffic(["tag", "team"], () => release({ handlers }));
    expect(await verdicts(VIOLATORS.debug)).toEqual(inBoth("no-debug"));
    expect(await verdicts(VIOLATORS.registry)).toEqual(inBoth("allowed-registries"));
  });

  test("a function that goes back to warning admits no violator", () =>
    expectFunctionRollbackToRefuse("debug"));

  test("adding a rule gives no wrong verdict", async () => {
    await withTraffic(["tag", "debug", "registry"], () =>
      release({ handlers: { legacy: 'forbid("legacy")' } }),
    );
    expect(await verdicts(VIOLATORS.legacy)).toEqual(inBoth("no-legacy"));
  });

  test("a function that goes back to lacking it admits no violator", () =>
    expectFunctionRollbackToRefuse("legacy"));

  test("an older checkout cannot drop it, with any flags", async () => {
    const before = await snapshot();
    configure({ handlers: { legacy: undefined } });
    for (const result of await Promise.all([project.run(["apply", "--yes"]), deploy("--force")])) {
      expect(result).toMatchObject({ code: 2, stderr: expect.stringContaining('retired: ["no-legacy"]') });
    }
    expect(await snapshot()).toEqual(before);
  });

  const RENAMED = {
    handlers: {
      tag: 'noMutableTags({ name: "pinned" })',
      team: 'knownTeam("real-team")',
      stamp: 'stamp("seen"), need("seen")',
    },
    retired: ["no-mutable-tags", "known-team"],
  };

  test("a cluster that is about to leave the canary is not left without its rules", async () => {
    const before = await snapshot();
    configure({ ...RENAMED, stagingAt: "main" });
    for (const flags of [
      ["--endpoint", "canary"],
      ["--take-over", canary.url],
    ]) {
      expect(await deploy(...flags)).toMatchObject({
        code: 2,
        stderr: expect.stringMatching(
          /staging: it still calls .* does not run .*no-mutable-tags.*Move it first/,
        ),
      });
    }
    expect(await snapshot()).toEqual(before);
  });

  test("renaming validators, one with facts, beside a new mutator gives no wrong verdict", async () => {
    await withTraffic(["tag", "team"], () => release(RENAMED));
    expect(await verdicts(VIOLATORS.tag)).toEqual(inBoth("pinned"));
    expect(await verdicts(VIOLATORS.team)).toEqual(inBoth("real-team"));
  });

  test("retiring a rule gives no wrong verdict, and its entry is needed until every cluster has let it go", async () => {
    const needless = async () => (await project.run(["plan"])).stderr.match(/(?<=no cluster calls ")[^"]+/g);
    const changes = { handlers: { legacy: undefined }, retired: ["known-team", "no-legacy"] };
    await withTraffic(["tag", "debug"], async () => {
      await release(changes, "--endpoint", "canary");
      expect(await needless()).toEqual(["known-team"]);
      await release(changes, "--endpoint", "main");
    });
    expect(await verdicts(VIOLATORS.legacy)).toEqual(["", ""]);
  });

  test("a build that breaks on stored objects is published nowhere", async () => {
    const before = await snapshot();
    configure({ handlers: { debug: 'forbid("debug", { validate: ({ spec }) => spec.nothing.here })' } });
    expect(await withTraffic(["debug"], deploy)).toMatchObject({
      code: 2,
      stderr: expect.stringMatching(/failed its trial[^]*no-debug on Pod[^]*Left as they were: main/),
    });
    expect(await snapshot()).toEqual(before);
  });

  test("a build that breaks only on live requests stops at the canary each time, and a new checkout rolls it back", async () => {
    const [before, , published] = await snapshot();
    const closed =
      'forbid("debug", { validate: (pod) => (breakOn("live")(pod), unless(!pod.metadata.labels?.debug)) })';
    const open = 'mutator({ name: "buggy", match: onPods, mutate: breakOn("live") })';
    async function expectHalt(handlers, culprit) {
      configure({ handlers });
      const { code, stderr } = await deploy();
      expect(stderr).toMatch(`staging: ${culprit} broke in the function`);
      expect(stderr).toMatch(/Left as they were: main[^]*postern rollback --endpoint canary/);
      expect(code).toBe(2);
    }
    // Only ever a dry run, so that no trial finds one stored.
    const live = { dryRuns: [labelled("live")] };
    await withTraffic(["tag", "debug"], () => expectHalt({ debug: closed }, "no-debug"), {
      ...live,
      mayRefuse: [staging],
    });
    await withTraffic(["tag", "debug"], () => expectHalt({ debug: closed }, "no-debug"), {
      ...live,
      mayRefuse: [staging],
    });
    await withTraffic(["tag", "debug"], () => expectHalt({ open }, "buggy"), {
      ...live,
      mayRefuse: [staging],
    });
    // A handler that a halted build broke is no better for being left alone by the next.
    await withTraffic(["tag", "debug"], () => expectHalt({ open, other: 'stamp("other")' }, "buggy"), live);
    expect([(await webhooks())[1], main.builds.length]).toEqual([before[1], published]);

    using fresh = await project.checkOut("postern.config.ts", "publish.mjs");
    await withTraffic(["tag", "debug"], () => fresh.must(["rollback", "--yes", "--settle", "0.5"]), live);
    expect((await staging.dryRun(labelled("live"))).warnings).toEqual([]);
    configure();
    expect(await project.run(["plan"])).toMatchObject({ code: 0 });
  });

  test("a suspended canary, which would prove nothing, must be agreed to", async () => {
    configure();
    await project.must(["suspend", "--cluster", "staging", "--reason", "an incident"]);
    const result = await project.run(["deploy"]);
    await project.must(["resume", "--cluster", "staging"]);
    await settle();
    expect(result).toMatchObject({
      code: 2,
      stderr: expect.stringContaining("every cluster of canary is suspended"),
    });
  });

  test("a cluster moves to another endpoint only when that is asked for, with no wrong verdict", async () => {
    configure({ stagingAt: "main" });
    expect(await deploy("--force")).toMatchObject({
      code: 2,
      stderr: expect.stringContaining(`--take-over ${canary.url}`),
    });
    await withTraffic(["tag", "team"], async () => {
      await release({ stagingAt: "main" }, "--endpoint", "main", "--take-over", canary.url);
      await canary.crash();
    });
    expect(await verdicts(pod())).toEqual(["", ""]);
  });

  test.each([
    ["a rename", { handlers: { tag: "noMutableTags()" }, retired: ["pinned"] }, "retired pinned"],
    ["a bug", { handlers: { debug: 'forbid("debug", { validate: breakOn("live") })' } }, "changed no-debug"],
  ])(
    "deploying %s to one of two clusters that share a function halts, and names the other",
    async (_, changes, change) => {
      const before = await snapshot();
      configure(changes);
      expect(await deploy("--cluster", "staging")).toMatchObject({
        code: 2,
        stderr: expect.stringMatching(`prod: it is not selected.*${change}`),
      });
      expect(await snapshot()).toEqual(before);
    },
  );

  test("no command acts on a cluster that is installed under another name, or by another project", async () => {
    const before = await snapshot();
    const projectOf = (name, url) =>
      createProject({
        "postern.config.ts": `export default { url: "${url}", clusters: { ${name}: { kubeconfig: "${prod.kubeconfig}" } }, handlers: [] };`,
      });
    using misled = await projectOf("lab", main.url);
    using stranger = await projectOf("prod", canary.url);
    const forced = ["deploy", "--yes", "--force", "--command", "true"];
    const env = { POSTERN_SECRET: "the-secret-of-another-project" };
    for (const [checkout, commands, cause, options] of [
      [
        misled,
        [["remove", "--cluster", "lab"], ["apply", "--yes"], forced],
        'installed as "prod", not "lab"',
        {},
      ],
      [misled, [[...forced, "--take-over", "prod"]], "a deploy cannot rename a cluster", {}],
      [stranger, [["apply", "--yes"], forced], "another endpoint or another project", { env }],
    ]) {
      for (const result of await Promise.all(commands.map((args) => checkout.run(args, options))))
        expect(result).toMatchObject({ code: 2, stderr: expect.stringContaining(cause) });
    }
    expect(await snapshot()).toEqual(before);
  });
});
