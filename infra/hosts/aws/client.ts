// Signed calls to AWS from inside the function, where the SDK's clients would double a cold start.

import { AwsV4Signer } from "aws4fetch";
import type { Environment } from "../../project/secrets.ts";

export interface Credentials {
  accessKeyId: string;
  secretAccessKey: string;
  sessionToken?: string;
}

export interface Service {
  /** As in a signature, such as `s3`. */
  name: string;
  region: string;
  credentials: () => Promise<Credentials>;
}

interface Call {
  method: "GET" | "PUT" | "POST" | "DELETE";
  url: string;
  headers?: Record<string, string>;
  body?: string;
}

/** `code` is AWS's name for the error. It is all that a review's answer may quote. */
export class AwsError extends Error {
  readonly code: string;

  constructor(code: string, service: string) {
    super(`${service} answered ${code}`);
    this.code = code;
  }
}

const ATTEMPTS = 3;
const TIMEOUT_MS = 10_000;
/** S3 names an error in XML, and other services in JSON. */
const ERROR_CODE = /(?<=<Code>|"__type": ?")\w+/;

const signingKeys = new Map<string, ArrayBuffer>();

/** Lambda gives its role's keys this way too. */
export function keysIn(environment: Environment): Credentials | undefined {
  const { AWS_ACCESS_KEY_ID: accessKeyId, AWS_SECRET_ACCESS_KEY: secretAccessKey } = environment;
  if (!accessKeyId || !secretAccessKey) return undefined;
  return { accessKeyId, secretAccessKey, sessionToken: environment.AWS_SESSION_TOKEN || undefined };
}

/** Another address for a service, under the names that AWS's own tools read. */
export function endpointIn(environment: Environment, service: "S3" | "SECRETS_MANAGER"): string | undefined {
  const url = environment[`AWS_ENDPOINT_URL_${service}`] || environment.AWS_ENDPOINT_URL;
  return url ? url.replace(/\/+$/, "") : undefined;
}

export function domainOf(region: string): string {
  return `${region}.amazonaws.com${region.startsWith("cn-") ? ".cn" : ""}`;
}

/**
 * The body of a success. A call that breaks off is made again, so it must be one that can be repeated:
 * a connection that was idle while Lambda had the process frozen is often dead.
 */
export async function callAws(service: Service, call: Call): Promise<string> {
  const signal = AbortSignal.timeout(TIMEOUT_MS);
  const { url, headers } = await new AwsV4Signer({
    ...call,
    ...(await service.credentials()),
    service: service.name,
    region: service.region,
    cache: signingKeys,
  }).sign();

  for (let attempt = 1; ; attempt++) {
    let status = 500;
    try {
      const response = await fetch(url, { ...call, headers, signal, redirect: "manual" });
      const text = await response.text();
      if (response.ok) return text;
      status = response.status;
      throw new AwsError(ERROR_CODE.exec(text)?.[0] ?? `HTTP ${status}`, service.name);
    } catch (error) {
      if (status < 500 || attempt === ATTEMPTS || signal.aborted) throw error;
    }
  }
}
