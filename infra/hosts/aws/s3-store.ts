import type { FactStore } from "../../../shared/lookups/store.ts";
import { Failure } from "../../base/failure.ts";
import type { Environment } from "../../project/secrets.ts";
import { AwsError, callAws, domainOf, endpointIn, type Service } from "./client.ts";

export const BUCKET_VARIABLE = "POSTERN_FACTS_BUCKET";

const LOCATION = /^(?:s3:\/\/)?([a-z0-9][a-z0-9.-]{1,61}[a-z0-9])((?:\/[\w-][\w.-]*)*)\/?$/;

/**
 * Facts in the bucket that the environment names, of S3 or of a store that speaks its protocol. Undefined if it
 * names none. What `sync` does not delete is left to the bucket's lifecycle rule.
 */
export function s3Store(
  environment: Environment,
  credentials: Service["credentials"],
): FactStore | undefined {
  const location = environment[BUCKET_VARIABLE];
  if (!location) return undefined;
  const [, bucket, prefix] = LOCATION.exec(location) ?? [];
  if (bucket === undefined)
    throw new Failure(`${BUCKET_VARIABLE} must be BUCKET or BUCKET/PREFIX, not "${location}"`);
  const region = environment.AWS_REGION || environment.AWS_DEFAULT_REGION || "us-east-1";
  const base = `${urlOf(bucket, region, endpointIn(environment, "S3"))}${prefix}`;
  const service = { name: "s3", region, credentials };

  return {
    get: (key) =>
      callAws(service, { method: "GET", url: `${base}/${key}` }).catch((error: unknown) =>
        // A missing bucket is a 404 too.
        error instanceof AwsError && error.code === "NoSuchKey" ? undefined : Promise.reject(error),
      ),
    async put(key, body) {
      await callAws(service, { method: "PUT", url: `${base}/${key}`, body });
    },
    async delete(key) {
      await callAws(service, { method: "DELETE", url: `${base}/${key}` });
    },
  };
}

function urlOf(bucket: string, region: string, endpoint: string | undefined): string {
  if (endpoint !== undefined) {
    if (/^https?:\/\/./.test(endpoint) && URL.canParse(endpoint)) return `${endpoint}/${bucket}`;
    throw new Failure(`AWS_ENDPOINT_URL_S3 must be an http or https URL, not "${endpoint}"`);
  }
  // AWS's certificate does not cover a host name with more dots.
  const host = `s3.${domainOf(region)}`;
  return bucket.includes(".") ? `https://${host}/${bucket}` : `https://${bucket}.${host}`;
}
