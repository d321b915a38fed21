// Amazon ECR takes no lasting password, but gives one that lasts twelve hours for AWS credentials.

import { AwsV4Signer } from "aws4fetch";
import { valueAt } from "../../values/json.ts";
import type { Login } from "./docker-config.ts";
import { RegistryError } from "./errors.ts";
import { exchange, type Errand } from "./transport.ts";

const ECR = /^\d{12}\.dkr\.ecr\.([a-z0-9-]+)\.(amazonaws\.com(?:\.cn)?)$/;

/** Undefined for another registry, or if the handler has no AWS credentials. */
export async function loginToEcr(
  errand: Errand,
  secrets: ReadonlyMap<string, string>,
): Promise<Login | undefined> {
  const [, region, domain] = ECR.exec(errand.registry) ?? [];
  const accessKeyId = secrets.get("AWS_ACCESS_KEY_ID");
  const secretAccessKey = secrets.get("AWS_SECRET_ACCESS_KEY");
  if (!region || !accessKeyId || !secretAccessKey) return undefined;

  const request = { method: "POST", body: "{}" } as const;
  const { url, headers } = await new AwsV4Signer({
    ...request,
    url: `https://api.ecr.${region}.${domain}/`,
    headers: {
      "content-type": "application/x-amz-json-1.1",
      "x-amz-target": "AmazonEC2ContainerRegistry_V20150921.GetAuthorizationToken",
    },
    service: "ecr",
    region,
    accessKeyId,
    secretAccessKey,
    sessionToken: secrets.get("AWS_SESSION_TOKEN"),
  }).sign();
  const answer = await exchange(errand, {
    ...request,
    url,
    headers: Object.fromEntries(headers),
    maxBytes: 65_536,
  });
  const granted: unknown = await new Response(answer.body).json().catch(() => undefined);
  const basic = valueAt(granted, ["authorizationData", 0, "authorizationToken"]);
  if (typeof basic === "string") return { basic };
  throw new RegistryError(
    "denied",
    `AWS gave no password for the registry ${errand.registry} (HTTP ${answer.status}); the credentials need ecr:GetAuthorizationToken`,
  );
}
