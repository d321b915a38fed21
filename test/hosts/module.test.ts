import { existsSync, mkdirSync, rmSync, symlinkSync } from "node:fs";
import { dirname, join } from "node:path";
import { expect, test } from "vitest";
import { PACKAGE_ROOT } from "../../infra/base/installation.ts";
import { findProgram } from "../../infra/base/programs.ts";
import { DUMMY_AWS } from "../support/lambda.ts";
import { createProject, execute } from "../support/project.ts";

test("the project of init --host lambda builds, and OpenTofu finds it and the module valid", async () => {
  using project = await createProject();
  await project.must(["init", "--host=lambda"]);
  await project.must(["build"]);
  expect(existsSync(project.path(".postern/lambda.zip"))).toBe(true);
  rmSync(project.path("node_modules"));
  mkdirSync(project.path("node_modules"));
  symlinkSync(PACKAGE_ROOT, project.path("node_modules/postern"));

  const plugins = [join(PACKAGE_ROOT, ".tools"), dirname(dirname(findProgram("tofu")))]
    .map((prefix) => join(prefix, "plugins"))
    .find((folder) => existsSync(folder));
  for (const args of [
    ["init", "-backend=false", `-plugin-dir=${plugins}`],
    ["validate"],
    ["fmt", "-check", "-diff", ".", "node_modules/postern/infra/hosts/lambda/module"],
  ]) {
    const { code, stdout, stderr } = await execute("tofu", args, { cwd: project.root, env: DUMMY_AWS });
    expect(code, stdout + stderr).toBe(0);
    expect(stdout + stderr).not.toContain("Warning: Deprecated");
  }
});
