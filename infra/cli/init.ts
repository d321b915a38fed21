import { Failure } from "../base/failure.ts";
import { note } from "../base/terminal.ts";
import type { HostName } from "../hosts/index.ts";
import { ENV_FILE, environmentOf, storeNewSecret } from "../project/secrets.ts";
import { scaffold } from "../tools/scaffold.ts";
import type { ExitCode } from "./program.ts";

export async function run(given: string | undefined, { host }: { host: HostName }): Promise<ExitCode> {
  const folder = given ?? ".";
  const files = [...scaffold(folder, host), ...createSecret(folder)];
  note(`Created ${files.join(", ")}.

Next${folder === "." ? "" : `, in ${folder}`}:
  npm install
  npx postern check examples     # what a cluster would do with two pods
  npx postern test               # the cases in postern-test.yaml
  npx postern dev --sandbox      # admit through the handlers on a throwaway API server

To deploy, follow node_modules/postern/docs/hosts/${host}.md.`);
  return 0;
}

/** The project works without one until it is deployed, so a secret that has no safe place is left out. */
function createSecret(folder: string): string[] {
  if (environmentOf(folder).POSTERN_SECRET) return [];
  try {
    storeNewSecret(folder);
    return [ENV_FILE];
  } catch (error) {
    if (!(error instanceof Failure)) throw error;
    note(`warning: ${error.message}. Or set POSTERN_SECRET in the environment before you deploy.`);
    return [];
  }
}
