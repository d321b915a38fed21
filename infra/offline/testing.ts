// `postern/testing`: what `postern check` does, for a test runner.

import type * as z from "zod";
import type { Config } from "../../shared/admission/config.ts";
import { formatFinding } from "../../shared/admission/decision.ts";
import type { Handler } from "../../shared/admission/handler.ts";
import type { Labels } from "../../shared/kubernetes/objects.ts";
import type { User } from "../../shared/kubernetes/review.ts";
import { failOn } from "../base/failure.ts";
import { manifestsOf } from "../base/yaml/objects.ts";
import { parseDocuments, type Source } from "../base/yaml/read.ts";
import { findMistakes } from "../project/mistakes.ts";
import { bareProject, clusterOrFirst, withPolicies, type Project } from "../project/project.ts";
import { checkManifests, recordOf, type CheckRecord } from "./check.ts";
import { stubbedFetch, type HttpStubs } from "./http-stubs.ts";
import { imageSchema, listedImages } from "./images.ts";

export type { CheckRecord, HttpStubs };

export interface AdmitOptions {
  /** The first of the config unless given. */
  cluster?: string;
  /** None unless given. */
  namespaceLabels?: Labels;
  user?: User;
  /** Makes the request an UPDATE. */
  oldObject?: object;
  /** What lookups find. As with `check --facts`, a kind with no object here is an error unless an empty list names it. */
  facts?: readonly object[];
  secrets?: Readonly<Record<string, string>>;
  /** What `fetchJson` gets, by URL. With it, nothing is fetched. */
  http?: HttpStubs;
  /** What registries hold, as a suite lists it. With it, none is called. */
  images?: readonly z.input<typeof imageSchema>[];
}

const projects = new WeakMap<object, Promise<Project>>();

async function projectOf(subject: Config | Handler | readonly Handler[]): Promise<Project> {
  const project = bareProject(
    "clusters" in subject ? subject : { ...bareProject().config, handlers: [subject].flat() },
  );
  failOn("the config is not valid:", findMistakes(project.config));
  return withPolicies(project, []);
}

function sourceOf(value: unknown): Source {
  return { value, placeOf: () => ({ file: "(test)", line: 1, column: 1 }) };
}

/**
 * Takes an object, or its YAML, through a config's or some handlers' webhooks. Policy paths are relative
 * to the working directory.
 *
 * @example
 * const { allowed, violations } = await admit(noHostNetwork, pod);
 */
export async function admit(
  subject: Config | Handler | readonly Handler[],
  object: object | string,
  options: AdmitOptions = {},
): Promise<CheckRecord> {
  const project = projects.get(subject) ?? projectOf(subject);
  projects.set(subject, project);
  const { config } = await project;
  const manifests = manifestsOf(
    typeof object === "string" ? parseDocuments(object, "(test)") : [sourceOf(object)],
  );
  failOn("admit takes one object:", manifests.length === 1 ? [] : [`it was given ${manifests.length}`]);
  const { cluster, facts = [], oldObject, secrets, namespaceLabels = {}, user } = options;
  const [checked] = await checkManifests(config, clusterOrFirst(config, cluster), manifests, {
    namespaceLabels,
    user,
    facts: facts.map(sourceOf),
    bindings: secrets,
    transport: options.http && stubbedFetch(options.http),
    images: options.images && listedImages(options.images.map((image) => imageSchema.parse(image))),
    old: oldObject && manifestsOf([sourceOf(oldObject)]),
  });
  if (oldObject !== undefined && checked!.request.operation !== "UPDATE")
    failOn("oldObject is another object:", ["its apiVersion, kind, namespace and name must be the same"]);
  failOn("a screen is wrong:", checked!.verdict.screenFaults.map(formatFinding));
  return recordOf(checked!);
}
