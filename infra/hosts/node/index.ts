import { readFileSync } from "node:fs";
import { join } from "node:path";
import { ownModule, PACKAGE_ROOT } from "../../base/installation.ts";
import { buildSource } from "../../project/build.ts";
import { bundleForNode, writeOutput } from "../common/build.ts";
import type { HostDescriptor } from "../common/host.ts";
import { SERVE_FLAGS } from "./flags.ts";

/** One file that Node runs with no `node_modules`. */
export const node: HostDescriptor = {
  async build(project, folder) {
    const entry = `${project.prelude}
    import { runServer } from ${ownModule("infra/hosts/node/main.ts")};
    await runServer(config, ${buildSource(project)});`;
    return [await writeOutput(join(project.root, folder, "server.mjs"), await bundleForNode(project, entry))];
  },
  factsAt: SERVE_FLAGS["facts-dir"].default,
};

/** Puts `sync` beside the server, for the image. It is the same for every project, so no release records it. */
export async function writeSync(folder: string): Promise<void> {
  await writeOutput(join(folder, "sync.mjs"), readFileSync(join(PACKAGE_ROOT, "dist/sync.mjs")));
}
