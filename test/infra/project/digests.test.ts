import { appendFileSync, cpSync } from "node:fs";
import { join } from "node:path";
import * as builtIns from "postern/handlers";
import { beforeAll, describe, expect, test } from "vitest";
import { PACKAGE_ROOT } from "../../../infra/base/installation.ts";
import { findProgram } from "../../../infra/base/programs.ts";
import { compareRules, describeChange } from "../../../infra/fleet/changes.ts";
import { digestsOf, rulesIn, versionOf } from "../../../infra/project/build.ts";
import { loadProject, requireCluster } from "../../../infra/project/project.ts";
import { constraint, NO_LATEST, regoPolicy } from "../../support/gatekeeper.ts";
import { createProject, execute } from "../../support/project.ts";

const FILES = {
  "helpers.ts": `
    export function isLong(text: string) { return text.length > 40; }
    export function unused() { return 0; }`,
  "postern.config.ts": `
    import { validator } from "postern";
    import { noMutableTags, replicaLimits } from "postern/handlers";
    import * as z from "zod";
    import { isLong } from "./helpers.ts";

    const refusing = (name, test, rest = {}) => validator({
      name, match: { kinds: ["Pod"] }, ...rest,
      validate: (pod) => (test(pod.metadata.name) ? [{ message: "refused" }] : []),
    });
    const BANNED = ["root"];
    const PATTERN = /^tmp-/;
    const LIMITS = new Map([["web", { most: 3 }]]);
    const Name = z.object({ name: z.string().max(63) });
    class Prefix {
      #text;
      constructor(text) { this.#text = text; }
      opens(name) { return this.#starts(name); }
      #starts(name) { return name.startsWith(this.#text); }
    }
    const prefix = new Prefix("old-");
    class Base { has(name) { return name === "base"; } }
    class Derived extends Base {}
    function endsWith(suffix, name) { return name.endsWith(suffix); }
    const KEY = Symbol("key");
    const keyed = { [KEY]: "symbolic" };
    const bytes = new TextEncoder().encode("bytes").buffer;

    export default {
      url: "https://localhost",
      clusters: { prod: {}, staging: {} },
      handlers: [
        refusing("inline", (name) => { const wanted = "one"; return name === wanted; }),
        refusing("helper", (name) => isLong(name)),
        refusing("constant", (name) => BANNED.includes(name)),
        refusing("regexp", (name) => PATTERN.test(name)),
        refusing("map", (name) => LIMITS.get(name)?.most > 2),
        refusing("private", (name) => prefix.opens(name)),
        refusing("inherited", (name) => new Derived().has(name)),
        refusing("bound", endsWith.bind(null, "-copy")),
        refusing("symbol", (name) => name === keyed[KEY]),
        refusing("buffer", (name) => name === new TextDecoder().decode(bytes)),
        refusing("schema", (name) => !Name.safeParse({ name }).success),
        refusing("moded", () => false, { mode: { staging: "warn", default: "deny" } }),
        noMutableTags(),
        replicaLimits({ max: 10 }),
      ],
    };`,
};

/** Each build is made in a folder of its own. */
async function build(files) {
  using folder = await createProject(files);
  const project = await loadProject(folder.path("postern.config.ts"));
  return { project, rules: rulesIn(project, requireCluster(project.config, "prod")) };
}

function edited(files, from, to) {
  const result = Object.fromEntries(
    Object.entries(files).map(([name, text]) => [name, text.replaceAll(from, to)]),
  );
  expect(result).not.toEqual(files);
  return result;
}

const changesBetween = (before, after) => compareRules(before.rules, after.rules).map(describeChange);

describe("handlers in TypeScript", () => {
  let before;
  beforeAll(async () => {
    before = await build(FILES);
  });

  test.each([
    ["name === wanted", "name !== wanted", "inline (code)"],
    ["length > 40", "length > 41", "helper (code)"],
    ['["root"]', '["root", "admin"]', "constant (code)"],
    ["/^tmp-/", "/^tmp-/i", "regexp (code)"],
    ["most: 3", "most: 4", "map (code)"],
    ['"old-"', '"new-"', "private (code)"],
    ["startsWith(this", "includes(this", "private (code)"],
    ['"base"', '"other"', "inherited (code)"],
    ['"-copy"', '"-clone"', "bound (code)"],
    ["name.endsWith(suffix)", "name.includes(suffix)", "bound (code)"],
    ['"symbolic"', '"other"', "symbol (code)"],
    ['"bytes"', '"other"', "buffer (code)"],
    ["max(63)", "max(62)", "schema (code)"],
    ["max: 10", "max: 11", "replica-limits (options)"],
    ['default: "deny"', 'default: "audit"', "moded (mode deny to audit)"],
  ])("%s to %s changes only %s", async (from, to, change) => {
    const after = await build(edited(FILES, from, to));
    expect(changesBetween(before, after)).toEqual([`changed ${change}`]);
    expect(versionOf(after.project)).not.toBe(versionOf(before.project));
  });

  test.each([
    ["a comment", "const wanted", "/* why */ const wanted"],
    ["formatting", '"one"; return', "'one'\n\n\n  return"],
    ["a variable's name", "wanted", "sought"],
    ["an unused helper", "return 0", "return 1"],
    ["another cluster's mode", 'staging: "warn"', 'staging: "audit"'],
  ])("%s changes nothing", async (_, from, to) => {
    expect(changesBetween(before, await build(edited(FILES, from, to)))).toEqual([]);
  });

  test("another checkout has the same version", async () => {
    const again = await build(FILES);
    expect(digestsOf(again.project)).toEqual(digestsOf(before.project));
    expect(versionOf(again.project)).toBe(versionOf(before.project));
  });

  test("a new import and a new handler leave the others alone", async () => {
    const imported = edited(FILES, "{ noMutableTags,", "{ podSecurity, restrictRbac, noMutableTags,");
    const added =
      'podSecurity({ level: "baseline" }), restrictRbac(), refusing("uuid", (name) => z.uuid().safeParse(name).success),';
    const after = await build(edited(imported, "handlers: [", `handlers: [${added}`));
    expect(changesBetween(before, after)).toEqual([
      "added pod-security",
      "added restrict-rbac",
      "added uuid",
    ]);
  });
});

test("every built-in and twenty zod schemas are digested quickly", async () => {
  const calls = {
    addEnv: { env: { A: "b" } },
    addMetadata: { labels: { a: "b" } },
    allowedRegistries: { registries: ["ghcr.io"] },
    awsLoadBalancer: {},
    defaultResources: { requests: { cpu: "1" } },
    defaultSecurityContext: { pod: { runAsNonRoot: true } },
    imagePullSecrets: { secrets: ["a"] },
    immutableFields: { match: { kinds: ["Service"] }, fields: ["spec.type"] },
    maxResources: { container: { cpu: "1" } },
    noMutableTags: {},
    pinDigests: { images: ["quay.io"] },
    podSecurity: { level: "restricted" },
    protectFromDeletion: {},
    registryMirror: { mirrors: { "docker.io": "mirror.example.com" } },
    replicaLimits: { max: 3 },
    requiredMetadata: { labels: ["a"] },
    requiredResources: {},
    restrictRbac: {},
    scheduling: { nodeSelector: { a: "b" } },
    sidecar: { container: { name: "a", image: "a:1" } },
    uniqueIngressHosts: {},
    verifyImages: { images: ["ghcr.io"], keyless: [{ issuer: "https://issuer.example", subject: "ci" }] },
  };
  expect([...Object.keys(calls), "attestation"].sort()).toEqual(Object.keys(builtIns).sort());
  using folder = await createProject({
    "postern.config.ts": `
      import { validator } from "postern";
      import * as builtIns from "postern/handlers";
      import * as z from "zod";
      const withSchema = (_, index) => {
        const schema = z.object({ data: z.record(z.string(), z.union([z.email(), z.string().max(index)])) });
        return validator({ name: "schema-" + index, match: { kinds: ["ConfigMap"] },
          validate: (map) => (schema.safeParse(map).success ? [] : [{ message: "malformed" }]) });
      };
      export default { url: "https://localhost", clusters: { prod: {} }, handlers: [
        ...Object.entries(${JSON.stringify(calls)}).flatMap(([name, options]) => builtIns[name](options)),
        Array.from({ length: 20 }, withSchema),
      ] };`,
  });
  const project = await loadProject(folder.path("postern.config.ts"));
  const start = process.cpuUsage();
  const digests = Object.values(digestsOf(project).handlers);
  expect(process.cpuUsage(start).user / 1e6).toBeLessThan(5);
  expect(new Set(digests.map(({ code }) => code)).size).toBe(digests.length);
});

test.skipIf(!findProgram("opa"))("a Gatekeeper template's edit changes only its constraints", async () => {
  const items = [
    ...regoPolicy("Tags", NO_LATEST),
    constraint("Tags", {}, "more-tags"),
    ...regoPolicy("Pids", 'input.review.object.spec.hostPID\nmsg := "no hostPID"'),
  ];
  const files = {
    "postern.config.ts":
      'export default { url: "https://localhost", clusters: { prod: {} }, policies: ["all.yaml"] };',
    "all.yaml": items.map((item) => JSON.stringify(item)).join("\n---\n"),
  };
  const before = await build(files);
  const tags = before.rules.handlers.map(({ name }) => name).filter((name) => name.endsWith("tags"));
  expect(tags).toHaveLength(2);
  for (const [from, to] of [
    [":latest", ":edge"],
    ["c.name, c.image", "input.review.userInfo.username, c.image"],
  ]) {
    const after = await build(edited(files, from, to));
    expect(changesBetween(before, after)).toEqual(tags.map((name) => `changed ${name} (policy text)`));
  }
});

test("the version follows Postern's own runtime, wherever it is installed", async () => {
  using copy = await createProject({
    "version.ts": `
      import { versionOf } from "./infra/project/build.ts";
      console.log(versionOf({ code: "", policies: [] }));`,
  });
  for (const name of ["package.json", "shared", "functions", "infra"])
    cpSync(join(PACKAGE_ROOT, name), copy.path(name), { recursive: true });
  const version = async () =>
    (await execute(process.execPath, ["version.ts"], { cwd: copy.root })).stdout.trim();

  const original = await version();
  expect(original).toBe(versionOf({ code: "", policies: [] }));
  appendFileSync(copy.path("shared/admission/validate.ts"), "export const upgraded = true;\n");
  expect(await version()).toMatch(/\+[0-9a-f]{12}$/);
  expect(await version()).not.toBe(original);
});
