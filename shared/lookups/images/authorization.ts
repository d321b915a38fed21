// Answers a registry's challenge, with a password or with a token from the service that it names.

import type { Caller, Lookups } from "../../admission/lookups.ts";
import type { ImageReference } from "../../kubernetes/images.ts";
import { BoundedCache } from "../../values/bounded-cache.ts";
import { valueAt } from "../../values/json.ts";
import { Cache } from "../cache.ts";
import { mayFollow, mayLogIn } from "./declared.ts";
import { loginIn, type Login } from "./docker-config.ts";
import { loginToEcr } from "./ecr.ts";
import { invalid, RegistryError } from "./errors.ts";
import { exchange, type Answer, type Errand, type Outgoing } from "./transport.ts";

/** The protocol lets no token expire within a minute. */
const TOKEN_LIFETIME_MS = 50_000;
const MAX_TOKEN_BYTES = 65_536;

interface Challenge {
  /** The token service. Without one, the registry takes the password itself. */
  realm?: string;
  service?: string;
}

interface Pass {
  /** The header's value. */
  authorization?: string;
  /** What to change if the registry refuses it. */
  advice: string;
}

/** Handlers with the same credentials may share what they were shown. */
export function accessKeyOf({ needs }: Caller, { registry, repository }: ImageReference): string {
  return `${needs?.secrets?.join() ?? ""} ${needs?.hosts?.join() ?? ""} ${registry}/${repository}`;
}

export class Authorizer {
  readonly #lookups: Lookups;
  /** By registry, which saves all but the first request a round trip. */
  readonly #challenges = new BoundedCache<Challenge>(1000);
  readonly #passes = new Cache<Pass>(1024 * 1024, ({ authorization = "" }) => authorization.length);

  constructor(lookups: Lookups) {
    this.#lookups = lookups;
  }

  async send(errand: Errand, reference: ImageReference, outgoing: Outgoing): Promise<Answer> {
    const { caller, registry } = errand;
    const key = accessKeyOf(caller, reference);
    let pass: Pass | undefined;
    const attempt = async (): Promise<Answer> => {
      const challenge = this.#challenges.get(registry);
      pass =
        challenge &&
        (await this.#passes.get(key, TOKEN_LIFETIME_MS, caller, (signal) =>
          this.#obtain({ ...errand, signal }, reference, challenge),
        ));
      const { authorization } = pass ?? {};
      return exchange(errand, {
        ...outgoing,
        headers: { ...outgoing.headers, ...(authorization && { authorization }) },
      });
    };

    let answer = await attempt();
    if (answer.status === 401 && !answer.isForeign) {
      this.#challenges.set(registry, parseChallenge(answer.headers.get("www-authenticate") ?? ""));
      if (pass) this.#passes.delete(key);
      answer = await attempt();
    }
    if (answer.status === 401 || answer.status === 403) throw denied(registry, answer.status, pass?.advice);
    return answer;
  }

  async #obtain(errand: Errand, reference: ImageReference, { realm, service }: Challenge): Promise<Pass> {
    const { caller, registry } = errand;
    let login = await this.#loginFor(errand, reference);
    let advice = login
      ? "check the image's name, and the credentials in needs.secrets"
      : "check the image's name, or put a Docker config with a login for it in needs.secrets";
    if (login?.registryToken) return { authorization: `Bearer ${login.registryToken}`, advice };
    if (realm === undefined) return { authorization: login?.basic && `Basic ${login.basic}`, advice };

    const url = URL.parse(realm);
    if (!url || !mayFollow(url, caller.needs)) throw invalid(registry, "its token service is not HTTPS");
    if (login && !mayLogIn(url, registry, caller.needs)) {
      login = undefined;
      advice = `its password goes to its token service only if needs.hosts lists ${url.origin}`;
    }
    const wanted = { scope: `repository:${reference.repository}:pull`, ...(service && { service }) };
    const { status, body } = await exchange(errand, tokenRequest(url, wanted, login));
    const granted: unknown = await new Response(body).json().catch(() => undefined);
    const token = valueAt(granted, ["token"]) || valueAt(granted, ["access_token"]);
    if (typeof token !== "string") throw denied(registry, status, advice);
    return { authorization: `Bearer ${token}`, advice };
  }

  async #loginFor(errand: Errand, reference: ImageReference): Promise<Login | undefined> {
    const { caller } = errand;
    const names = caller.needs?.secrets ?? [];
    const secrets = new Map(names.map((name) => [name, this.#lookups.secret(caller, name).trim()]));
    const listed = [...secrets.values()].map((text) => loginIn(text, reference)).find(Boolean);
    return listed ?? loginToEcr(errand, secrets);
  }
}

function denied(registry: string, status: number, advice = "check the image's name"): RegistryError {
  return new RegistryError("denied", `the registry ${registry} refuses access (HTTP ${status}); ${advice}`);
}

function parseChallenge(header: string): Challenge {
  const start = header.search(/\bBearer\s/i);
  if (start < 0) return {};
  const parameter = (name: string): string | undefined =>
    new RegExp(`[\\s,]${name}="?([^",]*)`, "i").exec(header.slice(start))?.[1];
  return { realm: parameter("realm"), service: parameter("service") };
}

function tokenRequest(service: URL, wanted: Record<string, string>, login: Login | undefined): Outgoing {
  const url = new URL(service);
  if (login?.identityToken) {
    const grant = { grant_type: "refresh_token", refresh_token: login.identityToken, client_id: "postern" };
    return {
      url,
      method: "POST",
      headers: { "content-type": "application/x-www-form-urlencoded" },
      body: new URLSearchParams({ ...wanted, ...grant }).toString(),
      maxBytes: MAX_TOKEN_BYTES,
    };
  }
  for (const [name, value] of Object.entries(wanted)) url.searchParams.set(name, value);
  return {
    url,
    headers: login?.basic ? { authorization: `Basic ${login.basic}` } : {},
    maxBytes: MAX_TOKEN_BYTES,
  };
}
