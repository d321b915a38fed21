// Behind `npm start`, `npm test` and `npm run bench`: gets what is missing, then runs the task.
// It has no dependencies and runs on Node 20, because on a fresh clone there may be nothing else.
import { spawn, spawnSync } from "node:child_process";
import { createHash } from "node:crypto";
import { existsSync, readFileSync, writeFileSync } from "node:fs";
import { delimiter, dirname, join } from "node:path";
import { fileURLToPath } from "node:url";

const root = fileURLToPath(new URL("../..", import.meta.url));
const tools = join(root, ".tools");
const [task, ...rest] = process.argv.slice(2);

const CONTROL_PLANE = {
  etcd: "etcd",
  "kube-apiserver": "kubernetes-server=1.34",
  "kube-controller-manager": "kubernetes-server=1.34",
  "kube-scheduler": "kubernetes-server=1.34",
  kubectl: "kubernetes-client=1.34",
};

/** What is not on PATH is looked for by its path from a folder that is. */
const HOST_TOOLS = {
  minio: "minio-server",
  buildah: "buildah",
  "../lib/podman/netavark": "netavark",
  tofu: "opentofu",
  "../plugins/registry.terraform.io/hashicorp/aws": "terraform-provider-aws",
};

process.chdir(root);
process.env.PATH = [join(tools, "bin"), process.env.PATH, join(root, "node_modules", ".bin")].join(delimiter);
Object.assign(process.env, { WRANGLER_SEND_METRICS: "false", CLOUDFLARE_CF_FETCH_ENABLED: "false" });

function has(program) {
  return process.env.PATH.split(delimiter).some(
    (folder) => folder !== "" && existsSync(join(folder, program)),
  );
}

function hasCurrentNode() {
  const { stdout } = spawnSync("node", ["-p", "process.versions.node"], { encoding: "utf8" });
  const [major, minor] = (stdout ?? "").split(".").map(Number);
  return major > 22 || (major === 22 && minor >= 19);
}

function step(command, ...args) {
  return spawnSync(command, args, { stdio: ["ignore", 2, 2] }).status === 0;
}

function stop(message) {
  console.error(message);
  process.exit(2);
}

function missingPackages(programs) {
  const missing = Object.entries(programs).filter(([program]) => !has(program));
  return [...new Set([...(hasCurrentNode() ? [] : ["nodejs=24"]), ...missing.map(([, name]) => name)])];
}

function installPrograms(programs) {
  const packages = missingPackages(programs);
  if (packages.length === 0 || !has("micromamba")) return;
  console.error(`Installing ${packages.join(", ")} from conda-forge into .tools/`);
  const install = (names) => {
    const verb = existsSync(join(tools, "conda-meta")) ? "install" : "create";
    return step("micromamba", verb, "-qy", "-p", tools, "--override-channels", "-c", "conda-forge", ...names);
  };
  // Some platforms have no build of the API server, and must still get the rest.
  if (!install(packages)) for (const name of packages) install([name]);
}

function installDependencies() {
  const stamp = join("node_modules", ".postern-lock");
  const lock = createHash("sha256").update(readFileSync("package-lock.json")).digest("hex");
  if (existsSync(stamp) && readFileSync(stamp, "utf8") === lock) return;
  if (!step("npm", "ci", "--include=dev", "--ignore-scripts")) stop("npm ci failed");
  writeFileSync(stamp, lock);
}

/** AWS's runtime client compiles itself, against the headers of the Node that will run it. */
function installLambdaRuntime() {
  const folder = join(tools, "lambda");
  if (existsSync(join(folder, "node_modules/aws-lambda-ric/rapid-client.node"))) return;
  console.error("Compiling aws-lambda-ric into .tools/lambda/, which takes a minute or two");
  const prefix = dirname(
    dirname(spawnSync("node", ["-p", "process.execPath"], { encoding: "utf8" }).stdout.trim()),
  );
  const env = { ...process.env, npm_config_nodedir: prefix, CPLUS_INCLUDE_PATH: join(prefix, "include") };
  const args = ["install", "--prefix", folder, "--ignore-scripts=false", "aws-lambda-ric@4.0.2"];
  if (spawnSync("npm", args, { env, stdio: ["ignore", 2, 2] }).status !== 0)
    stop("aws-lambda-ric did not build; it needs cmake, make, g++, xz and Python");
}

// The tests hold imported policies to the verdicts of the real `kyverno` and `opa`, and render charts with `helm`.
installPrograms({
  ...CONTROL_PLANE,
  opa: "opa",
  ...(task !== "start" && { kyverno: "kyverno-cli", helm: "kubernetes-helm" }),
  ...(["test:images", "bench"].includes(task) && { cosign: "cosign=3", crane: "crane" }),
  ...(task === "test:hosts" && HOST_TOOLS),
});
if (!hasCurrentNode())
  stop("Install Node 22.19 or later, or install micromamba and this script will fetch it.");
installDependencies();
if (["test:hosts", "bench"].includes(task)) installLambdaRuntime();
if (!step("node", "infra/tools/package.mjs")) stop("the build failed");

const hasSandbox = has("etcd") && has("kube-apiserver");
if (task === "start" && !hasSandbox) {
  console.error("Starting without the sandbox: install etcd and kube-apiserver, or micromamba, to get one.");
}

const VITEST = ["vitest", "run", "--config", "test/vitest.config.ts"];
/** These release many times over to several clusters, and would take `npm test` past ten minutes. */
const RELEASE_TESTS = ["endpoints", "gitops", "rollback"].map(
  (name) => `test/infra/fleet/${name}.cluster.test.ts`,
);

/** These need `cosign` and two registries. */
const IMAGE_TESTS = "test/images/";

/** These need MinIO, OpenTofu, buildah and Lambda's runtime client. */
const HOST_TESTS = "test/hosts/";
if (task === "test:hosts") process.env.TEST_RUNTIMES = "lambda";

const commands = {
  start: ["node", "dist/postern.js", "dev", ...(hasSandbox ? ["--sandbox"] : [])],
  test: [
    ...VITEST,
    ...[...RELEASE_TESTS, `${IMAGE_TESTS}**`, `${HOST_TESTS}**`].map((file) => `--exclude=${file}`),
  ],
  "test:hosts": [...VITEST, HOST_TESTS, "test/shared/admission/contract.cluster.test.ts"],
  "test:images": [...VITEST, IMAGE_TESTS],
  "test:releases": [...VITEST, ...RELEASE_TESTS],
  bench: ["node", "--experimental-strip-types", "test/bench/main.ts"],
  exec: [],
};
const [command, ...args] = [...(commands[task] ?? stop(`unknown task "${task}"`)), ...rest];
const child = spawn(command, args, { stdio: "inherit" });
for (const signal of ["SIGINT", "SIGTERM", "SIGHUP"]) process.on(signal, () => child.kill(signal));
child.on("exit", (code) => process.exit(code ?? 1));
