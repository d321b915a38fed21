// Gives a function that exists its secrets, and then its code. The clusters work with each state in between.

import { readFileSync } from "node:fs";
import { join } from "node:path";
import { Lambda, type FunctionConfiguration } from "@aws-sdk/client-lambda";
import { ResourceNotFoundException, SecretsManager } from "@aws-sdk/client-secrets-manager";
import { Failure } from "../../base/failure.ts";
import { waitFor } from "../../base/wait.ts";
import { OUTPUT_FOLDER, type Publication } from "../common/host.ts";
import { functionNameOf } from "./names.ts";
import { parseVariables, regionOfArn, SECRET_VARIABLE } from "./secrets.ts";

const FUNCTION_URL = /^https:\/\/[a-z0-9]+\.lambda-url\.([a-z0-9-]+)\.on\.aws(?=\/|$)/;
const UPDATE_TIMEOUT_MS = 5 * 60_000;
/** The clients would otherwise wait for ever. */
const requestHandler = { connectionTimeout: 10_000, requestTimeout: 120_000, throwOnRequestTimeout: true };

export async function publishZip(publication: Publication, zipFile: string): Promise<void> {
  const { root, project, endpoint, secrets } = publication;
  const FunctionName = endpoint.function ?? functionNameOf(project, endpoint.name);
  const [url, regionOfUrl] = FUNCTION_URL.exec(endpoint.url ?? "") ?? [];
  const lambda = new Lambda({ region: regionOfArn(FunctionName) ?? regionOfUrl, requestHandler });
  try {
    let current = await settled(lambda, FunctionName);
    if (url !== undefined) await requireUrl(lambda, FunctionName, url);
    const variables = variablesOf(current);
    const secretId = variables[SECRET_VARIABLE];
    if (secretId) {
      await storeSecrets(secretId, regionOfArn(secretId) ?? (await lambda.config.region()), secrets);
    } else if (lacksAny(variables, secrets)) {
      // This replaces every variable, so the revision keeps it from undoing somebody else's change.
      const Environment = { Variables: { ...variables, ...secrets } };
      await lambda.updateFunctionConfiguration({ FunctionName, Environment, RevisionId: current.RevisionId });
      current = await succeeded(lambda, FunctionName);
    }
    const ZipFile = readFileSync(join(root, OUTPUT_FOLDER, zipFile));
    await lambda.updateFunctionCode({ FunctionName, ZipFile, RevisionId: current.RevisionId });
    await succeeded(lambda, FunctionName);
  } catch (error) {
    const { name, message } = error as Error;
    const hint =
      name === "ResourceNotFoundException" ? `. Create it, or set endpoints.${endpoint.name}.function` : "";
    throw new Failure(`cannot publish to the Lambda function ${FunctionName}: ${message}${hint}`);
  } finally {
    lambda.destroy();
  }
}

/** The credentials at hand may be another account's, with a function of the same name. */
async function requireUrl(lambda: Lambda, FunctionName: string, url: string): Promise<void> {
  const { FunctionUrl } = await lambda.getFunctionUrlConfig({ FunctionName });
  if (FunctionUrl !== `${url}/`) throw new Error(`its URL is ${FunctionUrl}, and the endpoint's is ${url}`);
}

function variablesOf({ Environment }: FunctionConfiguration): Record<string, string> {
  // To somebody who may not decrypt them they would seem to be empty, and be lost.
  if (Environment?.Error) throw new Error(`its variables cannot be read: ${Environment.Error.Message}`);
  return Environment?.Variables ?? {};
}

function lacksAny(present: Record<string, string>, wanted: Record<string, string>): boolean {
  return Object.entries(wanted).some(([name, value]) => (present[name] ?? "") !== value);
}

/** Keeps what else the secret holds, such as the handlers' own. */
async function storeSecrets(
  SecretId: string,
  region: string,
  secrets: Record<string, string>,
): Promise<void> {
  const manager = new SecretsManager({ region, requestHandler });
  try {
    const { SecretString = "" } = await manager.getSecretValue({ SecretId }).catch((error: unknown) => {
      // A secret has no value until the first deploy.
      if (error instanceof ResourceNotFoundException) return { SecretString: "{}" };
      throw error;
    });
    const present = parseVariables(SecretString);
    if (lacksAny(present, secrets))
      await manager.putSecretValue({ SecretId, SecretString: JSON.stringify({ ...present, ...secrets }) });
  } catch (error) {
    throw new Error(`the secret ${SecretId}: ${(error as Error).message}`);
  } finally {
    manager.destroy();
  }
}

/** Lambda refuses a change while it is still making the last. */
async function settled(lambda: Lambda, FunctionName: string): Promise<FunctionConfiguration> {
  async function attempt(): Promise<FunctionConfiguration | undefined> {
    const configuration = await lambda.getFunctionConfiguration({ FunctionName });
    const isBusy = configuration.State === "Pending" || configuration.LastUpdateStatus === "InProgress";
    return isBusy ? undefined : configuration;
  }
  const configuration = await waitFor(attempt, { timeoutMs: UPDATE_TIMEOUT_MS, intervalMs: 500 });
  if (!configuration) throw new Error("an update is still in progress after five minutes");
  return configuration;
}

async function succeeded(lambda: Lambda, FunctionName: string): Promise<FunctionConfiguration> {
  const configuration = await settled(lambda, FunctionName);
  if (configuration.LastUpdateStatus === "Failed")
    throw new Error(`the update failed: ${configuration.LastUpdateStatusReason}`);
  return configuration;
}
