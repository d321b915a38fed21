// What tells one build of a project from another.

import { existsSync, readdirSync, readFileSync } from "node:fs";
import { createRequire } from "node:module";
import { join } from "node:path";
import { clustersOf, handlersOf, type Cluster, type Config } from "../../shared/admission/config.ts";
import { Engine } from "../../shared/admission/engine.ts";
import type { Handler } from "../../shared/admission/handler.ts";
import type { Configured } from "../../shared/admission/presets.ts";
import {
  rulesOf,
  type BuildDigests,
  type ClusterRules,
  type HandlerDigests,
} from "../../shared/http/rules.ts";
import { sortBy, unique } from "../../shared/values/collections.ts";
import { stringifyJson } from "../../shared/values/json-text.ts";
import { DEPENDENCIES, PACKAGE_ROOT, VERSION } from "../base/installation.ts";
import type { ReadPolicy } from "../formats/common/reading.ts";
import { screenDigestOf } from "../manifests/screen-digests.ts";
import { digestOf, digestOfText } from "./fingerprint.ts";
import type { Project } from "./project.ts";

/** Postern's own folders that end up in a function. */
const RUNTIME_FOLDERS = ["shared", "functions", "infra/hosts"];

let runtime: string | undefined;

/** An upgrade of Postern, or of a library under it, makes another function from the same project. */
function runtimeDigest(): string {
  runtime ??= digestOfText(
    [...RUNTIME_FOLDERS.flatMap(sourcesIn), ...DEPENDENCIES.map(installedVersionOf)].join("\n"),
  );
  return runtime;
}

function sourcesIn(folder: string): string[] {
  const names = readdirSync(join(PACKAGE_ROOT, folder), { recursive: true, encoding: "utf8" });
  return names
    .filter((name) => name.endsWith(".ts"))
    .sort()
    .map((name) => readFileSync(join(PACKAGE_ROOT, folder, name), "utf8").replaceAll("\r", ""));
}

/** Found by folder, because a package need not export its manifest. */
function installedVersionOf(name: string): string {
  const folders = createRequire(join(PACKAGE_ROOT, "package.json")).resolve.paths(name) ?? [];
  const manifest = folders
    .map((folder) => join(folder, name, "package.json"))
    .find((path) => existsSync(path));
  return manifest ? (JSON.parse(readFileSync(manifest, "utf8")) as { version: string }).version : "";
}

const versions = new WeakMap<Project, string>();

/** Changes whenever the function's behaviour may have. */
export function versionOf(project: Project): string {
  let version = versions.get(project);
  if (version === undefined) {
    const policies = stringifyJson(project.policies.map(({ policy }) => policy));
    version = `${VERSION}+${digestOfText([runtimeDigest(), project.code, policies].join("\n"))}`;
    versions.set(project, version);
  }
  return version;
}

const digestsByProject = new WeakMap<Project, BuildDigests>();

export function digestsOf(project: Project): BuildDigests {
  let digests = digestsByProject.get(project);
  if (!digests) {
    const written = handlersOf(project.config).filter(({ rules }) => !rules);
    const handlers = Object.fromEntries([
      ...written.map((handler) => [handler.name, digestsOfHandler(handler)] as const),
      ...project.policies.map((read) => [read.policy.name, digestsOfPolicy(read)] as const),
    ]);
    digests = { runtime: runtimeDigest(), handlers, screens: digestsOfScreens(project.config) };
    digestsByProject.set(project, digests);
  }
  return digests;
}

function digestsOfScreens(config: Config): BuildDigests["screens"] {
  const clusters = clustersOf(config);
  const entries = handlersOf(config).map((handler) => {
    const byCluster = clusters.map((one) => [one.name, screenDigestOf(handler, config, one)] as const);
    const distinct = unique(byCluster.map(([, digest]) => digest));
    return [handler.name, distinct.length > 1 ? Object.fromEntries(byCluster) : distinct[0]] as const;
  });
  return Object.fromEntries(entries);
}

/** These are left out: what they come to in each cluster is compared there. */
const PER_CLUSTER = { name: undefined, mode: undefined };

function digestsOfHandler(handler: Handler & Configured): HandlerDigests {
  const { match, options, ...rest } = { ...handler, ...PER_CLUSTER, withoutLookups: undefined };
  const entries = Object.entries(rest).filter(([, value]) => value !== undefined);
  const settings = entries.filter(([, value]) => typeof value !== "function");
  const code = entries.filter(([, value]) => typeof value === "function");
  return {
    isReadyMade: options && true,
    code: digestOf(code),
    options: digestOf([{ ...match, clusters: undefined }, sortBy(settings, ([key]) => key), options?.values]),
  };
}

function digestsOfPolicy({ policy, meaning = policy.body }: ReadPolicy): HandlerDigests {
  const match = { ...policy.match, clusters: undefined };
  return {
    policy: digestOfText(
      stringifyJson({ ...policy, ...PER_CLUSTER, partOf: undefined, match, body: meaning }),
    ),
  };
}

/** Source text of the `Build` that a host's entry module hands to the function. */
export function buildSource(project: Project): string {
  const digests = JSON.stringify(JSON.stringify(digestsOf(project)));
  return `{ version: ${JSON.stringify(versionOf(project))}, digests: () => JSON.parse(${digests}) }`;
}

export function rulesIn(project: Project, cluster: Cluster): ClusterRules {
  const { duties } = new Engine(handlersOf(project.config), cluster, project.config.exceptions);
  return rulesOf(cluster, duties, digestsOf(project));
}
