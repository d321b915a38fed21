import { spawnSync } from "node:child_process";
import { existsSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { availableParallelism, tmpdir } from "node:os";
import { join } from "node:path";
import { Failure } from "../../base/failure.ts";
import { requireProgram } from "../../base/programs.ts";

/** Runs opa among these files. Gives the `output` file or else what it printed, or its complaint as text. */
export function runOpa(args: string[], files: Record<string, string> = {}, output?: string): Buffer | string {
  const opa = requireProgram("opa");
  return amongFiles(files, (cwd) => {
    const { status, stdout, stderr, error } = spawnSync(opa, args, { cwd, maxBuffer: Infinity });
    if (error) throw new Failure(`opa could not be run: ${error.message}`);
    if (status !== 0) return stdout.toString() + stderr.toString();
    return output ? readFileSync(join(cwd, output)) : stdout;
  });
}

/** Runs the command in its arguments on the file `$0`. Only a failure leaves `$0.err`. */
const ON_ONE_FILE = '"$@" "$0" >"$0.out" 2>"$0.err" && rm "$0.err"; true';

/** The same for a command that takes one file, on each of these texts. `spawnSync` runs one process at a time, and xargs several. */
export function runOpaOnEach(args: string[], texts: readonly string[]): (Buffer | string)[] {
  const opa = requireProgram("opa");
  const files = Object.fromEntries(texts.map((text, index) => [`${index}.rego`, text]));
  const names = Object.keys(files);
  return amongFiles(files, (cwd) => {
    const command = [
      "-P",
      String(availableParallelism()),
      "-I",
      "@FILE@",
      "sh",
      "-c",
      ON_ONE_FILE,
      "@FILE@",
      opa,
      ...args,
    ];
    // Each process is too short-lived to gain from collecting its garbage.
    const env = { ...process.env, GOGC: "off" };
    const { status, stderr, error } = spawnSync("xargs", command, { cwd, env, input: names.join("\n") });
    if (status !== 0) throw new Failure(`xargs could not run opa: ${error?.message ?? stderr.toString()}`);
    return names.map((name) => {
      const printed = readFileSync(join(cwd, `${name}.out`));
      const complaint = join(cwd, `${name}.err`);
      return existsSync(complaint) ? printed.toString() + readFileSync(complaint, "utf8") : printed;
    });
  });
}

function amongFiles<T>(files: Record<string, string>, work: (folder: string) => T): T {
  const folder = mkdtempSync(join(tmpdir(), "postern-rego-"));
  try {
    for (const [name, text] of Object.entries(files)) writeFileSync(join(folder, name), text);
    return work(folder);
  } finally {
    rmSync(folder, { recursive: true, force: true });
  }
}
