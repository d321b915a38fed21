import { afterAll, afterEach, beforeAll, expect, test, vi } from "vitest";
import { targetOf } from "../../../infra/fleet/targets.ts";
import { loadProject, requireCluster } from "../../../infra/project/project.ts";
import { tryBuild } from "../../../infra/tools/audit/trial.ts";
import { freePort } from "../../../infra/tools/sandbox/ports.ts";
import { startCluster } from "../../support/cluster.ts";
import { describeCluster } from "../../support/describe.ts";
import { startFunction } from "../../support/function.ts";
import { configMap, deployment, namespace, object, pod } from "../../support/objects.ts";
import { createProject } from "../../support/project.ts";

const PASSWORD = "correct-horse-battery-staple";
const within = (name) => ({ metadata: { namespace: name } });

describeCluster("stored objects under a new build", () => {
  let cluster, folder;

  function configure(handlers, { user = "admin", url = "https://localhost" } = {}) {
    const kubeconfig = cluster.plane.kubeconfigOf(user);
    const settings = { kubeconfig, caFile: "tls.crt", exemptNamespaces: ["a-exempt"], sendSecrets: true };
    folder.write({
      "postern.config.ts": `
        import { mutator, validator } from "postern";
        import { noMutableTags } from "postern/handlers";
        const on = (kind, name, validate, rest) => validator({ name, match: { kinds: [kind] }, validate, ...rest });
        export default { url: "${url}", clusters: { test: ${JSON.stringify(settings)} }, handlers: [${handlers}] };`,
    });
  }

  async function trial(handlers, names, how = {}) {
    configure(handlers, how);
    const project = await loadProject(folder.path("postern.config.ts"));
    const target = targetOf(project, requireCluster(project.config, "test"), {});
    let notes = "";
    vi.spyOn(process.stderr, "write").mockImplementation((text) => Boolean((notes += String(text))));
    const halt = await tryBuild(project, target, names).catch((error) => error.message);
    return { notes, halt };
  }

  beforeAll(async () => {
    [cluster, folder] = await Promise.all([startCluster({ users: { nobody: [] } }), createProject()]);
    await cluster.given(...["a-exempt", "big", "small"].map((name) => namespace(name)));
    // The exempt namespace fills the first page of a list.
    for (const [name, batches] of [
      ["a-exempt", 10],
      ["big", 3],
    ])
      for (let batch = 0; batch < batches; batch++)
        await Promise.all(
          Array.from({ length: 50 }, (_, index) =>
            cluster.given(configMap(`map-${batch}-${index}`, within(name))),
          ),
        );
    await cluster.given(
      configMap("rare", within("small")),
      object("v1", "Secret", "login", { ...within("small"), stringData: { password: PASSWORD } }),
      pod({ name: "floating", image: "nginx:latest", ...within("big") }),
      pod({ name: "host", spec: { hostPID: true }, ...within("small") }),
      deployment({ name: "idle", image: "nginx:latest", ...within("small") }),
    );
  });
  afterEach(() => vi.restoreAllMocks());
  afterAll(async () => {
    folder?.remove();
    await cluster?.stop();
  });

  test("a trial judges a bounded sample, and a refusal is no break", async () => {
    const { notes, halt } = await trial('on("ConfigMap", "a", () => [{ message: "no" }])', ["a"]);
    expect({ notes, halt }).toEqual({
      notes: "test: tried 1 handler on 100 stored objects\n",
      halt: undefined,
    });
  });

  test("it reaches a small namespace, and a mutator of any kind", async () => {
    const breaking = `mutator({ name: "a", match: { kinds: ["ConfigMap"] },
      mutate(map) { if (map.metadata.name === "rare") map.data.key = "x"; } })`;
    expect((await trial(breaking, ["a"])).halt).toMatch(
      /breaks on stored objects:\n {2}a on ConfigMap small\/rare: Cannot set/,
    );
  });

  test("it gives a few distinct examples, for the named handlers only", async () => {
    const handlers = `on("ConfigMap", "same", () => { throw new Error("always"); }),
      on("ConfigMap", "varied", (map) => { throw new Error(map.metadata.name); }),
      on("ConfigMap", "old", () => { throw new Error("as before"); })`;
    const [, same, ...others] = (await trial(handlers, ["same", "varied"])).halt.split("\n");
    expect(same).toMatch(/same on ConfigMap \S+ and 99 more: always/);
    expect(others).toEqual(Array(3).fill(expect.stringContaining("varied on")));
  });

  test("it shows no part of a Secret", async () => {
    const { halt } = await trial('on("Secret", "a", ({ data }) => JSON.parse(atob(data.password)))', ["a"]);
    expect(halt).toMatch(/a on Secret small\/login: threw SyntaxError$/);
  });

  test("it only notes what this machine lacks", async () => {
    const host = `http://127.0.0.1:${await freePort()}`;
    const handlers = `
      on("Secret", "key", (_, { secret }) => secret("ONLY_IN_THE_FUNCTION"), { needs: { secrets: ["ONLY_IN_THE_FUNCTION"] } }),
      on("Secret", "host", (_, { fetchJson }) => fetchJson("${host}/"), { needs: { hosts: ["${host}"] } }),
      on("Secret", "undeclared", (_, { fetchJson }) => fetchJson("${host}/"))`;
    const { notes, halt } = await trial(handlers, ["key", "host"]);
    expect(halt).toBeUndefined();
    expect(notes).toMatch(/not tried: key on .* ONLY_IN_THE_FUNCTION is not set/);
    expect(notes).toMatch(/not tried: host on .* ECONNREFUSED/);
    expect((await trial(handlers, ["undeclared"])).halt).toContain("not in needs.hosts");

    const forbidden = await trial(handlers, ["undeclared"], { user: "nobody" });
    expect(forbidden.halt).toBeUndefined();
    expect(forbidden.notes).toMatch(/on 0 stored objects[^]*not tried: cannot list secrets: .*forbidden/);
  });

  test("plan --impact lists what would be refused, under new rules first", async () => {
    const port = await freePort();
    const how = { url: `https://127.0.0.1:${port}` };
    const pids = 'on("Pod", "pids", (pod) => (pod.spec.hostPID ? [{ message: "no hostPID" }] : []))';
    configure(
      `noMutableTags(), ${pids.replace('"pids"', '"advice"').replace(/\)$/, ', { mode: "warn" })')}`,
      how,
    );
    await folder.must(["build"]);
    await using _ = await startFunction("node", folder, { port });
    await folder.must(["apply", "--yes"]);
    configure(
      `noMutableTags(), ${pids}, on("Pod", "advice", () => [{ message: "hm" }], { mode: "warn" })`,
      how,
    );

    const json = await folder.run(["plan", "--impact", "-o", "json"]);
    const [{ impact }] = JSON.parse(json.stdout);
    expect([json.code, impact.gaps]).toEqual([1, []]);
    expect(impact.refused.map(({ rule, kind, name, handler }) => [rule, `${kind}/${name}`, handler])).toEqual(
      [
        ["added", "Pod/host", "pids"],
        [undefined, "Pod/floating", "no-mutable-tags"],
        [undefined, "Deployment/idle", "no-mutable-tags"],
      ],
    );
    const { stdout } = await folder.run(["plan", "--impact"]);
    expect(stdout).toMatch(
      /in test, the new build would refuse:\n.*\n +added +small +Pod\/host +pids +no hostPID\n +- +big/,
    );
    expect((await folder.run(["plan"])).stdout).not.toContain("would refuse:");

    configure(`noMutableTags(), on("Pod", "broken", () => { throw new Error("oops"); })`, how);
    const incomplete = await folder.run(["plan", "--impact"]);
    expect(incomplete.code).toBe(2);
    expect(incomplete.stdout).toContain("not judged: broken could not judge some objects");
  });
});
