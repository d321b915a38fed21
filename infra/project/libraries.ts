// Which files of a bundle are libraries, whose code screens do not search.

import { resolve, sep } from "node:path";
import type { Metafile } from "esbuild";
import { PACKAGE_ROOT } from "../base/installation.ts";

/** A library that is handed a mutator may have a draft made of anything, which is too much to follow. */
const DRAFTS = resolve(PACKAGE_ROOT, "shared/admission/draft.ts");

/** The registry client and its caches touch nothing of a handler's but what they are handed. */
const IMAGE_LOOKUPS = resolve(PACKAGE_ROOT, "shared/lookups/images") + sep;

/**
 * The absolute paths of the files in `node_modules` that import only one another. So a package of handlers, which
 * imports Postern, is no library, and a library can name no variable of the code that is searched.
 */
export function librariesIn({ inputs, outputs }: Metafile, root: string): Set<string> {
  const isPosterns = (file: string): boolean =>
    ["shared", "functions"].some((folder) =>
      resolve(root, file).startsWith(resolve(PACKAGE_ROOT, folder) + sep),
    );
  const libraries = new Set(
    Object.keys(inputs).filter((file) => `/${file}`.includes("/node_modules/") && !isPosterns(file)),
  );
  const importsProject = (file: string): boolean =>
    inputs[file]!.imports.some(({ path, external }) => !external && path in inputs && !libraries.has(path));
  for (let file; (file = [...libraries].find(importsProject));) libraries.delete(file);
  for (const file of Object.keys(inputs))
    if (resolve(root, file).startsWith(IMAGE_LOOKUPS)) libraries.add(file);

  const kept = Object.values(outputs).flatMap((output) => Object.entries(output.inputs));
  // Finding libraries in a bundle takes a source map, which is slow to make.
  if (!kept.some(([file, { bytesInOutput }]) => libraries.has(file) && bytesInOutput > 0)) return new Set();
  return new Set([DRAFTS, ...[...libraries].map((file) => resolve(root, file))]);
}
