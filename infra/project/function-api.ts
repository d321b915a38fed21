import { Agent } from "node:https";
import { HttpsProxyAgent } from "hpagent";
import type { Cluster } from "../../shared/admission/config.ts";
import { URL_FORMAT } from "../../shared/http/addresses.ts";
import { deriveToken, type Purpose } from "../../shared/http/credentials.ts";
import { Failure } from "../base/failure.ts";
import { createApi, type Api } from "../kube/api.ts";
import { proxyFor } from "../kube/proxy.ts";
import type { FunctionAddress } from "./destination.ts";

/** The routes that the function keeps for one cluster, under one of that cluster's credentials. */
export function functionApi({ url, ca }: FunctionAddress, cluster: string, token: string): Api {
  let agent: Agent | undefined;
  return createApi(`${url}/${URL_FORMAT}/${cluster}`, () => ({
    agent: url.startsWith("https:") ? (agent ??= agentFor(url, ca)) : undefined,
    headers: { authorization: `Bearer ${token}` },
  }));
}

function agentFor(url: string, ca: string | undefined): Agent {
  const proxy = proxyFor(url, process.env);
  if (proxy === undefined) return new Agent({ ca });
  if (!/^https?:/i.test(proxy))
    throw new Failure(
      "the function is reached only through an HTTP or HTTPS proxy; change HTTPS_PROXY, or list the function in NO_PROXY",
    );
  return new HttpsProxyAgent({ ca, proxy });
}

export async function authorizedApi(
  address: FunctionAddress,
  cluster: Cluster,
  secret: string,
  purpose: Purpose,
): Promise<Api> {
  return functionApi(address, cluster.name, await deriveToken(secret, purpose, cluster));
}
