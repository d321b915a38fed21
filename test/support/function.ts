import { existsSync, readFileSync } from "node:fs";
import { Agent } from "node:https";
import { convertV4MiniflareOptions, Miniflare } from "miniflare";
import { waitFor } from "../../infra/base/wait.ts";
import { COMPATIBILITY_DATE } from "../../infra/hosts/workers/wrangler.ts";
import { createApi } from "../../infra/kube/api.ts";
import { startDaemon } from "../../infra/tools/sandbox/daemon.ts";
import { freePort } from "../../infra/tools/sandbox/ports.ts";
import { startFunctionUrl } from "./lambda.ts";
import { SECRET } from "./project.ts";

/** `npm run test:hosts` runs the failure contract again, on Lambda. */
export const RUNTIMES = process.env.TEST_RUNTIMES?.split(",") ?? ["workerd", "node"];

/** Runs what `postern build` last wrote, over TLS on loopback. */
export async function startFunction(runtime, project, { port = 0, env = {}, ...rest } = {}) {
  port ||= await freePort();
  const start = { node: startOnNode, workerd: startOnWorkerd, lambda: startFunctionUrl }[runtime];
  const running = await start(project, port, { POSTERN_SECRET: SECRET, ...env }, rest);
  const url = `https://127.0.0.1:${port}`;
  return {
    ...running,
    port,
    url,
    http: createApi(url, () => ({ agent: new Agent({ ca: project.cert }) })),
    logs: () =>
      running
        .output()
        .split("\n")
        .filter((line) => line.startsWith("{"))
        .map((line) => JSON.parse(line)),
    [Symbol.asyncDispose]: () => running.stop(),
  };
}

async function startOnNode(project, port, env, { flags = [] }) {
  const logFile = project.path(`server-${port}-${performance.now()}.log`);
  const args = [".postern/server.mjs", `--port=${port}`, "--tls-cert=tls.crt", "--tls-key=tls.key", ...flags];
  const daemon = startDaemon(process.execPath, args, { cwd: project.root, env, logFile });
  const output = () => readFileSync(logFile, "utf8");
  await waitFor(() => output().includes("listening") || !daemon.running, {
    timeoutMs: 20_000,
    intervalMs: 10,
  });
  if (!daemon.running) throw new Error(daemon.lastWords());
  return { daemon, output, stop: () => daemon.stop() };
}

async function startOnWorkerd(project, port, bindings, { workerOptions = {} }) {
  let output = "";
  const path = project.path(".postern/worker.js");
  const wasm = [project.path(".postern/rego.wasm")].filter((file) => existsSync(file));
  const miniflare = new Miniflare(
    convertV4MiniflareOptions({
      host: "127.0.0.1",
      port,
      httpsKey: project.key,
      httpsCert: project.cert,
      cf: false,
      modulesRoot: project.root,
      modules: [
        { type: "ESModule", path, contents: readFileSync(path, "utf8") },
        ...wasm.map((file) => ({ type: "CompiledWasm", path: file, contents: readFileSync(file) })),
      ],
      compatibilityDate: COMPATIBILITY_DATE,
      bindings,
      handleStructuredLogs: ({ message }) => (output += `${message}\n`),
      ...workerOptions,
    }),
  );
  await miniflare.ready;
  return { miniflare, output: () => output, stop: () => miniflare.dispose() };
}
