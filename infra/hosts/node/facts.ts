import type { FactStore } from "../../../shared/lookups/store.ts";
import { Failure } from "../../base/failure.ts";
import type { Environment } from "../../project/secrets.ts";
import { keysIn, type Credentials } from "../aws/client.ts";
import { BUCKET_VARIABLE, s3Store } from "../aws/s3-store.ts";
import { directoryStore } from "./directory-store.ts";

/** The bucket that the environment names, or else the folder. */
export async function openStore(environment: Environment, folder: string): Promise<FactStore> {
  const store = environment[BUCKET_VARIABLE] && s3Store(environment, await credentialsIn(environment));
  return store || directoryStore(folder);
}

async function credentialsIn(environment: Environment): Promise<() => Promise<Credentials>> {
  const keys = keysIn(environment);
  if (keys) return async () => keys;
  if (!process.env.AWS_CONTAINER_CREDENTIALS_RELATIVE_URI && !process.env.AWS_CONTAINER_CREDENTIALS_FULL_URI)
    throw new Failure(
      `${BUCKET_VARIABLE} needs AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, an ECS task role or an EKS pod identity`,
    );
  const { fromHttp } = await import("@aws-sdk/credential-provider-http");
  return fromHttp();
}
