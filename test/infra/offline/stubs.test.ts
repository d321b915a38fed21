// What the author of a handler with lookups relies on: stubs, statuses and types.

import { join } from "node:path";
import { validator } from "postern";
import { expect, test } from "vitest";
import { PACKAGE_ROOT } from "../../../infra/base/installation.ts";
import { admit } from "../../../infra/offline/testing.ts";
import { pod } from "../../support/objects.ts";
import { createProject, execute } from "../../support/project.ts";

const OPTIONS = {
  name: "known-team",
  match: { kinds: ["Pod"] },
  needs: { hosts: ["teams.example.com"], secrets: ["TEAMS_TOKEN"] },
};
const validate = async ({ metadata }, { fetchJson, secret }) => {
  try {
    const headers = { authorization: secret("TEAMS_TOKEN") };
    await fetchJson("https://teams.example.com/v1/{name}", {
      params: { name: metadata.name },
      query: { full: 1 },
      headers,
    });
    return [];
  } catch (error) {
    if (error.status === 404) return [{ message: "no such team" }];
    throw error;
  }
};

test.each([
  ["shop", { allowed: true }],
  ["gone", { violations: [{ message: "no such team" }], errors: [] }],
  ["down", { errors: [{ message: expect.stringContaining("HTTP 503") }] }],
  [
    "other",
    {
      errors: [
        { message: expect.stringContaining("no answer is stubbed for https://teams.example.com/v1/other") },
      ],
    },
  ],
])("admit takes the answer for %s from its stubs", async (name, expected) => {
  const http = {
    "https://teams.example.com/v1/shop?full=1": ({ headers }) => ({
      status: headers.get("authorization") === "test" ? 200 : 401,
    }),
    "https://teams.example.com/v1/gone": { status: 404 },
    "https://teams.example.com/v1/down": { status: 503 },
  };
  const options = { http, secrets: { TEAMS_TOKEN: "test" } };
  expect(await admit(validator({ ...OPTIONS, validate }), pod({ name }), options)).toMatchObject(expected);
});

test("so does a suite, with its secrets", async () => {
  const results = Object.entries({ shop: "pass", gone: "fail", down: "error" });
  using project = await createProject({
    "postern.config.ts": `import { validator } from "postern";
      export default { url: "https://localhost", clusters: { a: {} },
        handlers: [validator({ ...${JSON.stringify(OPTIONS)}, validate: ${validate.toString()} })] };`,
    "pods.yaml": results.map(([name]) => JSON.stringify(pod({ name }))).join("\n---\n"),
    "postern-test.yaml": {
      resources: ["pods.yaml"],
      secrets: { TEAMS_TOKEN: "test" },
      apiCallResponses: Object.entries({ shop: 200, gone: 404, down: 503 }).map(([name, statusCode]) => ({
        url: `https://teams.example.com/v1/${name}`,
        response: { statusCode, body: {} },
      })),
      results: results.map(([name, result]) => ({
        policy: "known-team",
        kind: "Pod",
        resources: [name],
        result,
      })),
    },
  });
  const { code, stdout, stderr } = await project.run(["test"]);
  expect([code, stdout + stderr]).toEqual([0, expect.stringContaining("3 passed")]);
});

test("a misspelt field is a short type error, and an undeclared kind is one too", async () => {
  using project = await createProject({
    "source.json": {
      extends: "./tsconfig.json",
      compilerOptions: {
        lib: ["esnext", "dom", "dom.iterable"],
        paths: { postern: [join(PACKAGE_ROOT, "shared/index.ts")] },
      },
      files: ["handlers.ts"],
    },
    "handlers.ts": `import { mutator, validator, type Context, type Pod } from "postern";
      const base = { name: "a", match: { kinds: ["Pod"] } } as const;
      const helper = (context: Context<Pod>) => context.namespace;
      validator({ ...base, validate: (pod) => (pod.spec.hostPid ? [] : []) });
      mutator({ ...base, mutate: (pod) => pod.spec.containers[0].imgae });
      mutator({ ...base, mutate: (pod) => pod.metdata });
      mutator({ ...base, mutate: (_, { facts }) => facts.get("Service", "a") });
      mutator({ ...base, needs: { kinds: ["ConfigMap"] }, mutate: (_, { facts }) => facts.list("Service") });
      mutator({ ...base, needs: { kinds: ["ConfigMap", { kind: "Service", fields: ["spec"] }] },
        async mutate(_, context) {
          return [helper(context), (await context.facts.get("Service", "a"))?.spec.ports, await context.facts.list("ConfigMap")];
        } });`,
  });
  await project.must(["init"]);
  const { stdout } = await execute(join(PACKAGE_ROOT, "node_modules/.bin/tsc"), ["-p", "source.json"], {
    cwd: project.root,
  });
  const errors = stdout.split("\n").filter((line) => line.startsWith("handlers.ts"));
  expect(errors.map((line) => /^handlers.ts\((\d+)/.exec(line)[1])).toEqual(["4", "5", "6", "7", "8"]);
  expect(errors.filter((line) => line.length > 160)).toEqual([]);
  expect(errors[0]).toContain("Did you mean 'hostPID'");
});
