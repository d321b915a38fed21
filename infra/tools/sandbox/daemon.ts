import { spawn, type SpawnOptions } from "node:child_process";
import { closeSync, openSync, readFileSync } from "node:fs";
import { basename } from "node:path";

/** A child process that does not outlive this one. */
export interface Daemon {
  readonly pid: number | undefined;
  readonly running: boolean;
  /** Resolves with the exit code. */
  readonly exited: Promise<number | null>;
  /** The end of its log file, for error messages. */
  lastWords(): string;
  stop: (signal?: NodeJS.Signals) => Promise<void>;
}

const living = new Set<() => void>();
process.on("exit", () => living.forEach((kill) => kill()));

export function startDaemon(
  command: string,
  args: readonly string[],
  {
    logFile,
    stopSignal = "SIGKILL",
    ...options
  }: SpawnOptions & { logFile?: string; stopSignal?: NodeJS.Signals },
): Daemon {
  const log = logFile === undefined ? undefined : openSync(logFile, "a");
  const child = spawn(command, args, { stdio: ["ignore", log, log], ...options });
  if (log !== undefined) closeSync(log);

  const kill = (): void => void child.kill(stopSignal);
  living.add(kill);
  const exited = new Promise<number | null>((resolve) => {
    child.once("exit", resolve).once("error", () => resolve(null));
  }).finally(() => living.delete(kill));

  return {
    pid: child.pid,
    exited,
    get running() {
      return living.has(kill);
    },
    lastWords() {
      const lines = logFile === undefined ? [] : readFileSync(logFile, "utf8").trimEnd().split("\n");
      return [`${basename(command)} said:`, ...lines.slice(-5)].join("\n  ");
    },
    async stop(signal = stopSignal) {
      child.kill(signal);
      await exited;
    },
  };
}

/** A daemon that can be stopped and started again. */
export interface Restartable {
  readonly running: boolean;
  /** Resolves if it exits without being told to. */
  readonly crashed: Promise<void>;
  start: () => Promise<void>;
  stop: () => Promise<void>;
}

export function restartable(launch: () => Promise<Daemon>): Restartable {
  const { promise: crashed, resolve: crash } = Promise.withResolvers<void>();
  let current: Daemon | undefined;
  let stopped: Daemon | undefined;
  return {
    crashed,
    get running() {
      return current?.running === true;
    },
    async start() {
      const daemon = await launch();
      current = daemon;
      void daemon.exited.then(() => daemon === stopped || crash());
    },
    async stop() {
      stopped = current;
      await current?.stop();
    },
  };
}
