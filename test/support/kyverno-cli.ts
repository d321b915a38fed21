import { existsSync, readFileSync } from "node:fs";
import { delimiter, join } from "node:path";
import { describe } from "vitest";
import { PACKAGE_ROOT } from "../../infra/base/installation.ts";
import { parseDocuments } from "../../infra/base/yaml/read.ts";
import { createProject, execute } from "./project.ts";

const program = [...(process.env.PATH ?? "").split(delimiter), join(PACKAGE_ROOT, ".tools", "bin")]
  .map((folder) => join(folder, "kyverno"))
  .find((path) => existsSync(path));

/** In CI, a missing CLI fails these tests. */
export const describeKyverno = describe.skipIf(program === undefined && !process.env.CI);

const asStream = (documents) => documents.map((one) => JSON.stringify(one)).join("\n---\n");

/**
 * What the real Kyverno makes of each object under each rule. It is given local files and no kubeconfig, and
 * without `--cluster` and `--registry` it opens no connection.
 */
export async function kyvernoApply(policies, objects) {
  if (program === undefined)
    throw new Error("kyverno not found; install it, or micromamba so that npm test can");
  using project = await createProject({
    "policies.yaml": asStream(policies),
    "objects.yaml": asStream(objects),
    "out/.keep": "",
  });
  const flags =
    "--resource objects.yaml --output out --policy-report --output-format json --continue-on-fail";
  const { stdout, stderr } = await execute(program, ["apply", "policies.yaml", ...flags.split(" ")], {
    cwd: project.root,
    env: { HOME: project.root, KUBECONFIG: project.path("none"), KUBERNETES_SERVICE_HOST: "" },
  });
  const report = /\{"kind":"ClusterReport".*/.exec(stdout)?.[0];
  if (
    report === undefined ||
    /invalid policy|policy validation error|skipp/i.test(stdout.replace(report, "") + stderr)
  )
    throw new Error(
      `kyverno apply failed:\n${stdout
        .replace(report ?? "", "")
        .trim()
        .slice(0, 2000)}${stderr.slice(0, 2000)}`,
    );

  const results = new Map<string, { result: string; message?: string }>(
    JSON.parse(report).results.map((one) => [`${one.policy}/${one.rule}/${one.resources[0].name}`, one]),
  );
  const mutated = new Map(
    objects.map(({ metadata: { name } }) => {
      const file = project.path(`out/${name}-mutated.yaml`);
      const documents = existsSync(file) ? parseDocuments(readFileSync(file, "utf8"), file) : [];
      return [name, documents.findLast(({ value }) => value)?.value];
    }),
  );
  return {
    report: JSON.parse(report),
    /** A rule that finds nothing to judge has no result. */
    resultOf: (policy, rule, object) =>
      results.get(`${policy.metadata.name}/${rule}/${object.metadata.name}`) ?? { result: "skip" },
    mutatedOf: (object) => mutated.get(object.metadata.name),
  };
}
