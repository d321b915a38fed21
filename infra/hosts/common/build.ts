import { mkdir, rename, writeFile } from "node:fs/promises";
import { dirname } from "node:path";
import type { Plugin, PluginBuild } from "esbuild";
import { REGO_MODULE } from "../../formats/common/format.ts";
import { bundle } from "../../project/bundle.ts";
import type { Project } from "../../project/project.ts";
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

/** One module that Node runs with no other file, not even the Rego's. */
export async function bundleForNode({ root, wasm }: Project, entry: string): Promise<string> {
  const base64 = Buffer.from(wasm ?? []).toString("base64");
  const rego = regoPlugin(`export default () => new WebAssembly.Module(Buffer.from("${base64}", "base64"));`);
  return (await bundle(root, entry, "node", { plugins: [rego] })).code;
}

/** Replaces the file in one step, because wrangler may be watching it. */
export async function writeOutput(path: string, code: string | Uint8Array): Promise<Output> {
  await mkdir(dirname(path), { recursive: true });
  await writeFile(`${path}.new`, code);
  await rename(`${path}.new`, path);
  return { path, bytes: Buffer.byteLength(code) };
}
