import { existsSync, readdirSync, statSync } from "node:fs";
import { createRequire } from "node:module";
import { setTimeout as sleep } from "node:timers/promises";
import { COMPATIBILITY_DATE } from "../../infra/hosts/workers/wrangler.ts";
import { bundle } from "../../infra/project/bundle.ts";
import { startDaemon } from "../../infra/tools/sandbox/daemon.ts";
import { freePort } from "../../infra/tools/sandbox/ports.ts";
import { createProject, SECRET } from "../support/project.ts";
import { openConnection } from "./load.ts";

export const RUNTIMES = ["node", "workerd"];

const FLOOR = `
import { Hono } from "hono";
const app = new Hono();
app.post("*", async (c) => {
  const { request } = await c.req.json();
  return c.json({ apiVersion: "admission.k8s.io/v1", kind: "AdmissionReview", response: { uid: request.uid, allowed: true } });
});`;

const FLOOR_ON_NODE = `${FLOOR}
import { serve } from "@hono/node-server";
import { readFileSync } from "node:fs";
import { createServer } from "node:https";
const serverOptions = { cert: readFileSync("tls.crt"), key: readFileSync("tls.key") };
serve({ fetch: app.fetch, hostname: "127.0.0.1", port: Number(process.argv[2].split("=")[1]), createServer, serverOptions });`;

/** A Hono app that parses the body and allows, bundled and laid out like a built project. */
export async function buildFloor() {
  const project = await createProject();
  project.write({
    ".postern/worker.js": (await bundle(project.root, `${FLOOR} export default app;`, "worker")).code,
    ".postern/server.mjs": (await bundle(project.root, FLOOR_ON_NODE, "node")).code,
  });
  process.once("exit", project.remove);
  return { ...project, paths: { mutate: "/mutate", validate: "/validate" } };
}

export function configSource(handlers, { imports = "", fields = "clusters: { bench: {} }" } = {}) {
  return `import { containersOf, defineConfig, mutator, validator } from "postern";
    import * as handlers from "postern/handlers";
    ${imports}
    export default defineConfig({ url: "https://127.0.0.1", ${fields}, handlers: [${handlers}] });`;
}

/** Builds a project, and finds the paths of the webhooks that a pod is sent to. */
export async function buildProject(config, files = {}) {
  const project = await createProject({ "postern.config.ts": config, ...files });
  process.once("exit", project.remove);
  await project.must(["build"]);
  const [mutate, validate] = (await project.manifests("--cluster", "bench")).map(
    ({ webhooks }) => webhooks[0] && new URL(webhooks[0].clientConfig.url).pathname,
  );
  return {
    ...project,
    paths: { mutate, validate },
    workerBytes: statSync(project.path(".postern/worker.js")).size,
  };
}

export const WORKERD = createRequire(import.meta.url)("workerd").default;

export function workerdModules(project) {
  const wasm = readdirSync(project.path(".postern")).filter((name) => name.endsWith(".wasm"));
  return [
    '(name = "worker.js", esModule = embed ".postern/worker.js")',
    ...wasm.map((name) => `(name = "${name}", wasm = embed ".postern/${name}")`),
  ].join(", ");
}

/** workerd itself, without the proxies that wrangler and miniflare put in front of a Worker. */
function workerdConfig(project, port) {
  return `using Workerd = import "/workerd/workerd.capnp";
    const config :Workerd.Config = (
      services = [(name = "internet", network = (allow = ["127.0.0.0/8"])), (name = "main", worker = (
        modules = [${workerdModules(project)}],
        compatibilityDate = "${COMPATIBILITY_DATE}",
        bindings = [(name = "POSTERN_SECRET", text = "${SECRET}")]))],
      sockets = [(name = "https", address = "127.0.0.1:${port}", service = "main",
        https = (tlsOptions = (keypair = (privateKey = embed "tls.key", certificateChain = embed "tls.crt"))))]);`;
}

export async function startServer(runtime, project, env = {}) {
  const port = await freePort();
  if (runtime === "node") {
    const args = [".postern/server.mjs", `--port=${port}`, "--tls-cert=tls.crt", "--tls-key=tls.key"];
    const flags = process.env.BENCH_NODE_FLAGS?.split(" ") ?? [];
    return startProgram(process.execPath, [...flags, ...args], project, port, env);
  }
  project.write({ "workerd.capnp": workerdConfig(project, port) });
  return startProgram(WORKERD, ["serve", "workerd.capnp"], project, port, env);
}

/** Starts a server with its log going to a file, and waits until it accepts a connection. */
export async function startProgram(command, args, project, port, env = {}) {
  if (!existsSync("/proc/self/schedstat")) throw new Error("the benchmark reads CPU time from Linux's /proc");
  const startedAt = performance.now();
  const daemon = startDaemon(command, args, {
    cwd: project.root,
    env: { POSTERN_SECRET: SECRET, ...env },
    logFile: project.path(`${port}.log`),
  });
  const server = { port, ca: project.cert, pid: daemon.pid, startedAt, stop: daemon.stop };
  while (daemon.running && performance.now() < startedAt + 30_000) {
    const connection = await openConnection(server).catch(() => sleep(2));
    connection?.close();
    if (connection) return { ...server, [Symbol.asyncDispose]: () => daemon.stop() };
  }
  throw new Error(daemon.lastWords());
}
