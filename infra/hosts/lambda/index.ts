import { join } from "node:path";
import { zipSync } from "fflate";
import { ownModule } from "../../base/installation.ts";
import { buildSource } from "../../project/build.ts";
import { BUCKET_VARIABLE } from "../aws/s3-store.ts";
import { bundleForNode, writeOutput } from "../common/build.ts";
import type { HostDescriptor } from "../common/host.ts";

const ZIP_FILE = "lambda.zip";
/** Lambda runs the code as another user than the one who unpacks it. */
const READABLE_BY_ALL = { os: 3, attrs: 0o100644 * 2 ** 16 };

/** A function of AWS Lambda, behind a function URL. */
export const lambda: HostDescriptor = {
  async build(project, folder) {
    const entry = `${project.prelude}
    import { createHandler } from ${ownModule("infra/hosts/lambda/handler.ts")};
    export const handler = await createHandler(config, ${buildSource(project)});`;
    const code = await bundleForNode(project, entry);
    const zip = zipSync({ "index.mjs": [Buffer.from(code), READABLE_BY_ALL] });
    return [
      await writeOutput(join(project.root, folder, "lambda/index.mjs"), code),
      await writeOutput(join(project.root, folder, ZIP_FILE), zip),
    ];
  },
  // Loaded only when it is needed, because AWS's clients are slow to load.
  publish: async (publication) => (await import("./publish.ts")).publishZip(publication, ZIP_FILE),
  factsAt: BUCKET_VARIABLE,
  isBuiltOnDemand: true,
};
