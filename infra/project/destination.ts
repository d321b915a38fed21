import { X509Certificate } from "node:crypto";
import { resolve } from "node:path";
import type { Cluster } from "../../shared/admission/config.ts";
import { deriveToken } from "../../shared/http/credentials.ts";
import { describeError } from "../../shared/values/errors.ts";
import { Failure } from "../base/failure.ts";
import { readText } from "../base/text.ts";
import { NO_TOKENS } from "../manifests/addresses.ts";
import type { Destination } from "../manifests/webhooks.ts";
import type { Project } from "./project.ts";

export interface FunctionAddress {
  url: string;
  /** PEM, when the function's certificate is not public. */
  ca?: string;
}

export function functionAddressOf(project: Project, cluster: Cluster): FunctionAddress {
  const url = (cluster.url ?? "").replace(/\/+$/, "");
  return { url, ca: certificatesOf(project, cluster) };
}

export async function destinationOf(
  project: Project,
  cluster: Cluster,
  secret: string,
): Promise<Destination> {
  const { url, ca } = functionAddressOf(project, cluster);
  return { url, caBundle: ca && btoa(ca), ...(await urlTokensOf(cluster, secret)) };
}

export async function urlTokensOf(
  cluster: Cluster,
  secret: string,
): Promise<Pick<Destination, "token" | "closedTokens">> {
  if (cluster.auth === "bearer") return NO_TOKENS;
  return {
    token: await deriveToken(secret, "review", cluster),
    closedTokens: {
      mutate: await deriveToken(secret, "closed-mutate", cluster),
      validate: await deriveToken(secret, "closed-validate", cluster),
    },
  };
}

/** Only the certificates in `caFile`: a private key beside them must not reach a cluster. */
function certificatesOf({ root, config }: Project, cluster: Cluster): string | undefined {
  const { name, endpoint, caFile, isFailedOver } = cluster;
  if (caFile === undefined) return undefined;
  try {
    const blocks = readText(resolve(root, caFile)).match(
      /-----BEGIN CERTIFICATE-----[^-]+-----END CERTIFICATE-----/g,
    );
    if (!blocks) throw new Error(`${caFile} holds no PEM certificate`);
    return blocks.map((block) => new X509Certificate(block).toString()).join("");
  } catch (error) {
    const owner =
      isFailedOver || config.clusters[name]?.caFile === undefined
        ? `endpoints.${endpoint}`
        : `clusters.${name}`;
    throw new Failure(`${owner}.caFile: ${describeError(error)}`);
  }
}
