import { errorLine } from "../../../shared/http/log.ts";
import { isRecord } from "../../../shared/values/json.ts";
import type { Environment } from "../../project/secrets.ts";
import { callAws, domainOf, endpointIn, type Service } from "../aws/client.ts";

/** Names a secret of Secrets Manager whose text is a JSON object of variables. */
export const SECRET_VARIABLE = "POSTERN_SECRETS_ID";

const REFRESH_MS = 5 * 60_000;
const RETRY_MS = 10_000;
/** How long a review waits for a refresh, before it goes on with the secrets that it has. */
const REFRESH_WAIT_MS = 200;

/** The function's variables, with those from Secrets Manager on top. */
export class Variables {
  current: Environment;
  readonly #own: Environment;
  readonly #credentials: Service["credentials"];
  readonly #log: (line: string) => void;
  #text: string | undefined;
  #dueAt: number;

  constructor(own: Environment, credentials: Service["credentials"], log: (line: string) => void) {
    this.current = this.#own = own;
    this.#credentials = credentials;
    this.#log = log;
    this.#dueAt = own[SECRET_VARIABLE] ? 0 : Infinity;
  }

  /** Undefined if `current` is recent enough. Never rejects: without secrets, each call is answered with 503. */
  refresh(): Promise<unknown> | undefined {
    if (Date.now() < this.#dueAt) return undefined;
    const loading = this.#load().catch((error: Error) =>
      this.#log(errorLine({ error: `cannot read the secret in ${SECRET_VARIABLE}: ${error.message}` })),
    );
    if (this.#text === undefined) return loading;
    this.#dueAt = Date.now() + RETRY_MS;
    return Promise.race([loading, new Promise((resolve) => setTimeout(resolve, REFRESH_WAIT_MS))]);
  }

  async #load(): Promise<void> {
    const text = await this.#read();
    // Other bindings would empty every cache.
    if (text !== this.#text) this.current = { ...this.#own, ...parseVariables(text) };
    this.#text = text;
    this.#dueAt = Date.now() + REFRESH_MS;
  }

  async #read(): Promise<string> {
    const id = this.#own[SECRET_VARIABLE]!;
    const region = regionOfArn(id) ?? this.#own.AWS_REGION ?? "";
    const answer = await callAws(
      { name: "secretsmanager", region, credentials: this.#credentials },
      {
        method: "POST",
        url: endpointIn(this.#own, "SECRETS_MANAGER") ?? `https://secretsmanager.${domainOf(region)}`,
        headers: {
          "content-type": "application/x-amz-json-1.1",
          "x-amz-target": "secretsmanager.GetSecretValue",
        },
        body: JSON.stringify({ SecretId: id }),
      },
    );
    return (JSON.parse(answer) as { SecretString?: string }).SecretString ?? "";
  }
}

export function regionOfArn(text: string): string | undefined {
  return /^arn:[^:]+:[^:]+:([a-z0-9-]+):/.exec(text)?.[1];
}

export function parseVariables(text: string): Record<string, string> {
  try {
    const value: unknown = JSON.parse(text);
    if (isRecord(value) && Object.values(value).every((one) => typeof one === "string"))
      return value as Record<string, string>;
  } catch {
    // The parser's own message quotes the secret.
  }
  throw new Error("it must be a JSON object whose values are strings");
}
