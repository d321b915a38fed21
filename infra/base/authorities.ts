// A key that cannot be read would otherwise show only when it refuses the first pod.

import { createPublicKey, X509Certificate } from "node:crypto";
import * as z from "zod";
import type { Authority } from "../../shared/admission/images.ts";
import { pemBlocks, type PemBlock } from "../../shared/lookups/images/sigstore/pem.ts";

const logs = z.array(z.object({ publicKey: z.object({ rawBytes: z.base64() }), logId: z.object({}) }));
const chains = z.array(
  z.object({ certChain: z.object({ certificates: z.array(z.object({ rawBytes: z.base64() })) }) }),
);
const trustedRootSchema = z.object({
  mediaType: z.string().startsWith("application/vnd.dev.sigstore.trustedroot"),
  certificateAuthorities: chains.optional(),
  timestampAuthorities: chains.optional(),
  tlogs: logs.optional(),
  ctlogs: logs.optional(),
});

export function findAuthorityMistake(authority: Authority): string | undefined {
  const { key, trustedRoot, logKey, certificateLogKey, certificateChain, timestampChain } = authority;
  const mistakes = [
    ...[key, logKey, certificateLogKey].map((pem) => (pem === undefined ? pem : findKeyMistake(pem))),
    ...[certificateChain, timestampChain].map((pem) => (pem === undefined ? pem : findChainMistake(pem))),
    trustedRoot === undefined ? undefined : findRootMistake(trustedRoot, key === undefined),
  ];
  return mistakes.find((mistake) => mistake !== undefined);
}

function findKeyMistake(pem: string): string | undefined {
  const [block, ...others] = pemBlocks(pem);
  if (block?.label.includes("PRIVATE"))
    return "this is a private key; give the public one, such as cosign.pub";
  if (others.length > 0) return "this holds several keys; list each by itself";
  return block && isReadable(block)
    ? undefined
    : 'this is not a public key in PEM, which starts with "-----BEGIN PUBLIC KEY-----"';
}

function findChainMistake(pem: string): string | undefined {
  const blocks = pemBlocks(pem);
  const isSound = blocks.length > 0 && blocks.every((one) => one.label === "CERTIFICATE" && isReadable(one));
  return isSound ? undefined : "this is not a chain of certificates in PEM";
}

function isReadable({ label, der }: PemBlock): boolean {
  try {
    return Boolean(
      label === "CERTIFICATE"
        ? new X509Certificate(der)
        : createPublicKey({ key: der, format: "der", type: "spki" }),
    );
  } catch {
    return false;
  }
}

function findRootMistake(text: string, isKeyless: boolean): string | undefined {
  let root;
  try {
    root = trustedRootSchema.parse(JSON.parse(text.trim()));
  } catch {
    return "this is not a trusted root, as `cosign trusted-root create` writes one";
  }
  if (!isKeyless) return undefined;
  if (!root.certificateAuthorities?.length) return "the trusted root has no certificate authority";
  return root.tlogs?.length || root.timestampAuthorities?.length
    ? undefined
    : "the trusted root has neither a log nor a timestamp authority, so nothing could prove when a signature was made";
}
