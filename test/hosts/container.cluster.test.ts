import { execFileSync } from "node:child_process";
import { chmodSync, cpSync, mkdirSync, readFileSync, realpathSync } from "node:fs";
import { join } from "node:path";
import { afterAll, beforeAll, expect, test, vi } from "vitest";
import { PACKAGE_ROOT } from "../../infra/base/installation.ts";
import { findProgram } from "../../infra/base/programs.ts";
import { waitFor } from "../../infra/base/wait.ts";
import { startDaemon } from "../../infra/tools/sandbox/daemon.ts";
import { freePort } from "../../infra/tools/sandbox/ports.ts";
import { deriveToken } from "../../shared/http/credentials.ts";
import { settle, startCluster } from "../support/cluster.ts";
import { describeCluster } from "../support/describe.ts";
import { object, pod } from "../support/objects.ts";
import { createProject, execute, SECRET } from "../support/project.ts";

describeCluster("the container image", { timeout: 120_000 }, () => {
  let cluster, project, port, image, server;

  const storage = () => [
    `--root=${project.path("store")}`,
    `--runroot=${project.path("run")}`,
    "--storage-driver=vfs",
  ];
  async function buildah(...args) {
    const { code, stdout, stderr } = await execute("buildah", [...storage(), ...args], { cwd: project.root });
    if (code !== 0) throw new Error(`buildah ${args[0]}: ${stdout}${stderr}`);
    return stdout.trim();
  }
  const policy = "--signature-policy=policy.json";

  /** This machine's Node and shell tools, with their libraries, so that the test needs no registry. */
  async function standInBase() {
    const root = project.path("base");
    const programs = { "/usr/local/bin/node": process.execPath, "/usr/bin/env": findProgram("env") };
    for (const name of ["sh", "chmod", "chown", "ln", "mkdir"]) programs[`/bin/${name}`] = findProgram(name);
    for (const [to, from] of Object.entries(programs)) {
      cpSync(realpathSync(from), root + to);
      for (const [library] of execFileSync("ldd", [from], { encoding: "utf8" }).matchAll(/\/\S+(?= \()/g)) {
        const place = /^\/(usr\/)?lib/.test(library)
          ? library
          : `/usr/local/lib/${library.split("/").at(-1)}`;
        cpSync(realpathSync(library), root + place);
      }
    }
    const container = await buildah("from", policy, "scratch");
    await buildah("copy", container, root, "/");
    await buildah(
      "config",
      "--env=PATH=/usr/local/bin:/usr/bin:/bin",
      "--env=LD_LIBRARY_PATH=/usr/local/lib",
      container,
    );
    await buildah("commit", policy, "--rm", "--disable-compression", container, "localhost/base");
    return "localhost/base";
  }

  /** `buildah run` takes the image's user and folder, and has the host's network. */
  const inContainer = (env, command) => [
    ...storage(),
    "run",
    "--isolation=chroot",
    `--volume=${project.path("mounted")}:/mounted:ro`,
    ...Object.entries(env).map((pair) => `--env=${pair.join("=")}`),
    image.container,
    "--",
    ...command,
  ];

  beforeAll(async () => {
    [cluster, port] = await Promise.all([startCluster(), freePort()]);
    project = await createProject({
      "policy.json": { default: [{ type: "insecureAcceptAnything" }] },
      "postern.config.ts": `
        import { validator } from "postern";
        export default {
          url: "https://127.0.0.1:${port}",
          clusters: { test: { kubeconfig: ${JSON.stringify(cluster.kubeconfig)}, caFile: "tls.crt" } },
          handlers: [validator({ name: "known-team", match: { kinds: ["Pod"] }, needs: { kinds: ["ServiceAccount"] },
            validate: async ({ metadata }, { facts }) => (await facts.get("ServiceAccount", metadata.name)) ? [] : [{ message: "no such team" }] })],
        };`,
    });
    // buildah wants its network helper even on the host's network, and by default more files than a runner may open.
    const helpers = [
      join(findProgram("buildah"), "../../lib/podman"),
      "/usr/lib/podman",
      "/usr/libexec/podman",
    ];
    project.write({
      "containers.conf": `[engine]\nhelper_binaries_dir = ${JSON.stringify(helpers)}\n[containers]\ndefault_ulimits = ["nofile=1024:1024", "nproc=4096:4096"]\n`,
    });
    vi.stubEnv("CONTAINERS_CONF", project.path("containers.conf"));
    await project.must(["build"]);
    const kubeconfig = execFileSync("kubectl", [
      "config",
      "view",
      "--flatten",
      `--kubeconfig=${cluster.kubeconfig}`,
    ]);
    mkdirSync(project.path("mounted"));
    project.write({
      "mounted/tls.crt": project.cert,
      "mounted/tls.key": project.key,
      "mounted/kubeconfig": kubeconfig,
    });
    chmodSync(project.root, 0o755);

    const base = process.env.TEST_BASE_IMAGE ?? (await standInBase());
    const file = join(PACKAGE_ROOT, "infra/Dockerfile");
    await buildah(
      "build",
      policy,
      "--isolation=chroot",
      `--build-arg=BASE=${base}`,
      `--file=${file}`,
      "--tag=admission",
      ".postern",
    );
    const { config } = JSON.parse(await buildah("inspect", "--type=image", "admission")).OCIv1;
    image = { config, container: await buildah("from", policy, "--pull=never", "admission") };
  }, 240_000);
  afterAll(async () => {
    await Promise.all([server?.stop(), cluster?.stop()]);
    project?.remove();
  });

  test("serves on PORT, as a user who is not root", async () => {
    expect(image.config.User).toBe("1000:1000");
    const flags = ["--host=127.0.0.1", "--tls-cert=/mounted/tls.crt", "--tls-key=/mounted/tls.key"];
    const args = inContainer({ PORT: port, POSTERN_SECRET: SECRET }, [...image.config.Entrypoint, ...flags]);
    const logFile = project.path("server.log");
    server = startDaemon("buildah", args, { logFile, stopSignal: "SIGTERM" });
    await waitFor(() => !server.running || readFileSync(logFile, "utf8").includes("listening"), {
      timeoutMs: 20_000,
    });
    expect(server.lastWords()).toContain(`listening on https://127.0.0.1:${port}`);
    await project.must(["apply", "--yes"]);
    await settle();
    expect((await cluster.dryRun(pod({ name: "shop" }))).message).toContain("have not been synced");
  });

  test("runs the command of sync --rbac", async () => {
    await cluster.given(object("v1", "ServiceAccount", "shop"));
    const manifests = await project.must(["sync", "--rbac"]);
    const command = ["postern", "sync", `--url=https://127.0.0.1:${port}`, "--cluster=test"];
    for (const word of command) expect(manifests).toContain(`- ${word}\n`);
    const env = {
      POSTERN_FACTS_TOKEN: await deriveToken(SECRET, "facts", { name: "test" }),
      POSTERN_CA: project.cert,
      KUBECONFIG: "/mounted/kubeconfig",
    };
    expect(await execute("buildah", inContainer(env, command))).toMatchObject({ code: 0 });
    expect((await cluster.dryRun(pod({ name: "shop" }))).admitted).toBe(true);
    expect((await cluster.dryRun(pod({ name: "nobody" }))).message).toContain("no such team");
  });
});
