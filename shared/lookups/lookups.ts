import type { Cluster } from "../admission/config.ts";
import type { Handler } from "../admission/handler.ts";
import type { FetchJson, Lookups } from "../admission/lookups.ts";
import { getOrInsert } from "../values/collections.ts";
import { HandlerError } from "../values/errors.ts";
import { factsFor, type FactSource } from "./facts.ts";
import { feedsOf, type Feed } from "./feeds.ts";
import { Fetcher, type Transport } from "./fetch.ts";

export interface LookupOptions {
  handlers: readonly Handler[];
  source: FactSource;
  bindings: Readonly<Record<string, unknown>>;
  /** These take the place of the network, in a test. */
  transport?: Transport;
  images?: Lookups["images"];
}

export interface ProjectLookups extends Lookups {
  feedsOf(cluster: Cluster): ReadonlyMap<string, Feed>;
}

export function createLookups({
  handlers,
  source,
  bindings,
  transport,
  images,
}: LookupOptions): ProjectLookups {
  const fetcher = new Fetcher(transport);
  const feeds = new Map<string, ReadonlyMap<string, Feed>>();
  const lookups: ProjectLookups = {
    images,
    feedsOf: (cluster) => getOrInsert(feeds, cluster.name, () => feedsOf(handlers, cluster)),
    fetchJson: (caller) => ((url, options) => fetcher.fetchJson(caller, url, options)) as FetchJson,
    facts: (caller) => factsFor(caller, lookups.feedsOf(caller.cluster), source),
    secret({ needs }, name) {
      if (!needs?.secrets?.includes(name))
        throw new HandlerError("a secret that is not in needs.secrets was asked for", name);
      const value = bindings[name];
      if (typeof value !== "string" || value === "") throw new HandlerError(`the secret ${name} is not set`);
      return value;
    },
  };
  return lookups;
}
