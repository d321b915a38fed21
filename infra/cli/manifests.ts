import { mkdirSync, writeFileSync } from "node:fs";
import { join, resolve } from "node:path";
import { deriveToken } from "../../shared/http/credentials.ts";
import { Failure } from "../base/failure.ts";
import { writePrivately } from "../base/private-files.ts";
import { note, print, shellWord } from "../base/terminal.ts";
import { toYaml, toYamlStream } from "../base/yaml/write.ts";
import { bearerFiles } from "../manifests/bearer.ts";
import { generateConfigurations } from "../manifests/generate.ts";
import { destinationOf } from "../project/destination.ts";
import { clusterOrFirst, loadProject } from "../project/project.ts";
import { secretOf } from "../project/secrets.ts";
import { sidesOf } from "../project/sides.ts";
import { runCharts } from "./charts.ts";
import type { ExitCode, ProjectOptions } from "./program.ts";

interface Options extends ProjectOptions {
  cluster?: string;
  policy?: string[];
  admissionConfig?: string;
  helm?: string;
  check?: boolean;
  output: "yaml" | "json";
}

export async function run(options: Options): Promise<ExitCode> {
  if (options.check && options.helm === undefined)
    throw new Failure("--check compares charts; name their folder with --helm");
  const project = await loadProject(options.config, options.policy);
  if (options.helm !== undefined) return runCharts(project, options.helm, options);
  if (options.cluster === undefined && Object.keys(project.config.clusters).length > 1) {
    throw new Failure("each cluster has its own configurations; choose one with --cluster");
  }
  const cluster = clusterOrFirst(project.config, options.cluster);
  const secret = secretOf(project);
  const destination = await destinationOf(project, cluster, secret);
  if (options.admissionConfig !== undefined) {
    const token = await deriveToken(secret, "bearer", cluster);
    const urls = sidesOf(project.config, cluster).flatMap(({ url }) => url ?? []);
    writeBearerFiles(resolve(options.admissionConfig), urls, token);
    return 0;
  }
  const items = generateConfigurations(project.config, cluster, destination);
  print(
    options.output === "json"
      ? JSON.stringify({ apiVersion: "v1", kind: "List", items }, null, 2)
      : toYamlStream(items),
  );
  return 0;
}

function writeBearerFiles(folder: string, urls: string[], token: string): void {
  mkdirSync(folder, { recursive: true });
  const files = bearerFiles(urls, token, folder);
  writePrivately(join(folder, "postern.kubeconfig"), toYaml(files["postern.kubeconfig"]));
  writeFileSync(join(folder, "admission.yaml"), toYaml(files["admission.yaml"]), { mode: 0o600 });
  note(
    `Start each API server with --admission-control-config-file=${shellWord(join(folder, "admission.yaml"))}`,
  );
  note("If the folder has another path there, change kubeConfigFile in admission.yaml to match.");
}
