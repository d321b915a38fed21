// Reads a kyverno-test.yaml and the files that it names.

import { basename, dirname, relative, resolve } from "node:path";
import * as z from "zod";
import { handlersOf, type Cluster, type Config } from "../../../shared/admission/config.ts";
import { joinNeeds } from "../../../shared/admission/presets.ts";
import { apiVersionOf, type UnknownObject } from "../../../shared/kubernetes/objects.ts";
import { OPERATIONS, type User } from "../../../shared/kubernetes/review.ts";
import { isRecord } from "../../../shared/values/json.ts";
import { Failure, failOn } from "../../base/failure.ts";
import { formatIssue, issuesOf } from "../../base/issues.ts";
import { failAt, manifestsOf } from "../../base/yaml/objects.ts";
import { filesUnder, readDocuments, type Source } from "../../base/yaml/read.ts";
import { formatDiagnostic, type Diagnostic } from "../../formats/common/reading.ts";
import { handlersOfPolicies } from "../../formats/handlers.ts";
import { readPolicyFiles, readTested } from "../../formats/load.ts";
import { withoutNulls } from "../../kube/defaults.ts";
import { Kinds } from "../../kube/kinds.ts";
import { bareProject, clusterOrFirst, loadProject } from "../../project/project.ts";
import { imageSchema, registriesOf, type ListedImage } from "../images.ts";
import { globalEntrySchema, standInsFor } from "./global-entries.ts";
import { giveVariables, isToldOtherwise, valuesSchema, type Values } from "./kyverno-values.ts";
import { type TestedHandler } from "./trial.ts";

const paths = z.array(z.string()).default([]);
const object = z.looseObject({
  apiVersion: z.string(),
  kind: z.string(),
  metadata: z.looseObject({}).default({}),
});

/** Kyverno's fields that say nothing about admission. Any other unknown key is a typo that would switch a check off. */
function ignored(...keys: string[]): object {
  return Object.fromEntries(keys.map((key) => [key, z.unknown().optional()]));
}

/** Kyverno reads a key in any case. */
function fields<Shape extends z.ZodRawShape>(shape: Shape): z.ZodType<z.output<z.ZodObject<Shape>>> {
  const keys = new Map(Object.keys(shape).map((key) => [key.toLowerCase(), key]));
  const respell = (value: unknown): unknown => {
    if (!isRecord(value)) return value;
    return Object.fromEntries(
      Object.entries(value).map(([key, item]) => [keys.get(key.toLowerCase()) ?? key, item]),
    );
  };
  return z.preprocess(respell, z.strictObject(shape));
}

const expectation = fields({
  ...ignored("isValidatingAdmissionPolicy", "isMutatingAdmissionPolicy", "isValidatingPolicy"),
  ...ignored("isMutatingPolicy", "isDeletingPolicy", "isImageValidatingPolicy", "isGeneratingPolicy"),
  ...ignored("generatedResource", "generatedResources", "cloneSourceResource"),
  failOnMissingResources: z.boolean().optional(),
  policy: z.string(),
  rule: z.string().optional(),
  kind: z.string().optional(),
  namespace: z.string().optional(),
  resource: z.string().optional(),
  resources: z.array(z.coerce.string()).optional(),
  resourceSpecs: z
    .array(z.looseObject({ name: z.string(), namespace: z.string().optional(), kind: z.string().optional() }))
    .optional(),
  result: z.enum(["pass", "fail", "skip", "warn", "error"]),
  operation: z.enum(OPERATIONS).optional(),
  patchedResource: z.string().optional(),
  patchedResources: z.string().optional(),
});

const testSchema = fields({
  ...ignored("kind", "metadata", "name", "targetResources"),
  ...ignored("jsonPayload", "jsonPayloads", "httpPayloads", "envoyPayloads"),
  apiVersion: z.string().optional(),
  policies: paths,
  resources: paths,
  exceptions: paths,
  paramResources: paths,
  clusterResources: paths,
  variables: z.string().optional(),
  values: valuesSchema.optional(),
  userinfo: z.string().optional(),
  context: z.string().optional(),
  apiCallResponses: z
    .array(
      z.looseObject({
        url: z.string().optional(),
        urlPath: z.string().optional(),
        response: z.looseObject({ statusCode: z.int().default(200), body: z.unknown() }),
      }),
    )
    .default([]),
  globalContextEntries: z.array(globalEntrySchema).default([]),
  images: z.array(imageSchema).default([]),
  secrets: z.record(z.string(), z.string()).default({}),
  results: z.array(expectation).default([]),
  checks: z.array(z.unknown()).default([]),
});

const userSchema = z.looseObject({
  userInfo: z.looseObject({}).default({}),
  roles: z.array(z.string()).default([]),
  clusterRoles: z.array(z.string()).default([]),
});
/** As Kyverno's CLI describes an image. */
const contextImage = z
  .looseObject({ image: z.string(), resolvedImage: z.string().optional() })
  .transform(
    ({
      image,
      resolvedImage,
      digest = resolvedImage?.split("@")[1],
      imageIndex,
      manifest,
      config,
    }): unknown => ({
      image,
      digest,
      index: imageIndex,
      manifest,
      config,
    }),
  )
  .pipe(imageSchema);
const contextSchema = z.looseObject({
  spec: z
    .looseObject({ resources: z.array(object).default([]), images: z.array(contextImage).default([]) })
    .default({ resources: [], images: [] }),
});

export type Expectation = z.output<typeof expectation>;

export interface KyvernoSuite {
  file: string;
  /** Written for Postern. One that was written for Kyverno's CLI may pass what that passes. */
  isOwn: boolean;
  test: z.output<typeof testSchema>;
  handlers: TestedHandler[];
  /** About the policies that gave no handler. */
  diagnostics: Diagnostic[];
  cluster: Cluster;
  exceptions: Config["exceptions"];
  resources: UnknownObject[];
  /** What lookups find. */
  facts: UnknownObject[];
  images: ListedImage[];
  values: Values;
  user: { userInfo: User; roles: string[]; clusterRoles: string[] };
  /** Policies whose failures are reported as warnings. */
  unscored: Set<string>;
  objectsIn(path: string): UnknownObject[];
}

function parseSource<Schema extends z.ZodType>(schema: Schema, source: Source): z.output<Schema> {
  const value = withoutNulls(source.value, ["values", "globalValues", "body", "data"]);
  const [issue] = issuesOf(schema, value);
  return issue ? failAt(source, issue.path, formatIssue(issue)) : schema.parse(value);
}

export function policyNameOf({ policy }: Expectation): string {
  return policy.slice(policy.lastIndexOf("/") + 1);
}

function isForKyverno(file: string, apiVersion = ""): boolean {
  const name = basename(file).toLowerCase();
  if (name.startsWith("postern-test.")) return false;
  return name.startsWith("kyverno-test.") || apiVersion.startsWith("cli.kyverno.io/");
}

/** A suite names TypeScript handlers by listing a config among its policies, or by listing none and using the project's. */
export async function readKyvernoSuite(
  source: Source,
  configFile: string | undefined,
): Promise<KyvernoSuite> {
  const { file } = source.placeOf();
  const test = parseSource(testSchema, source);
  const near = (path: string): string => relative(".", resolve(dirname(file), path));
  const objectsIn = (path: string): UnknownObject[] =>
    manifestsOf(filesUnder(near(path)).flatMap(readDocuments)).map(({ value }) => value);
  const read = <Schema extends z.ZodType>(schema: Schema, path: string | undefined): z.output<Schema> => {
    const [first] = path === undefined ? [] : readDocuments(near(path));
    return first ? parseSource(schema, first) : schema.parse({});
  };
  const remote = [...test.policies, ...test.resources].find((path) => /^https?:/.test(path));
  if (remote) throw new Failure(`${file}: ${remote} is not a file here; download it first`);

  const config = test.policies.find((path) => /\.[cm]?[jt]s$/.test(path));
  const usesProject = config !== undefined || test.policies.length === 0;
  const project = usesProject
    ? await loadProject(config === undefined ? configFile : near(config))
    : bareProject();
  const policyFiles = [
    ...test.policies.filter((path) => path !== config),
    ...test.exceptions,
    ...test.paramResources,
  ];
  const standIns = standInsFor(source, test.globalContextEntries, objectsIn);
  test.apiCallResponses.push(...standIns.map(({ answer }) => answer));
  const manifests = [
    ...policyFiles.flatMap((path) => readPolicyFiles(near(path)).manifests),
    ...standIns.map(({ manifest }) => manifest),
  ];
  const resources = test.resources.flatMap(objectsIn);
  const values = test.values ?? read(valuesSchema, test.variables);
  const user = read(userSchema, test.userinfo);
  // A suite's objects describe their kinds, as the config would.
  const known = new Kinds([...manifests.map(({ value }) => value), ...resources]);
  const kinds = [
    ...resources.map((resource) => known.ofObject(resource)),
    ...values.subresources.map(({ parentResource: parent }) =>
      known.byKind(apiVersionOf(parent), parent.kind),
    ),
  ];
  const context = read(contextSchema, test.context).spec;
  const images = [...test.images, ...context.images];
  const { policies, diagnostics } = readTested(manifests, () => ({ kinds }));
  for (const policy of policies) {
    // They describe the registries too.
    if (images.length > 0)
      policy.policy.needs = joinNeeds(policy.policy.needs, { registries: registriesOf(images) });
    giveVariables(policy, values, {
      "request.roles": user.roles,
      "request.clusterRoles": user.clusterRoles,
      "@responses": test.apiCallResponses,
      "@anyUser": test.userinfo === undefined,
    });
  }
  // Kyverno's CLI takes a policy's edit, valid or not.
  const policyHandlers = handlersOfPolicies(policies).map((handler, index) => ({
    ...handler,
    origin: policies[index]?.origin,
    skipsEditChecks: true,
    ...(policies[index] &&
      isToldOtherwise(policies[index], values, test.userinfo !== undefined) && { screen: false }),
  }));
  const isOwn = usesProject || !isForKyverno(file, test.apiVersion);
  const exceptionNames = manifests
    .filter(({ value }) => value.kind === "PolicyException")
    .map((one) => `${one.placeOf().file} ${one.value.metadata.name ?? ""}`);
  // No result names an exception, so nothing else would report that it was left out.
  const faults = diagnostics.filter(
    ({ severity, place, policy }) =>
      (isOwn && severity === "invalid" && !test.results.some((one) => policyNameOf(one) === policy)) ||
      (severity !== "notice" && exceptionNames.includes(`${place.file} ${policy}`)),
  );
  failOn("the suite's policies and exceptions are not valid:", faults.map(formatDiagnostic));
  const clusterResources = test.clusterResources
    .flatMap((path) => manifestsOf(filesUnder(near(path)).flatMap(readDocuments)))
    .flatMap((one) =>
      one.value.apiVersion.startsWith("cli.kyverno.io/")
        ? parseSource(contextSchema, one).spec.resources
        : [one.value],
    );

  return {
    file,
    isOwn,
    test,
    handlers: [...handlersOf(project.config), ...policyHandlers],
    diagnostics,
    cluster: clusterOrFirst(project.config, undefined),
    exceptions: project.config.exceptions,
    resources,
    facts: [...context.resources, ...clusterResources] as UnknownObject[],
    images,
    values,
    user,
    unscored: new Set(
      manifests.flatMap(({ value: { metadata } }) =>
        metadata.annotations?.["policies.kyverno.io/scored"] === "false" ? (metadata.name ?? []) : [],
      ),
    ),
    objectsIn,
  };
}
