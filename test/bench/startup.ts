import assert from "node:assert/strict";
import { readdirSync } from "node:fs";
import { COMPATIBILITY_DATE } from "../../infra/hosts/workers/wrangler.ts";
import { freePort } from "../../infra/tools/sandbox/ports.ts";
import { SECRET } from "../support/project.ts";
import { askOnce, interleave, openConnection } from "./load.ts";
import { startProgram, startServer, WORKERD } from "./servers.ts";

/** Milliseconds from starting the process to its first answer. */
export async function firstAnswerMs(start, request) {
  await using server = await start();
  assert.equal((await askOnce(server, request)).response.allowed, true);
  return performance.now() - server.startedAt;
}

/** A workerd that loads the project's Worker into a new isolate for every request. */
async function startIsolateLoader(project) {
  const port = await freePort();
  const wasm = readdirSync(project.path(".postern")).filter((name) => name.endsWith(".wasm"));
  project.write({
    "loader.js": `
      let count = 0;
      export default { fetch(request, env) {
        // The comment keeps workerd from reusing compiled code.
        const modules = { "worker.js": env.CODE + "//" + ++count, ${wasm.map((name, index) => `"${name}": { wasm: env.WASM${index} }`).join()} };
        const code = { compatibilityDate: "${COMPATIBILITY_DATE}", mainModule: "worker.js", modules, env: { POSTERN_SECRET: "${SECRET}" } };
        return env.LOADER.get(String(count), () => code).getEntrypoint().fetch(request);
      } };`,
    "loader.capnp": `using Workerd = import "/workerd/workerd.capnp";
      const config :Workerd.Config = (
        services = [(name = "main", worker = (
          modules = [(name = "loader.js", esModule = embed "loader.js")],
          compatibilityDate = "${COMPATIBILITY_DATE}",
          bindings = [
            (name = "LOADER", workerLoader = ()), (name = "CODE", text = embed ".postern/worker.js"),
            ${wasm.map((name, index) => `(name = "WASM${index}", data = embed ".postern/${name}")`).join()}]))],
        sockets = [(name = "https", address = "127.0.0.1:${port}", service = "main",
          https = (tlsOptions = (keypair = (privateKey = embed "tls.key", certificateChain = embed "tls.crt"))))]);`,
  });
  return startProgram(WORKERD, ["serve", "--experimental", "loader.capnp"], project, port);
}

/** For each `{ project, request }`: milliseconds from a new isolate to its first answer. */
export async function compareIsolateStart(contenders, rounds = 41) {
  const servers = [];
  for (const { project } of contenders) servers.push(await startIsolateLoader(project));
  const connections = await Promise.all(servers.map(openConnection));
  const times = await interleave(
    contenders.map(({ request }, index) => async () => {
      const start = performance.now();
      assert.match(await connections[index].send(request), /"allowed":true/);
      return performance.now() - start;
    }),
    rounds,
  );
  connections.forEach(({ close }) => close());
  await Promise.all(servers.map(({ stop }) => stop()));
  return times;
}

export function compareNodeStart(contenders, rounds = 15) {
  return interleave(
    contenders.map(
      ({ project, request }) =>
        () =>
          firstAnswerMs(() => startServer("node", project), request),
    ),
    rounds,
  );
}
