import { existsSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { createRequire } from "node:module";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { DEFAULT_ENDPOINT } from "../../../shared/admission/config.ts";
import { own } from "../../../shared/values/json.ts";
import { Failure } from "../../base/failure.ts";
import { requireCurrentNode } from "../../base/node-version.ts";
import { type Publication } from "../common/host.ts";
import { runPublisher } from "../common/publish.ts";

/** workerd refuses a date newer than its own build. */
export const COMPATIBILITY_DATE = "2026-12-01";

/** Keeps wrangler from calling home. */
export const QUIET_WRANGLER = {
  WRANGLER_SEND_METRICS: "false",
  WRANGLER_SEND_ERROR_REPORTS: "false",
  CLOUDFLARE_CF_FETCH_ENABLED: "false",
  WRANGLER_HIDE_BANNER: "true",
};

/** In the order in which wrangler looks for them. */
export const CONFIG_FILES = ["wrangler.json", "wrangler.jsonc", "wrangler.toml"];

/** The script that Node runs to be `wrangler`. */
export function wranglerScript(): string {
  requireCurrentNode("wrangler");
  return join(dirname(createRequire(import.meta.url).resolve("wrangler/package.json")), "bin", "wrangler.js");
}

export async function wranglerDeploy({ root, endpoint, secrets }: Publication): Promise<void> {
  const flags = await flagsFor(root, endpoint.name);
  // A file, so that the secrets arrive with the code in one version, and are on no command line.
  const folder = mkdtempSync(join(tmpdir(), "postern-secrets-"));
  const removeFolder = (): void => rmSync(folder, { recursive: true, force: true });
  process.once("exit", removeFolder);
  try {
    const file = join(folder, "secrets.json");
    writeFileSync(file, JSON.stringify(secrets), { mode: 0o600 });
    const args = [wranglerScript(), "deploy", ...flags, `--secrets-file=${file}`];
    await runPublisher("wrangler deploy", process.execPath, args, { cwd: root, env: QUIET_WRANGLER });
  } finally {
    removeFolder();
  }
}

/** Each endpoint is a Worker of its own: wrangler's environment of that name, or else NAME-ENDPOINT. */
async function flagsFor(root: string, endpoint: string): Promise<string[]> {
  if (endpoint === DEFAULT_ENDPOINT) return [];
  const config = CONFIG_FILES.map((name) => join(root, name)).find((path) => existsSync(path));
  if (!config) throw new Failure(`${root} has no wrangler.toml`);
  const { experimental_readRawConfig: read } = await import("wrangler");
  const { name, env, route, routes } = read({ config }).rawConfig;
  // An environment inherits the routes that it does not replace, and the last Worker to be deployed takes them.
  const environment = own(env, endpoint);
  if ((route ?? routes?.[0]) && !(environment?.route ?? environment?.routes)) {
    throw new Failure(
      `${config}: the endpoints cannot share its routes; give ${endpoint} its own under [env.${endpoint}]`,
    );
  }
  if (!environment && !name) throw new Failure(`${config}: name is required`);
  return environment ? [`--env=${endpoint}`] : [`--name=${name}-${endpoint}`];
}
