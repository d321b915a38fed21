import type {
  V1MutatingWebhookConfiguration,
  V1ValidatingWebhookConfiguration,
} from "@kubernetes/client-node";
import type { Labels } from "../kubernetes/objects.ts";
import { own } from "../values/json.ts";
import type { Exception } from "./exceptions.ts";
import type { Handler, Mode } from "./handler.ts";
import type { Needs } from "./lookups.ts";

/** One deployment of the function. */
export interface EndpointOptions {
  /** Where API servers reach it. */
  url: string;
  /** Where it runs: `workers`, `node` or `lambda`. It is `workers` unless given. */
  host?: string;
  /** A PEM file with the CA of its certificate. Leave it out for a public certificate. */
  caFile?: string;
  /** The shell command that publishes a build there, in place of the host's own way. */
  command?: string;
  /** On Lambda, the function's name or ARN. It is `postern-PROJECT-ENDPOINT` unless given. */
  function?: string;
}

export interface ClusterOptions {
  /** The endpoint that serves it. It is needed when the config has several. */
  endpoint?: string;
  /** A second endpoint, which is kept ready for `postern failover`. */
  standby?: string;
  /** The kubeconfig context that reaches the cluster: its own name, or the current context of `kubeconfig`, unless given. */
  context?: string;
  /** A kubeconfig file, relative to the config. */
  kubeconfig?: string;
  /** Where this cluster reaches the function, if not at its endpoint's `url`. */
  url?: string;
  /** A PEM file with the CA of the function's certificate. Leave it out for a public certificate. */
  caFile?: string;
  labels?: Labels;
  /** Namespaces that no webhook sees, besides kube-system and kube-node-lease. */
  exemptNamespaces?: readonly string[];
  /** Raise it by one to give this cluster new credentials. */
  keyEpoch?: number;
  /** `bearer` moves the credential from the URL to a header. It needs a flag on the API server. */
  auth?: "url" | "bearer";
  /** Addresses or CIDRs. Reviews from anywhere else are refused. */
  sourceAddresses?: readonly string[];
  /** Where `apply` and `status` try a dry-run ConfigMap to reach the function. kube-system unless given. */
  probeNamespace?: string;
  /** Accepts that whoever sees this cluster's URL can read what handlers look up out of their answers. */
  trustUrlToken?: boolean;
  /** Lets Secrets leave the cluster, for handlers that name that kind. */
  sendSecrets?: boolean;
  /** `false` sends this cluster's every matched request to the function, even one that is sure to comply. */
  screen?: boolean;
}

export interface Cluster extends ClusterOptions {
  name: string;
  endpoint: string;
  labels: Labels;
  standbyUrl?: string;
  /** Set on a cluster as it is when it calls its standby. `endpoint` and `standby` have then changed places. */
  isFailedOver?: boolean;
}

export type WebhookConfiguration = V1MutatingWebhookConfiguration | V1ValidatingWebhookConfiguration;

/** Policy files, with settings that their own format has no place for. */
export interface PolicySource {
  path: string;
  /**
   * In place of each validating policy's own, which a cluster can keep with `own`. `audit` holds for mutators
   * too, whose edits are then only logged.
   */
  mode?: Mode | Readonly<Record<string, Mode | "own">>;
  /** Cluster names, or `label=value`. */
  clusters?: readonly string[];
  /** Policies to leave out, by name, and rules, as `POLICY/RULE`. */
  exclude?: readonly string[];
  /** Lookups that the policies make but do not spell out. */
  needs?: Needs;
  /** With `false`, the function is called for every request that these policies match. */
  screen?: boolean;
}

export interface Config {
  /** Names this project's objects in a cluster, so that projects can share one. */
  name?: string;
  /** Where API servers reach the function, in a project that has one endpoint. */
  url?: string;
  /** Several deployments of the function, in the order in which `deploy` goes through them. */
  endpoints?: Readonly<Record<string, EndpointOptions>>;
  clusters: Readonly<Record<string, ClusterOptions>>;
  /** Mutators run in this order. Nested lists are flattened. */
  handlers?: readonly (Handler | readonly Handler[])[];
  /** Policy files and folders, relative to the config. Their mutators run after `handlers`. */
  policies?: readonly (string | PolicySource)[];
  exceptions?: readonly Exception[];
  /** The names of handlers that were removed on purpose. The function lets a webhook that still calls one go. */
  retired?: readonly string[];
  /** Edits a generated configuration in place, or returns another. */
  customize?(configuration: WebhookConfiguration, cluster: Cluster): WebhookConfiguration | void;
}

/**
 * The default export of `postern.config.ts`. It is checked when the project is built, so that a new
 * isolate spends no time on it.
 *
 * @example
 * export default defineConfig({
 *   url: "https://admission.example.com",
 *   clusters: { prod: { context: "prod" } },
 *   handlers: [noMutableTags()],
 * });
 */
export function defineConfig(config: Config): Config {
  return config;
}

export function handlersOf(config: Config): Handler[] {
  return config.handlers?.flat() ?? [];
}

/** The name of the one endpoint of a config that lists none. */
export const DEFAULT_ENDPOINT = "default";

export function findCluster(config: Config, name: string): Cluster | undefined {
  const options = own(config.clusters, name);
  if (!options) return undefined;
  const endpoint = options.endpoint ?? Object.keys(config.endpoints ?? {})[0] ?? DEFAULT_ENDPOINT;
  // A cluster with an address of its own may meet another certificate there.
  const { url = config.url, caFile } =
    options.url === undefined ? (own(config.endpoints, endpoint) ?? {}) : options;
  const standbyUrl = options.standby === undefined ? undefined : own(config.endpoints, options.standby)?.url;
  const { labels = {} } = options;
  return { ...options, name, endpoint, url, standbyUrl, caFile: options.caFile ?? caFile, labels };
}

export function clustersOf(config: Config): Cluster[] {
  return Object.keys(config.clusters).map((name) => findCluster(config, name)!);
}

/** Any user can learn a cluster's URL, and read what is looked up out of the answers to forged reviews. */
export function allowsLookups({ url, standbyUrl, auth, sourceAddresses, trustUrlToken }: Cluster): boolean {
  const isLocal = [url, standbyUrl].every(
    (one) => one === undefined || /^(localhost|127(\.\d+){3}|\[::1\])$/.test(new URL(one).hostname),
  );
  return isLocal || auth === "bearer" || sourceAddresses !== undefined || trustUrlToken === true;
}

/** A handler as it runs in one cluster. */
export function handlerIn(handler: Handler, cluster: Cluster): Handler {
  const substitute = handler.type === "validator" ? handler.withoutLookups : undefined;
  return substitute && !allowsLookups(cluster) ? substitute : handler;
}

/** Whether a name or a `label=value` refers to the cluster. */
export function refersTo(reference: string, cluster: Pick<Cluster, "name" | "labels">): boolean {
  const equals = reference.indexOf("=");
  if (equals < 0) return reference === cluster.name;
  return own(cluster.labels, reference.slice(0, equals)) === reference.slice(equals + 1);
}
