import type { Call } from "../../../shared/admission/context.ts";
import { resolveKind, type ResourceKind } from "../../../shared/kubernetes/kinds.ts";
import type { Labels, UnknownObject } from "../../../shared/kubernetes/objects.ts";
import { Collection } from "../../../shared/lookups/collection.ts";
import type { FactSource } from "../../../shared/lookups/facts.ts";
import { belongsIn, project, type Feed } from "../../../shared/lookups/feeds.ts";
import { getOrInsert } from "../../../shared/values/collections.ts";
import { describeError, HandlerError } from "../../../shared/values/errors.ts";
import type { Api } from "../../kube/api.ts";
import { listPages, type Page } from "../../kube/lists.ts";

/** Lists within each namespace when some are named, so that a Role is permission enough. */
export async function* pagesIn(
  api: Api,
  kind: ResourceKind,
  namespaces?: readonly string[],
): AsyncIterable<Page> {
  const prefixes = namespaces?.map((name) => `namespaces/${encodeURIComponent(name)}/`) ?? [""];
  for (const prefix of prefixes)
    yield* listPages(api, { ...kind, resource: prefix + kind.resource }, { consistent: false });
}

function findNamespace(api: Api, name: string): Promise<UnknownObject | undefined> {
  return api.find(`/api/v1/namespaces/${encodeURIComponent(name)}`);
}

/** The labels of every namespace, or of those of the named ones that exist. */
export async function readNamespaces(api: Api, names?: readonly string[]): Promise<Map<string, Labels>> {
  const labels = new Map<string, Labels>();
  if (names === undefined) {
    for await (const { items } of pagesIn(api, resolveKind("Namespace")))
      for (const { metadata } of items) labels.set(metadata.name ?? "", metadata.labels ?? {});
  }
  for (const name of names ?? []) {
    const found = await findNamespace(api, name);
    if (found) labels.set(name, found.metadata.labels ?? {});
  }
  return labels;
}

/** The uid of a request whose object is left out of the facts, as it would be if it were really new. */
export const AS_IF_NEW = "as-if-new";

interface ListedFacts {
  source: FactSource;
  secretFacts: UnknownObject[];
  /** Adds a Namespace that is newer than the list of them, so that no object's own looks absent. */
  includeNamespace: (name: string) => Promise<void>;
}

/** Reads the facts before any handler runs, because a long list would outlast a handler's deadline. */
export async function readFacts(
  api: Api,
  feeds: readonly Feed[],
  onFailure: (feed: Feed, error: unknown) => void,
): Promise<ListedFacts> {
  let secretFacts: UnknownObject[] = [];
  const collections = new Map<string, Collection | HandlerError>();
  for (const feed of feeds) {
    try {
      const objects: UnknownObject[] = [];
      for await (const { items } of pagesIn(api, feed.kind))
        objects.push(...items.filter((one) => belongsIn(feed, one)).map((one) => project(one, feed)));
      collections.set(feed.id, new Collection(objects));
      if (feed.kind.kind === "Secret") secretFacts = objects.map((one) => ({ ...one, kind: "Secret" }));
    } catch (error) {
      collections.set(
        feed.id,
        new HandlerError(`there are no ${feed.kind.kind} facts`, describeError(error)),
      );
      onFailure(feed, error);
    }
  }
  const source: FactSource = {
    read({ feed, caller }) {
      const collection = collections.get(feed.id)!;
      if (collection instanceof HandlerError) throw collection;
      const { uid, resource, name, namespace = "" } = (caller as Call).request;
      if (uid !== AS_IF_NEW || resource.resource !== feed.kind.resource || resource.group !== feed.kind.group)
        return collection;
      const itself = collection.get(namespace, name ?? "");
      return new Collection(collection.all.filter((one) => one !== itself));
    },
  };

  async function addNamespace(feed: Feed, name: string): Promise<void> {
    const listed = collections.get(feed.id);
    if (!(listed instanceof Collection) || listed.get("", name) || feed.names?.includes(name) === false)
      return;
    const found = await findNamespace(api, name);
    // Another may have been added meanwhile.
    const { all } = collections.get(feed.id) as Collection;
    if (found) collections.set(feed.id, new Collection([...all, project(found, feed)]));
  }
  const namespaces = feeds.find(({ kind }) => kind.group === "" && kind.resource === "namespaces");
  const included = new Map<string, Promise<void>>();
  return {
    source,
    secretFacts,
    includeNamespace: async (name) =>
      namespaces && getOrInsert(included, name, () => addNamespace(namespaces, name)),
  };
}
