import { join } from "node:path";
import { own } from "../../shared/values/json.ts";
import { Failure } from "../base/failure.ts";
import { endpointsOf, type Endpoint } from "../project/endpoints.ts";
import type { Project } from "../project/project.ts";
import { writeOutput } from "./common/build.ts";
import { OUTPUT_FOLDER, type HostDescriptor, type Output, type Publication } from "./common/host.ts";
import { runCommand } from "./common/publish.ts";
import { lambda } from "./lambda/index.ts";
import { node, writeSync } from "./node/index.ts";
import { workers } from "./workers/index.ts";

export const HOSTS = {
  workers,
  node,
  lambda,
};

export type HostName = keyof typeof HOSTS;

function hostOf({ name, host = "workers" }: Endpoint): HostDescriptor {
  const descriptor = own<HostDescriptor>(HOSTS, host);
  if (descriptor) return descriptor;
  throw new Failure(`endpoints.${name}.host: must be one of ${Object.keys(HOSTS).join(", ")}, not "${host}"`);
}

export async function buildForEveryHost(project: Project): Promise<Output[]> {
  const used = endpointsOf(project.config).map(hostOf);
  const hosts = Object.values(HOSTS).filter((host) => !host.isBuiltOnDemand || used.includes(host));
  const outputs = await Promise.all(hosts.map((host) => host.build(project, OUTPUT_FOLDER)));
  await writeSync(join(project.root, OUTPUT_FOLDER));
  return outputs.flat();
}

/** Hosts and commands publish what is in the output folder. `files` have a character for each byte. */
export async function restoreBuild(root: string, files: Record<string, string>): Promise<void> {
  const folder = join(root, OUTPUT_FOLDER);
  for (const [name, content] of Object.entries(files))
    await writeOutput(join(folder, name), Buffer.from(content, "latin1"));
  await writeSync(folder);
}

/** The operator's shell command if there is one, or else the host's own way. */
export function publisherOf(
  endpoint: Endpoint,
  command: string | undefined = endpoint.command,
): (publication: Publication) => Promise<void> {
  if (command !== undefined) return (publication) => runCommand(command, publication);
  const host = hostOf(endpoint);
  if (host.publish) return host.publish.bind(host);
  throw new Failure(
    `endpoints.${endpoint.name}.command: is needed to publish the function to ${endpoint.host}`,
  );
}
