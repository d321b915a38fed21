import { relative } from "node:path";
import { createInterface } from "node:readline";
import { describeError } from "../../shared/values/errors.ts";
import { Failure } from "../base/failure.ts";
import { requireCurrentNode } from "../base/node-version.ts";
import { findProgram } from "../base/programs.ts";
import { note, shellWord } from "../base/terminal.ts";
import { portOf } from "../hosts/node/flags.ts";
import { loadProject } from "../project/project.ts";
import { findUrlMistake } from "../project/schema.ts";
import { watchProject } from "../project/watch.ts";
import { startDev, type DevOptions, type DevSession } from "../tools/dev/dev.ts";
import { freePort } from "../tools/sandbox/ports.ts";
import type { ExitCode, ProjectOptions } from "./program.ts";
import { exitOnSignals } from "./signals.ts";

export async function run(
  options: ProjectOptions & Omit<DevOptions, "port"> & { port: string },
): Promise<ExitCode> {
  requireCurrentNode("postern dev");
  const urlMistake = options.url === undefined ? undefined : findUrlMistake(options.url);
  if (urlMistake !== undefined) throw new Failure(`--url ${urlMistake}`);
  const port = portOf("--port", options.port) || (await freePort());
  const project = await loadProject(options.config);

  let stop: DevSession["stop"] = async () => {};
  let interrupted = false;
  exitOnSignals(() => {
    interrupted = true;
    return stop();
  }, 0);
  const session = await startDev(project, { ...options, port });
  stop = () => session.stop();
  note(welcome(session));

  // A key and a save may come together.
  let queue: Promise<unknown> = Promise.resolve();
  function inTurn(task: () => Promise<void>): Promise<void> {
    const done = queue.then(task);
    queue = done.catch(() => {});
    return done;
  }
  let isDown = false;
  async function toggle(): Promise<void> {
    isDown = !isDown;
    await (isDown ? session.stopFunction() : session.startFunction());
    note(isDown ? "The function is down. Press Enter to start it again." : "The function is up again.");
  }
  const keys = session.plane && createInterface({ input: process.stdin });
  keys?.on("line", () => void inTurn(toggle).catch((error: unknown) => note(describeError(error))));

  watchProject(project, options.config, {
    onChange: (changed) =>
      inTurn(async () => {
        if (isDown) await toggle();
        const needsApplying = (await session.reload(changed)) && !session.plane;
        note(`Reloaded.${needsApplying ? ` The webhooks changed: ${applyCommand(session)}` : ""}`);
      }),
    onError: (error) => note(`${describeError(error)}\nStill serving the last version that built.`),
  });
  await session.crashed;
  keys?.close();
  await session.stop();
  if (interrupted) return 0;
  throw new Failure("wrangler dev stopped; see its output above");
}

function applyCommand({ manifestsFile }: DevSession, verb = "apply"): string {
  return `kubectl ${verb} -f ${shellWord(relative(".", manifestsFile))}`;
}

function welcome(session: DevSession): string {
  if (!session.plane) {
    return `
The function is at ${session.url}. To admit through it in a development cluster that can reach that:
  ${applyCommand(session)}
Before you stop it, or that cluster will refuse what the validators match:
  ${applyCommand(session, "delete")}
`;
  }
  const kubectl = shellWord(findProgram("kubectl") ?? "kubectl");
  return `
The function is at ${session.url}, and a throwaway API server admits through it. In another terminal:
  export KUBECONFIG=${shellWord(session.plane.kubeconfig)}
  ${kubectl} run web --image=nginx:1.29 -o yaml    # see what the mutators did
  ${kubectl} run latest --image=nginx:latest       # see what the validators say
Then press Enter here to stop the function, and see what an outage does:
  ${kubectl} run good --image=nginx:1.29           # admitted, if the screens show it to be compliant
  ${kubectl} run bad --image=nginx:latest          # still refused
`;
}
