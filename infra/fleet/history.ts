// An endpoint's last few builds, kept in ConfigMaps in its clusters so that any checkout can roll back.

import { randomBytes } from "node:crypto";
import type { Cluster } from "../../shared/admission/config.ts";
import { describeError } from "../../shared/values/errors.ts";
import { Failure } from "../base/failure.ts";
import type { Api } from "../kube/api.ts";
import { configurationName, MANAGED_BY_LABEL, PROJECT_LABEL } from "../manifests/webhooks.ts";
import { usableSecrets, type Secrets } from "../project/secrets.ts";
import { homeOf } from "../project/sides.ts";
import type { Release } from "./release.ts";
import { seal, unseal } from "./sealing.ts";
import { acrossClusters } from "./targets.ts";

/** A cluster that keeps a copy. */
export interface Keeper {
  name: string;
  api: Api;
  project: string;
  cluster: Cluster;
}

export interface RecordedBuild {
  version: string;
  /** By their names in the output folder, a character for each byte. */
  files: Record<string, string>;
  /** By cluster. */
  releases: Record<string, Release>;
}

export interface Entry {
  version: string;
  /** Its deploy went through to the end. Only the newest entry can lack this. */
  isProven: boolean;
  /** The build is sealed with this, so that rotating the project's secret rewrites only the history. */
  key: string;
  /** The names of the ConfigMaps that hold the build. */
  parts: string[];
}

/** What one cluster stores. */
interface Index {
  endpoint: string;
  /** The greatest is the current copy. */
  revision: number;
  entries: Entry[];
}

/** A cluster's copy of the history. With none of the optional fields, it has no copy. */
interface Copy {
  name: string;
  keeper: Keeper;
  index?: Index;
  /** The one that opened it. */
  secret?: string;
  /** It is there, and no secret opens it. */
  isLocked?: boolean;
  /** Why the API server did not give it. */
  error?: string;
}

export interface History {
  /** Newest first. */
  entries: Entry[];
  /** Why some of the clusters' copies could not be read. */
  problems: string[];
}

/** A build that is ready to be stored. */
export interface Parcel {
  entry: Entry;
  /** By the names in `entry.parts`. */
  contents: Map<string, Buffer>;
}

const RELEASE_LABEL = "postern.dev/release";
const MAX_ENTRIES = 4;
/** A ConfigMap holds 1 MiB. */
const PART_BYTES = 900_000;
const LOCKED = "its record has been altered, or was sealed with another POSTERN_SECRET";

interface ConfigMap {
  metadata: { name: string; namespace: string };
  binaryData?: { sealed?: string };
}

function collectionOf({ cluster }: Keeper): string {
  return `/api/v1/namespaces/${cluster.probeNamespace ?? "kube-system"}/configmaps`;
}

function indexName(project: string): string {
  return `${configurationName(project)}.releases`;
}

async function read(keeper: Keeper, name: string): Promise<Buffer | undefined> {
  const sealed = (await keeper.api.find<ConfigMap>(`${collectionOf(keeper)}/${name}`))?.binaryData?.sealed;
  return sealed === undefined ? undefined : Buffer.from(sealed, "base64");
}

async function write(keeper: Keeper, name: string, sealed: Buffer): Promise<void> {
  const labels = { [MANAGED_BY_LABEL]: "postern", [PROJECT_LABEL]: keeper.project, [RELEASE_LABEL]: "v1" };
  await keeper.api.call({
    method: "PATCH",
    path: `${collectionOf(keeper)}/${name}?fieldManager=postern&force=true`,
    headers: { "content-type": "application/apply-patch+yaml" },
    body: {
      apiVersion: "v1",
      kind: "ConfigMap",
      metadata: { name, labels },
      binaryData: { sealed: sealed.toString("base64") },
    },
  });
}

async function readCopy(keeper: Keeper, secrets: Secrets): Promise<Copy> {
  const copy = { name: keeper.name, keeper };
  try {
    const sealed = await read(keeper, indexName(keeper.project));
    if (!sealed) return copy;
    for (const secret of usableSecrets(secrets)) {
      const index = unseal(sealed, secret) as Index | undefined;
      if (index) return { ...copy, index, secret };
    }
    return { ...copy, isLocked: true };
  } catch (error) {
    return { ...copy, error: describeError(error) };
  }
}

/** A cluster that has moved still has its old endpoint's history, which does not count. A failover is no move. */
function newestOf(copies: readonly Copy[]): Index | undefined {
  return copies
    .flatMap(({ keeper, index }) => (index?.endpoint === homeOf(keeper.cluster) ? index : []))
    .sort((left, right) => right.revision - left.revision)[0];
}

/** The newest copy that these clusters of one endpoint have. */
export async function readHistory(keepers: readonly Keeper[], secrets: Secrets): Promise<History> {
  const copies = await Promise.all(keepers.map((keeper) => readCopy(keeper, secrets)));
  return {
    entries: newestOf(copies)?.entries ?? [],
    problems: copies.flatMap(({ name, isLocked, error }) =>
      isLocked || error ? `${name}: ${error ?? LOCKED}` : [],
    ),
  };
}

export async function loadBuild(
  keepers: readonly Keeper[],
  { version, key, parts }: Entry,
): Promise<RecordedBuild> {
  for (const keeper of keepers) {
    const found = await Promise.all(parts.map((name) => read(keeper, name).catch(() => undefined)));
    const build = unseal(Buffer.concat(found.filter((part) => part !== undefined)), key);
    if (build) return build as RecordedBuild;
  }
  throw new Failure(
    `the record of ${version} is missing or has been altered in every cluster that can be read. Check out the commit to return to, and deploy it`,
  );
}

export function parcelOf(project: string, build: RecordedBuild): Parcel {
  const key = randomBytes(32).toString("hex");
  const sealed = seal(build, key);
  const stem = `${configurationName(project)}.release-${randomBytes(6).toString("hex")}`;
  const contents = new Map<string, Buffer>();
  for (let at = 0; at < sealed.length; at += PART_BYTES)
    contents.set(`${stem}-${contents.size}`, sealed.subarray(at, at + PART_BYTES));
  return { entry: { version: build.version, isProven: false, key, parts: [...contents.keys()] }, contents };
}

/** A deploy that never went through is nothing to return to, so the next one takes its place. */
export function withEntry(entries: readonly Entry[], entry: Entry): Entry[] {
  const isKept = ({ version, isProven }: Entry, index: number): boolean =>
    // A return to an older build may halt too, and then that build's entry is still needed.
    isProven && (version !== entry.version || (index > 0 && !entry.isProven));
  return [entry, ...entries.filter(isKept)].slice(0, MAX_ENTRIES);
}

export interface HistoryUpdate {
  change(entries: readonly Entry[]): Entry[];
  /** The clusters that may be written to. */
  targets: readonly { name: string }[];
  /** A new build that the entries name. */
  parcel?: Parcel;
  /** Whether the function has taken these secrets. Until then they may be the wrong ones, and lock nobody out. */
  isPublished: boolean;
}

/** Changes the newest history, and stores it in each target. Returns why some could not take it. */
export async function updateHistory(
  keepers: readonly Keeper[],
  secrets: Secrets,
  update: HistoryUpdate,
): Promise<string[]> {
  const { targets, parcel, isPublished } = update;
  const copies = await Promise.all(keepers.map((keeper) => readCopy(keeper, secrets)));
  const revision = Math.max(Date.now(), (newestOf(copies)?.revision ?? 0) + 1);

  const writable = copies.filter(({ name }) => targets.some((target) => target.name === name));
  const { failures } = await acrossClusters("recording", writable, async ({ keeper, ...copy }) => {
    if (copy.error) throw new Failure(copy.error);
    if (copy.isLocked && !isPublished) throw new Failure(`${LOCKED}. It is replaced if this goes through`);
    // Clusters that have failed over to one standby each keep the history of their own endpoint.
    const endpoint = homeOf(keeper.cluster);
    const entries = update.change(
      newestOf(copies.filter((one) => homeOf(one.keeper.cluster) === endpoint))?.entries ?? [],
    );
    const needed = entries.flatMap(({ parts }) => parts);
    const stored = await listRecords(keeper.api, keeper.project, collectionOf(keeper));
    for (const [name, content] of parcel?.contents ?? []) {
      if (!stored.some(({ metadata }) => metadata.name === name)) await write(keeper, name, content);
    }
    const index: Index = { endpoint, revision, entries };
    const secret = (isPublished ? undefined : copy.secret) ?? secrets.POSTERN_SECRET;
    await write(keeper, indexName(keeper.project), seal(index, secret));
    for (const record of stored) {
      const { name } = record.metadata;
      if (name !== indexName(keeper.project) && !needed.includes(name))
        await deleteRecord(keeper.api, record);
    }
  });
  return failures.map(({ cluster, error }) => `${cluster} has no record of this for rollback: ${error}`);
}

async function listRecords(api: Api, project: string, collection: string): Promise<ConfigMap[]> {
  const { items } = await api.call<{ items: ConfigMap[] | null }>({
    path: `${collection}?labelSelector=${encodeURIComponent(`${RELEASE_LABEL},${PROJECT_LABEL}=${project}`)}`,
    headers: { accept: "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1" },
  });
  return items ?? [];
}

async function deleteRecord(api: Api, { metadata: { namespace, name } }: ConfigMap): Promise<void> {
  await api.send({ method: "DELETE", path: `/api/v1/namespaces/${namespace}/configmaps/${name}` });
}

/** In whichever namespace they are. */
export async function deleteRecords(api: Api, project: string): Promise<void> {
  for (const record of await listRecords(api, project, "/api/v1/configmaps")) await deleteRecord(api, record);
}
