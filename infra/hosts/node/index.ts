import { join } from "node:path";
import { ownModule } from "../../base/installation.ts";
import { buildSource } from "../../project/build.ts";
import { bundle } from "../../project/bundle.ts";
import { regoPlugin, writeOutput } from "../common/build.ts";
import type { HostDescriptor } from "../common/host.ts";
import { SERVE_FLAGS } from "./flags.ts";

/** One file that Node runs with no `node_modules`. */
export const node: HostDescriptor = {
  async build(project, folder) {
    const { root, prelude, wasm } = project;
    const entry = `${prelude}
    import { runServer } from ${ownModule("infra/hosts/node/main.ts")};
    await runServer(config, ${buildSource(project)});`;
    const base64 = Buffer.from(wasm ?? []).toString("base64");
    const rego = regoPlugin(
      `export default () => new WebAssembly.Module(Buffer.from("${base64}", "base64"));`,
    );
    const { code } = await bundle(root, entry, "node", { plugins: [rego] });
    return [await writeOutput(join(root, folder, "server.mjs"), code)];
  },
  factsAt: SERVE_FLAGS["facts-dir"].default,
};
