import { existsSync, mkdirSync, writeFileSync } from "node:fs";
import { basename, dirname, join, resolve } from "node:path";
import { Failure } from "../base/failure.ts";
import { PACKAGE_ROOT } from "../base/installation.ts";
import { addLines } from "../base/private-files.ts";
import { OUTPUT_FOLDER } from "../hosts/common/host.ts";
import { HOSTS, type HostName } from "../hosts/index.ts";
import { functionNameOf } from "../hosts/lambda/names.ts";
import { COMPATIBILITY_DATE } from "../hosts/workers/wrangler.ts";
import { CONFIG_FILE } from "../project/project.ts";
import { ENV_FILE } from "../project/secrets.ts";

const FIRST_ENDPOINT = "prod";

const config = (name: string, address: string): string => `import { defineConfig, mutator } from "postern";
import { noMutableTags } from "postern/handlers";

const teamLabel = mutator({
  name: "team-label",
  match: { kinds: ["Pod"] },
  mutate(pod, { namespace }) {
    pod.metadata.labels ??= {};
    pod.metadata.labels.team ??= namespace;
  },
});

export default defineConfig({
  name: "${name}",
${address}
  clusters: {
    // \`context\` is the cluster's name in your kubeconfig.
    staging: { context: "staging" },
  },
  handlers: [teamLabel, noMutableTags()],
});
`;

const wranglerToml = (name: string): string => `name = "postern-${name}"
main = "${OUTPUT_FOLDER}/worker.js"
no_bundle = true
compatibility_date = "${COMPATIBILITY_DATE}"
send_metrics = false
preview_urls = false

[observability.logs]
enabled = true
# Invocation logs record each URL, and a URL holds a cluster's token.
invocation_logs = false

# Synced facts, for handlers that look cluster objects up. The first deploy creates the namespace.
[[kv_namespaces]]
binding = "${HOSTS.workers.factsAt}"
`;

const mainTf = (name: string): string => `terraform {
  required_providers {
    aws = { source = "registry.terraform.io/hashicorp/aws" }
  }
}

# The region and the credentials come from the environment, as for \`postern deploy\`.
provider "aws" {}

module "${FIRST_ENDPOINT}" {
  source  = "./node_modules/postern/infra/hosts/lambda/module"
  name    = "${functionNameOf(name, FIRST_ENDPOINT)}"
  package = "${OUTPUT_FOLDER}/lambda.zip"
}

output "url" {
  value = module.${FIRST_ENDPOINT}.url
}
`;

const ROLL_OUT = `#!/bin/sh
# \`postern deploy\` runs this once it has built. It must return only when every old instance has stopped.
# The servers need POSTERN_SECRET and POSTERN_SECRET_PREVIOUS, which are in its environment.
set -eu
docker build -f node_modules/postern/infra/Dockerfile -t "admission:$(echo "$POSTERN_VERSION" | tr + -)" ${OUTPUT_FOLDER}
echo "roll-out.sh: replace this line and the next with the commands that push and run the image" >&2
exit 1
`;

interface HostFiles {
  /** The lines of the config that say where the function is. */
  address: string;
  files: Record<string, string>;
  ignored?: string[];
}

function filesFor(host: HostName, name: string): HostFiles {
  const endpoint = (comment: string, fields: string): string =>
    `  endpoints: {\n    // ${comment}\n    ${FIRST_ENDPOINT}: { url: "https://admission.example.com", ${fields} },\n  },`;
  switch (host) {
    case "workers":
      return {
        address: `  // Where API servers reach the function once it is deployed.\n  url: "https://admission.example.com",`,
        files: { "wrangler.toml": wranglerToml(name) },
      };
    case "node":
      return {
        address: endpoint("Where API servers reach the servers.", 'host: "node", command: "sh roll-out.sh"'),
        files: { "roll-out.sh": ROLL_OUT },
      };
    case "lambda":
      return {
        address: endpoint("Put the URL that `tofu apply` prints here.", 'host: "lambda"'),
        files: { "main.tf": mainTf(name) },
        ignored: [".terraform/", "*.tfstate*"],
      };
  }
}

const pod = (name: string, image: string): string => `apiVersion: v1
kind: Pod
metadata:
  name: ${name}
spec:
  containers:
    - name: web
      image: ${image}
`;

const SUITE = `# Run by \`postern test\`. Each \`policy\` is the name of a handler in ${CONFIG_FILE}.
resources: [examples/pod.yaml, examples/latest.yaml]
results:
  - { policy: no-mutable-tags, kind: Pod, resources: [web], result: pass }
  - { policy: no-mutable-tags, kind: Pod, resources: [web-latest], result: fail }
`;

const json = (value: object): string => `${JSON.stringify(value, null, 2)}\n`;

/** Writes a small working project, and returns the files that it made. It overwrites nothing. */
export function scaffold(folder: string, host: HostName): string[] {
  const root = resolve(folder);
  if (existsSync(join(root, CONFIG_FILE))) throw new Failure(`${join(folder, CONFIG_FILE)} already exists`);
  const name =
    basename(root)
      .toLowerCase()
      .match(/[a-z0-9]+/g)
      ?.join("-")
      .slice(0, 40)
      .replace(/-$/, "") ?? "default";

  const { address, files: hostFiles, ignored = [] } = filesFor(host, name);
  const files = Object.entries({
    [CONFIG_FILE]: config(name, address),
    ...hostFiles,
    "examples/pod.yaml": pod("web", "nginx:1.29"),
    "examples/latest.yaml": pod("web-latest", "nginx:latest"),
    "postern-test.yaml": SUITE,
    "package.json": json({
      name,
      private: true,
      type: "module",
      dependencies: { postern: `file:${PACKAGE_ROOT}` },
    }),
    "tsconfig.json": json({
      compilerOptions: {
        target: "es2023",
        module: "preserve",
        strict: true,
        noEmit: true,
        skipLibCheck: true,
        allowImportingTsExtensions: true,
      },
    }),
  }).filter(([file]) => !existsSync(join(root, file)));

  for (const [file, text] of files) {
    mkdirSync(dirname(join(root, file)), { recursive: true });
    writeFileSync(join(root, file), text);
  }
  addLines(join(root, ".gitignore"), [
    "node_modules/",
    `${OUTPUT_FOLDER}/`,
    ".wrangler/",
    ENV_FILE,
    ".dev.vars",
    ...ignored,
  ]);
  return files.map(([file]) => file);
}
