import { CommanderError, type Command } from "commander";
import { Failure } from "../base/failure.ts";
import { note } from "../base/terminal.ts";

/** Runs the command that the process was started with, and ends the process. */
export async function runProgram(program: Command): Promise<void> {
  // A reader such as `head` may close the pipe early.
  process.stdout.on("error", (error: NodeJS.ErrnoException) => {
    if (error.code !== "EPIPE") throw error;
  });

  try {
    await program.parseAsync();
  } catch (error) {
    if (error instanceof CommanderError) process.exitCode = error.exitCode === 0 ? 0 : 2;
    else {
      note(`postern: ${error instanceof Failure ? error.message : (error as Error).stack}`);
      process.exitCode = 2;
    }
  }
  // A handler that missed its deadline may have left a timer or a socket behind.
  process.stdout.write("", () => process.stderr.write("", () => process.exit()));
}
