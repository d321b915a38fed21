import { createRequire } from "node:module";
import { dirname, join } from "node:path";
import manifest from "../../package.json" with { type: "json" };

export const VERSION = manifest.version;

/** These only pack and upload what was built. */
const PUBLISHERS = /^(wrangler|fflate|@aws-sdk\/client-.*)$/;

export const DEPENDENCIES = Object.keys(manifest.dependencies).filter((name) => !PUBLISHERS.test(name));

/** Where Postern is installed. Resolved by name, which works from the source and from `dist` alike. */
export const PACKAGE_ROOT = dirname(createRequire(import.meta.url).resolve("postern/package.json"));

/** An import specifier for one of Postern's own source files. */
export function ownModule(path: string): string {
  return JSON.stringify(join(PACKAGE_ROOT, path));
}
