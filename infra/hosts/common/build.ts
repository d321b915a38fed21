import { mkdir, rename, writeFile } from "node:fs/promises";
import { dirname } from "node:path";
import type { Plugin, PluginBuild } from "esbuild";
import { REGO_MODULE } from "../../formats/common/format.ts";
import type { Output } from "./host.ts";

/** Supplies the module from which the function gets its compiled Rego. */
export function regoPlugin(contents: string): Plugin {
  const namespace = "rego";
  function setup(build: PluginBuild): void {
    build.onResolve({ filter: new RegExp(`^${REGO_MODULE}$`) }, ({ path }) => ({ path, namespace }));
    build.onResolve({ filter: /\.wasm$/, namespace }, ({ path }) => ({ path, external: true }));
    build.onLoad({ filter: /./, namespace }, () => ({ contents }));
  }
  return { name: namespace, setup };
}

/** Replaces the file in one step, because wrangler may be watching it. */
export async function writeOutput(path: string, code: string | Uint8Array): Promise<Output> {
  await mkdir(dirname(path), { recursive: true });
  await writeFile(`${path}.new`, code);
  await rename(`${path}.new`, path);
  return { path, bytes: Buffer.byteLength(code) };
}
