import { existsSync } from "node:fs";
import type { SourceMap } from "node:module";
import { basename, dirname, relative, resolve, sep } from "node:path";
import { findCluster, handlersOf, type Cluster, type Config } from "../../shared/admission/config.ts";
import { describeError } from "../../shared/values/errors.ts";
import type { AnyFunction } from "../base/closures.ts";
import { Failure, failOn } from "../base/failure.ts";
import { PACKAGE_ROOT } from "../base/installation.ts";
import { didYouMean } from "../base/suggestions.ts";
import { note } from "../base/terminal.ts";
import { type ReadPolicy } from "../formats/common/reading.ts";
import { findHandlerGaps } from "../manifests/gaps.ts";
import { HELPER_NAMES, recognizeHelpers } from "../manifests/screens/typescript/helper-names.ts";
import { watchingForPatches } from "../manifests/screens/typescript/patches.ts";
import { recognizeBundle, type Bundle } from "../manifests/screens/typescript/scripts.ts";
import { builtInNotices } from "./inspection.ts";
import { librariesIn } from "./libraries.ts";
import { findConflicts, findMistakes } from "./mistakes.ts";

export const CONFIG_FILE = "postern.config.ts";

/** Statements keep their form, so that an edit of one handler changes the text of no other. */
const AS_WRITTEN = { minify: false, minifyWhitespace: true, minifyIdentifiers: true };

export interface Project {
  /** The folder of the config. Paths in the config are relative to it. */
  root: string;
  config: Config;
  /** The bundle that `config` came from. */
  code: string;
  /** What the handlers of its policy files were made from. */
  policies: ReadPolicy[];
  /** Module source that defines `config`, for the entry of a bundle. */
  prelude: string;
  /** The files that the project is made of. */
  inputs: string[];
  /** Its Rego, compiled. */
  wasm?: Uint8Array;
}

/** `extraPolicies` are relative to the working directory. */
export async function loadProject(
  configFile: string = CONFIG_FILE,
  extraPolicies: readonly string[] = [],
): Promise<Project> {
  const path = resolve(configFile);
  if (!existsSync(path))
    throw new Failure(`${configFile} not found; run \`postern init\`, or name one with --config`);
  const root = dirname(path);
  const specifier = JSON.stringify(`./${basename(path)}`);
  // Screens know the public helpers by identity, and the bundle has copies of its own.
  const entry = `export { default } from ${specifier}; export { ${HELPER_NAMES.join()} } from "postern";`;
  // Loaded here, so that a command which is handed only policy files does not wait for esbuild.
  const { bundle, sourceMapOf } = await import("./bundle.ts");
  const { code, inputs, metafile } = await bundle(root, entry, "node", AS_WRITTEN);
  const libraries = librariesIn(metafile, root);
  const originOf = originsIn(() => sourceMapOf(code, root, entry, AS_WRITTEN), root, libraries);

  const { default: config, ...helpers } = await watchingForPatches(() => evaluate(code)).catch(
    (error: unknown) => {
      throw new Failure(`${placeOfError(error, originOf) ?? configFile}: ${describeError(error)}`);
    },
  );
  recognizeHelpers(helpers);
  failOn(`${configFile} is not valid:`, findMistakes(config));
  recognizeBundle({
    code,
    clusters: (config as Config).clusters,
    hasLibraries: libraries.size > 0,
    sample: helpers.own as AnyFunction,
    originOf,
  });
  for (const notice of [findHandlerGaps, builtInNotices].flatMap((find) => find(config as Config)))
    note(`note: ${configFile}: ${notice}`);
  const project = {
    root,
    config: config as Config,
    code,
    policies: [],
    prelude: `import written from ${specifier}; let config = written;`,
    inputs,
  };
  return withPolicies(project, extraPolicies);
}

/** A project without a config, for commands that are handed policy files and need no cluster. */
export function bareProject(
  config: Config = { url: "https://localhost", clusters: { default: { sendSecrets: true } } },
): Project {
  return { root: resolve("."), config, code: "", policies: [], prelude: "", inputs: [] };
}

/** Adds the handlers of the config's policy files, and of `extra`. */
export async function withPolicies(project: Project, extra: readonly string[]): Promise<Project> {
  const entries = [...(project.config.policies ?? []), ...extra.map((path) => resolve(path))];
  if (entries.length === 0) return project;
  // Loaded here, so that a project without policy files does not wait for their engines.
  const { loadPolicies } = await import("../formats/load.ts");
  const { formatDiagnostic } = await import("../formats/common/reading.ts");
  const { handlersOfPolicies, policiesSource, wasmOf } = await import("../formats/handlers.ts");
  const { policies, diagnostics, files, advice } = loadPolicies(project.root, entries);
  failOn("these policies cannot be enforced as they are:", [
    ...diagnostics.filter(({ severity }) => severity !== "notice").map(formatDiagnostic),
    ...advice.map(
      (entry) => `to leave what cannot run to another engine, write this in the config's policies: ${entry}`,
    ),
  ]);
  for (const diagnostic of diagnostics) note(`note: ${formatDiagnostic(diagnostic)}`);

  const config = {
    ...project.config,
    policies: [],
    handlers: [...handlersOf(project.config), ...handlersOfPolicies(policies)],
  };
  failOn("the config and its policies do not fit together:", findConflicts(config));
  return {
    ...project,
    config,
    policies,
    prelude: `${project.prelude}\n${policiesSource(policies)}\nconfig = { ...config, handlers: [...(config.handlers ?? []), ...policyHandlers] };`,
    inputs: [...project.inputs, ...files],
    wasm: wasmOf(policies),
  };
}

async function evaluate(code: string): Promise<Record<string, unknown>> {
  // The comment keeps the whole bundle, which is the module's URL, out of stack traces.
  const source = Buffer.from(`${code}\n//# sourceURL=postern-project.js`).toString("base64");
  return (await import(`data:text/javascript;base64,${source}`)) as Record<string, unknown>;
}

function originsIn(
  makeMap: () => SourceMap | undefined,
  root: string,
  libraries: ReadonlySet<string>,
): Bundle["originOf"] {
  let made: { map: SourceMap | undefined } | undefined;
  return (line, column) => {
    made ??= { map: makeMap() };
    const found = made.map?.findEntry(line, column);
    if (!found || !("originalSource" in found)) return undefined;
    const file = resolve(root, found.originalSource);
    const inPostern = relative(PACKAGE_ROOT, file).replaceAll(sep, "/");
    const isPosterns = /^(functions|shared|node_modules)\//.test(inPostern);
    return {
      place: `${isPosterns ? `postern/${inPostern}` : relative(".", file)}:${found.originalLine + 1}`,
      column: found.originalColumn + 1,
      isUsers: !isPosterns && !found.originalSource.includes("node_modules"),
      isLibrary: libraries.has(file),
    };
  };
}

function placeOfError(error: unknown, originOf: Bundle["originOf"]): string | undefined {
  const stack = (error as Error | undefined)?.stack ?? "";
  for (const [, line, column] of stack.matchAll(/postern-project\.js:(\d+):(\d+)/g)) {
    const origin = originOf(Number(line) - 1, Number(column) - 1);
    if (origin?.isUsers) return `${origin.place}:${origin.column}`;
  }
  return undefined;
}

export function requireCluster(config: Config, name: string): Cluster {
  const cluster = findCluster(config, name);
  if (cluster) return cluster;
  const names = Object.keys(config.clusters);
  const hint =
    didYouMean(name, names) ||
    `; it has ${names.slice(0, 10).join(", ")}${names.length > 10 ? " and more" : ""}`;
  throw new Failure(`the config has no cluster "${name}"${hint}`);
}

/** For commands that only read: the named cluster, or else the first. */
export function clusterOrFirst(config: Config, name: string | undefined): Cluster {
  return requireCluster(config, name ?? Object.keys(config.clusters)[0]!);
}
