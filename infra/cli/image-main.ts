// The `postern` in the container image. It is one file, with the one command that needs no project.

import { Command } from "commander";
import { runProgram } from "./run-program.ts";
import { standaloneRoute, syncAlong, type SyncOptions } from "./sync-routes.ts";

const program = new Command("postern").exitOverride();
program
  .command("sync")
  .description("push the cluster objects that handlers look up to the function")
  .requiredOption("--url <url>", "the function's URL; the credential is POSTERN_FACTS_TOKEN")
  .requiredOption("--cluster <name>", "the cluster's name in the config", (name) => [name])
  .option("--watch", "keep them current until stopped")
  .option("--kubeconfig <file>", "the kubeconfig (default: the pod's service account)")
  .option("--context <name>", "the kubeconfig context")
  .action(async (options: SyncOptions & { url: string }) => {
    process.exitCode = await syncAlong([standaloneRoute(options.url, options)], options);
  });
await runProgram(program);
