// Sets of attestors, of which some number must have signed.

import { HandlerError } from "../../values/errors.ts";
import { valueAt } from "../../values/json.ts";
import { getResource } from "../common/resources.ts";
import type { Signer } from "../images/signers.ts";
import type { Attestor, AttestorSet } from "./body.ts";
import type { Evaluation } from "./scope.ts";

export function splitKeys(text: string): string[] {
  return text.split(/(?<=-----END PUBLIC KEY-----)(?=[^-]*-----BEGIN)/);
}

/** With each key of a Secret or of a list of keys as an entry of its own. */
export function withKeys({ count, entries }: AttestorSet, evaluation: Evaluation): AttestorSet {
  const expand = (entry: Attestor): (Attestor | AttestorSet)[] => {
    const text = entry.secret ? keyInSecret(entry.secret, evaluation) : entry.authority.key;
    // A variable may have given anything, and only a missing key means keyless.
    const keys = typeof text === "string" ? splitKeys(text) : [];
    if (text === undefined || (keys.length === 1 && !entry.secret)) return [entry];
    if (keys.length === 0) throw new HandlerError("a variable for a public key did not give text");
    return keys.map((key) => ({ ...entry, authority: { ...entry.authority, key } }));
  };
  return {
    count,
    entries: entries.flatMap((entry) => ("entries" in entry ? [withKeys(entry, evaluation)] : expand(entry))),
  };
}

function keyInSecret(
  { namespace, name }: NonNullable<Attestor["secret"]>,
  { call, wait, confinedTo }: Evaluation,
): string {
  const secret = getResource(
    call,
    wait,
    { apiVersion: "v1", resource: "secrets", namespace, confinedTo },
    name,
  );
  const key = valueAt(secret, ["data", "cosign.pub"]);
  if (typeof key === "string") return atob(key);
  throw new HandlerError("a Secret with a public key in cosign.pub is missing", `${namespace}/${name}`);
}

export function signersIn({ entries }: AttestorSet): Signer[] {
  return entries.flatMap((entry) => ("entries" in entry ? signersIn(entry) : [entry]));
}

export function isMet({ count, entries }: AttestorSet, hasSigned: (signer: Signer) => boolean): boolean {
  const met = entries.filter((entry) => ("entries" in entry ? isMet(entry, hasSigned) : hasSigned(entry)));
  return met.length >= (count ?? entries.length);
}
