import { existsSync, watch, type FSWatcher } from "node:fs";
import { dirname } from "node:path";
import { releaseMemos } from "../base/memos.ts";
import { versionOf } from "./build.ts";
import { loadProject, type Project } from "./project.ts";

const SOURCE_FILE = /\.(?:[cm]?[jt]s|json|ya?ml|rego)$/;
const QUIET_MS = 100;

interface WatchListener {
  onChange(project: Project): Promise<void>;
  onError(error: unknown): void;
}

/** Loads the project again whenever it is saved. Folders are watched, because editors replace files. */
export function watchProject(first: Project, configFile: string | undefined, listener: WatchListener): void {
  const watchers = new Map<string, FSWatcher>();
  let version: string | undefined = versionOf(first);
  let timer: NodeJS.Timeout | undefined;
  let queue = Promise.resolve();

  async function reload(): Promise<void> {
    releaseMemos();
    try {
      const project = await loadProject(configFile);
      follow(project);
      if (versionOf(project) !== version) await listener.onChange(project);
      version = versionOf(project);
    } catch (error) {
      version = undefined;
      listener.onError(error);
    }
  }

  function saved(_: string, name: string | null): void {
    if (!SOURCE_FILE.test(name ?? "")) return;
    clearTimeout(timer);
    timer = setTimeout(() => (queue = queue.then(reload)), QUIET_MS);
  }

  function follow({ inputs }: Project): void {
    for (const folder of inputs.map((input) => dirname(input))) {
      if (watchers.has(folder) || folder.includes("node_modules") || !existsSync(folder)) continue;
      watchers.set(folder, watch(folder, { persistent: false }, saved));
    }
  }

  follow(first);
}
