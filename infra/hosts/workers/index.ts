import { rm } from "node:fs/promises";
import { join } from "node:path";
import type { Plugin } from "esbuild";
import { ownModule } from "../../base/installation.ts";
import { buildSource } from "../../project/build.ts";
import { bundle } from "../../project/bundle.ts";
import { regoPlugin, writeOutput } from "../common/build.ts";
import type { HostDescriptor } from "../common/host.ts";
import { wranglerDeploy } from "./wrangler.ts";

export const WORKER_FILE = "worker.js";
const WASM_FILE = "rego.wasm";

/** Sigstore's libraries `require` two of Node's modules, which a Worker has, but only as imports. */
const requiredFromNode: Plugin = {
  name: "required-from-node",
  setup(build) {
    const namespace = "required";
    build.onResolve({ filter: /^(?:crypto|util)$/ }, ({ path, importer }) =>
      importer.includes("@sigstore") ? { path, namespace, sideEffects: false } : undefined,
    );
    build.onLoad({ filter: /./, namespace }, ({ path }) => ({
      contents: `export * from "node:${path}"; export { default } from "node:${path}";`,
    }));
  },
};

/** The Worker that `wrangler.toml` names as `main`. */
export const workers: HostDescriptor = {
  async build(project, folder) {
    const { root, prelude, wasm } = project;
    const entry = `${prelude}
    import { createWorker } from ${ownModule("shared/http/worker.ts")};
    export default createWorker(config, ${buildSource(project)});`;
    // A Worker may not compile WebAssembly itself, so it imports a file, which wrangler uploads with it.
    const rego = regoPlugin(`import module from "./${WASM_FILE}"; export default () => module;`);
    const { code } = await bundle(root, entry, "worker", { plugins: [rego, requiredFromNode] });
    const wasmPath = join(root, folder, WASM_FILE);
    if (!wasm) await rm(wasmPath, { force: true });
    const others = wasm ? [await writeOutput(wasmPath, wasm)] : [];
    return [await writeOutput(join(root, folder, WORKER_FILE), code), ...others];
  },
  publish: wranglerDeploy,
  factsAt: "POSTERN_FACTS",
};
