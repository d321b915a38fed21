// Finds a registry's login in a Docker config, as `docker login` and `kubectl create secret` write it.

import { canonicalRegistry, imageIsUnder, type ImageReference } from "../../kubernetes/images.ts";
import { toBase64 } from "../../values/bytes.ts";
import { isRecord } from "../../values/json.ts";

export interface Login {
  /** The user and the password, in base64. */
  basic?: string;
  /** Is exchanged for a token, in place of a password. */
  identityToken?: string;
  /** Is sent as it is. */
  registryToken?: string;
}

type Entry = Partial<Record<"auth" | "username" | "password" | "identitytoken" | "registrytoken", string>>;

/** A key may have a path, and then the longest that fits wins. Text that is no Docker config has no login. */
export function loginIn(text: string, reference: ImageReference): Login | undefined {
  const [best] = Object.entries(entriesOf(text))
    .map(([key, entry]) => ({ prefix: prefixOf(key), login: isRecord(entry) ? loginOf(entry) : undefined }))
    .filter(({ prefix, login }) => login && imageIsUnder(reference, prefix))
    .sort((left, right) => right.prefix.length - left.prefix.length);
  return best?.login;
}

function entriesOf(text: string): object {
  try {
    return (JSON.parse(text.trim()) as { auths?: object }).auths ?? {};
  } catch {
    return {};
  }
}

/** Docker files its own registry under `https://index.docker.io/v1/`. */
function prefixOf(key: string): string {
  const [host = "", ...path] = key.replace(/^https?:\/\/|\/v[12]\/?$/g, "").split("/");
  return [canonicalRegistry(host.toLowerCase()), ...path].join("/");
}

/** An entry is empty when a credential helper holds the password. */
function loginOf({ auth, username, password, identitytoken, registrytoken }: Entry): Login | undefined {
  const basic = auth || (password && toBase64(new TextEncoder().encode(`${username}:${password}`)));
  if (!basic && !identitytoken && !registrytoken) return undefined;
  return { basic, identityToken: identitytoken, registryToken: registrytoken };
}
