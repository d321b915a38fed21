import { setTimeout as sleep } from "node:timers/promises";
import { parseArgs } from "node:util";
import { handlersOf, type Config } from "../../../shared/admission/config.ts";
import { type Build } from "../../../shared/http/host.ts";
import { describeError } from "../../../shared/values/errors.ts";
import { Failure } from "../../base/failure.ts";
import { requireSecret, type Environment } from "../../project/secrets.ts";
import { surviveBackgroundErrors } from "../common/background.ts";
import { SERVE_FLAGS, type ServeFlags } from "./flags.ts";
import { createLog } from "./log.ts";
import { startServer } from "./server.ts";

/** Whoever reads the log may have stalled. */
const LAST_FLUSH_MS = 1000;

/** The entry of the `server.mjs` that `postern build` writes. */
export async function runServer(config: Config, build: Build): Promise<void> {
  try {
    const options = Object.fromEntries(
      Object.entries(SERVE_FLAGS).map(([name, flag]) => [name, { ...flag, type: "string" } as const]),
    );
    await serveUntilSignalled(config, build, parseArgs({ options }).values as ServeFlags, {
      ...process.env,
    });
  } catch (error) {
    process.stderr.write(`postern: ${describeError(error)}\n`);
    process.exit(2);
  }
}

export async function serveUntilSignalled(
  config: Config,
  build: Build,
  flags: ServeFlags,
  bindings: Environment,
): Promise<never> {
  requireSecret(bindings);
  requireDeclaredSecrets(config, bindings);
  const log = createLog(process.stdout);
  const signalled = new Promise((resolve) => process.once("SIGTERM", resolve).once("SIGINT", resolve));

  const drain = await startServer({ config, build, bindings, log: log.write }, flags);
  surviveBackgroundErrors(log.write);

  await signalled;
  await drain();
  await Promise.race([log.flush(), sleep(LAST_FLUSH_MS)]);
  // Handlers that were abandoned at their deadline may still hold timers.
  return process.exit(0);
}

/** A server without one would pass its health check, take the place of one that works, and fail reviews. */
function requireDeclaredSecrets(config: Config, bindings: Environment): void {
  const problems = handlersOf(config).flatMap(({ name, needs }) =>
    (needs?.secrets ?? [])
      .filter((secret) => !bindings[secret])
      .map((secret) => `${secret} is not set, and the handler ${name} declares it in needs.secrets`),
  );
  if (problems.length > 0) throw new Failure(problems.join("\n"));
}
