import { existsSync } from "node:fs";
import type { RequestOptions } from "node:https";
import { isIPv6 } from "node:net";
import type { JsonRecord } from "../../shared/values/json.ts";
import { Failure } from "../base/failure.ts";
import { requireCurrentNode } from "../base/node-version.ts";
import { readText } from "../base/text.ts";
import { CONNECT_TIMEOUT_MS, createApi, type Api } from "./api.ts";
import { defaultKubeconfigs, selectContext, type Selection } from "./kubeconfig.ts";
import { proxyFor } from "./proxy.ts";

export interface Access {
  /** A kubeconfig file. Without one: KUBECONFIG, then ~/.kube/config, then the pod's service account. */
  kubeconfig?: string;
  /** The kubeconfig's current context unless given. */
  context?: string;
}

/** The name of the context that stands for the pod's service account. */
const IN_CLUSTER = "inClusterContext";
const SERVICE_ACCOUNT = "/var/run/secrets/kubernetes.io/serviceaccount";

type Credentials = () => Promise<RequestOptions>;

/** `serviceAccount` is the folder in which a pod is given its token and the cluster's CA. */
export async function connect(
  access: Access,
  serviceAccount = SERVICE_ACCOUNT,
): Promise<Api & { context: string }> {
  requireCurrentNode("talking to a cluster");
  const selection = select(access, serviceAccount);
  const { context, cluster } = selection;
  const server = String(cluster.server);
  let credentials: Credentials | undefined = await credentialsOf(selection);

  // The client library keeps whatever a plugin last printed, even if that was revoked or made no sense.
  function forget(): void {
    credentials = undefined;
  }

  function reload(): Promise<Credentials> {
    const current = select({ ...access, context }, serviceAccount);
    if (current.cluster.server !== server) throw new Failure(`context "${context}" now names another server`);
    return credentialsOf(current);
  }

  async function authorize(): Promise<RequestOptions> {
    try {
      credentials ??= await reload();
      return await credentials();
    } catch (error) {
      forget();
      // A plugin's error is whatever it wrote to standard error.
      throw new Failure(`no credentials: ${(error as Error).message.trim() || "the plugin failed"}`);
    }
  }

  return { ...createApi(server, authorize, forget), context };
}

async function credentialsOf({ context, cluster, user }: Selection): Promise<Credentials> {
  const proxy = cluster["proxy-url"] || proxyFor(String(cluster.server), process.env);

  // The package's index loads every generated API class, which takes several times as long.
  const client = await import("@kubernetes/client-node/dist/config.js");
  const kubeConfig = new client.KubeConfig();
  kubeConfig.loadFromString(
    JSON.stringify({
      clusters: [{ name: context, cluster: { ...cluster, "proxy-url": proxy } }],
      users: [{ name: context, user }],
      contexts: [{ name: context, context: { cluster: context, user: context } }],
      "current-context": context,
    }),
  );

  return async () => {
    // A proxy's agent takes its time limit from here.
    const options: RequestOptions = { timeout: CONNECT_TIMEOUT_MS };
    await kubeConfig.applyToHTTPSOptions(options);
    return { ...options, headers: Object.assign({}, options.headers, tokenFileHeader(user)) };
  };
}

function select({ kubeconfig, context }: Access, serviceAccount: string): Selection {
  if (kubeconfig !== undefined) return selectContext([kubeconfig], context, kubeconfig);
  const files = defaultKubeconfigs();
  const { KUBERNETES_SERVICE_HOST: host, KUBERNETES_SERVICE_PORT: port } = process.env;
  const tokenFile = `${serviceAccount}/token`;
  if (files.length > 0 || !host || !existsSync(tokenFile) || (context ?? IN_CLUSTER) !== IN_CLUSTER)
    return selectContext(files, context, "your kubeconfig");
  return {
    context: IN_CLUSTER,
    cluster: {
      server: `https://${isIPv6(host) ? `[${host}]` : host}:${port}`,
      "certificate-authority": `${serviceAccount}/ca.crt`,
    },
    user: { tokenFile },
  };
}

/** The file is read for each request, because its token is rotated. As in kubectl, it wins over `token`. */
function tokenFileHeader({ tokenFile, token }: JsonRecord): Record<string, string> {
  if (typeof tokenFile !== "string" || tokenFile === "" || (token && !existsSync(tokenFile))) return {};
  return { Authorization: `Bearer ${readText(tokenFile).trim()}` };
}
