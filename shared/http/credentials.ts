import type { Cluster } from "../admission/config.ts";
import { type Phase } from "../admission/engine.ts";
import { type Awaitable } from "../values/awaitable.ts";

/** Secrets and bindings: a Worker's `env`, or the process environment on Node. */
export interface Bindings {
  POSTERN_SECRET?: string;
  POSTERN_SECRET_PREVIOUS?: string;
  [name: string]: unknown;
}

/** Tokens are shown to cluster users, who could find a shorter secret from one by trying them all. */
export const MIN_SECRET_LENGTH = 16;

/**
 * Each purpose has its own credential, so that holding one opens nothing else. The API server quotes the
 * URL of a fail-closed webhook to users, so its token is good only for the fail-closed handlers of its phase.
 */
export type Purpose = "review" | `closed-${Phase}` | "bearer" | "status" | "facts";

const encoder = new TextEncoder();

/** The first 128 bits of HMAC-SHA-256, in hex. Clusters store these, so the input cannot change. */
export async function deriveToken(
  secret: string,
  purpose: Purpose,
  { name, keyEpoch = 0 }: Pick<Cluster, "name" | "keyEpoch">,
): Promise<string> {
  const algorithm = { name: "HMAC", hash: "SHA-256" };
  const key = await crypto.subtle.importKey("raw", encoder.encode(secret), algorithm, false, ["sign"]);
  const mac = await crypto.subtle.sign(
    "HMAC",
    key,
    encoder.encode(`postern/v1\n${purpose}\n${name}\n${keyEpoch}`),
  );
  return hex(mac, 16);
}

/** Tells tokens apart without giving one away. */
export async function fingerprint(token: string): Promise<string> {
  return hex(await crypto.subtle.digest("SHA-256", encoder.encode(token)), 4);
}

function hex(buffer: ArrayBuffer, bytes: number): string {
  return Array.from(new Uint8Array(buffer, 0, bytes), (byte) => byte.toString(16).padStart(2, "0")).join("");
}

/**
 * Every token that a function with these bindings accepts. That includes the next epoch's: nobody has
 * seen it yet, and it lets a cluster move there before the deploy that retires the current one.
 */
export function acceptedTokens(
  bindings: Bindings,
  purpose: Purpose,
  { name, keyEpoch = 0 }: Cluster,
): Promise<string[]> {
  const secrets = [bindings.POSTERN_SECRET, bindings.POSTERN_SECRET_PREVIOUS].filter(isUsableSecret);
  return Promise.all(
    secrets.flatMap((secret) =>
      [keyEpoch, keyEpoch + 1].map((epoch) => deriveToken(secret, purpose, { name, keyEpoch: epoch })),
    ),
  );
}

export function bearerIn(authorization: string | undefined): string {
  return authorization?.replace(/^Bearer /i, "") ?? "";
}

export function isUsableSecret(secret: unknown): secret is string {
  return typeof secret === "string" && secret.length >= MIN_SECRET_LENGTH;
}

/** Checks tokens against one pair of secrets. Each is derived on first use, so startup does not grow with the fleet. */
export class Keyring {
  readonly #secrets: Bindings;
  readonly #accepted: Record<Purpose, Map<string, string[]>> = {
    review: new Map(),
    "closed-mutate": new Map(),
    "closed-validate": new Map(),
    bearer: new Map(),
    status: new Map(),
    facts: new Map(),
  };

  constructor(secrets: Bindings) {
    this.#secrets = secrets;
  }

  /** What goes with the first of these purposes for which the token is good. */
  grantOf<Grant>(
    token: string,
    grants: readonly (readonly [Purpose, Grant])[],
    cluster: Cluster,
  ): Awaitable<Grant | undefined> {
    for (const [purpose, grant] of grants) {
      const accepted = this.#accepted[purpose].get(cluster.name);
      if (!accepted) return this.#derive(purpose, cluster).then(() => this.grantOf(token, grants, cluster));
      if (includesInConstantTime(accepted, token)) return grant;
    }
    return undefined;
  }

  async #derive(purpose: Purpose, cluster: Cluster): Promise<void> {
    this.#accepted[purpose].set(cluster.name, await acceptedTokens(this.#secrets, purpose, cluster));
  }
}

function includesInConstantTime(tokens: readonly string[], candidate: string): boolean {
  let found = 0;
  for (const token of tokens) {
    let difference = token.length ^ candidate.length;
    for (let index = 0; index < token.length; index++) {
      difference |= token.charCodeAt(index) ^ candidate.charCodeAt(index);
    }
    found |= Number(difference === 0);
  }
  return found === 1;
}
