import type { Kind, ObjectOf } from "../kubernetes/kinds.ts";
import type { LabelSelector } from "../kubernetes/objects.ts";
import type { Path } from "../values/json.ts";
import type { Cluster } from "./config.ts";
import type { ImageSource } from "./images.ts";

export type FactKind = Exclude<Kind, "*">;

export interface FactNeed {
  kind: FactKind;
  /**
   * The fields to sync besides the object's identity, such as `spec.rules.host`. A path passes through
   * lists. The whole object unless given.
   */
  fields?: readonly (string | Path)[];
  /** Syncs only the objects with these names, in any namespace. Any other looks absent. */
  names?: readonly string[];
  /** Older facts are a lookup error. 300 unless given. */
  maxAgeSeconds?: number;
}

export type FactNeeds = readonly (FactKind | FactNeed)[];

/** The kinds that a list of needs declares. */
export type DeclaredIn<List extends FactNeeds> = KindOf<List[number]>;
type KindOf<Need> = Need extends FactKind ? Need : Need extends FactNeed ? Need["kind"] : never;

/** What a handler looks up. Nothing else is open to it. */
export interface Needs<Kinds extends FactNeeds = FactNeeds> {
  /** `host` or `host:port` for HTTPS, or `http://host:port`. */
  hosts?: readonly string[];
  kinds?: Kinds;
  /** Image registries, as `host`, `host:port` or `*.domain`. */
  registries?: readonly string[];
  /** Names of Worker secrets, or of environment variables on Node. */
  secrets?: readonly string[];
}

export interface FetchOptions {
  /** Fills each `{name}` in the URL. A value stays one path segment or query value, whatever it holds. */
  params?: Readonly<Record<string, string | number>>;
  query?: Readonly<Record<string, string | number>>;
  headers?: Readonly<Record<string, string>>;
  /** Sent as JSON, with POST. */
  body?: unknown;
  /** Reuses an answer for this long, and merges calls that overlap. Failures are not kept. */
  cacheSeconds?: number;
  /** 1 MiB unless given. */
  maxBytes?: number;
}

/**
 * Rejects on anything but a 2xx answer in JSON. A `FetchError` has the `status` of any other answer.
 *
 * @example
 * const team = await fetchJson<Team>("https://teams.example.com/v1/{name}", { params: { name: namespace } });
 */
export type FetchJson = <T = unknown>(url: string, options?: FetchOptions) => Promise<T>;

/**
 * Cluster objects as `postern sync` last pushed them. They are frozen. A kind that was never synced, or
 * not lately, rejects; it never looks empty. Nor does the request's own Namespace look absent: a lookup
 * waits for it, and rejects if it is not synced in time.
 */
export interface Facts<N extends FactKind = FactKind> {
  /** Undefined when there is no such object. A namespaced kind is looked for in the request's namespace unless told. */
  get<const K extends N>(kind: K, name: string, namespace?: string): Promise<ObjectOf<K> | undefined>;
  /** Every namespace unless told. */
  list<const K extends N>(
    kind: K,
    filter?: { namespace?: string; selector?: LabelSelector },
  ): Promise<readonly ObjectOf<K>[]>;
  /**
   * The objects that `keysOf` files under `key`. The index is built once for each function, so define
   * that function outside the handler.
   */
  where<const K extends N>(
    kind: K,
    keysOf: (object: ObjectOf<K>) => Iterable<string>,
    key: string,
  ): Promise<readonly ObjectOf<K>[]>;
}

/** One call of a handler, as its lookups see it. */
export interface Caller {
  readonly needs: Needs | undefined;
  readonly cluster: Cluster;
  readonly namespace: string;
  /** The same, if the request proves that it exists. */
  readonly existingNamespace: string | undefined;
  readonly signal: AbortSignal;
  /** When the handler's time is up, on the clock of `performance.now()`. */
  readonly deadline: number;
  /** Lets work that other requests may wait for go on after this one has ended. It must not reject. */
  keepAlive(work: Promise<unknown>): void;
}

/** The outside world, as the function or an offline command provides it. */
export interface Lookups {
  fetchJson(caller: Caller): FetchJson;
  facts(caller: Caller): Facts;
  secret(caller: Caller, name: string): string;
  /** Takes the place of the registries, in a test. */
  images?: ImageSource;
}
