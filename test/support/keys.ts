import { generateKeyPairSync } from "node:crypto";

const pair = () =>
  generateKeyPairSync("ec", {
    namedCurve: "P-256",
    publicKeyEncoding: { type: "spki", format: "pem" },
    privateKeyEncoding: { type: "pkcs8", format: "pem" },
  });

export const { publicKey: PUBLIC_KEY, privateKey: PRIVATE_KEY } = pair();
export const OTHER_KEY = pair().publicKey;
