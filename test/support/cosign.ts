// The real cosign, with a Sigstore of its own on loopback.

import { createHash, createPublicKey, generateKeyPairSync } from "node:crypto";
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { createServer } from "node:http";
import { json } from "node:stream/consumers";
import { initializeCA, initializeCTLog, initializeTLog } from "@sigstore/mock";
import { requireProgram } from "../../infra/base/programs.ts";
import { createProject, execute } from "./project.ts";
import { LOGIN } from "./registry.ts";

export const LAYOUTS = ["legacy", "bundle"];
export const ISSUER = "https://issuer.example.com";

const keyPair = () => generateKeyPairSync("ec", { namedCurve: "P-256" });
const base64 = (bytes) => Buffer.from(bytes).toString("base64");
const sha256 = (content) => createHash("sha256").update(content).digest();
const pemOf = (label, der) =>
  `-----BEGIN ${label}-----\n${base64(der).replace(/.{64}/g, "$&\n").trim()}\n-----END ${label}-----\n`;

/** Rekor keeps the hashes of an envelope, and not the envelope. */
function canonicalEntry(proposed) {
  if (proposed.kind !== "dsse") return proposed;
  const { envelope, verifiers } = proposed.spec.proposedContent;
  const { payload, signatures } = JSON.parse(envelope);
  const hashOf = (content) => ({ algorithm: "sha256", value: sha256(content).toString("hex") });
  const spec = {
    envelopeHash: hashOf(envelope),
    payloadHash: hashOf(Buffer.from(payload, "base64")),
    signatures: [{ signature: signatures[0].sig, verifier: verifiers[0] }],
  };
  return { ...proposed, spec };
}

async function startSigstore() {
  const server = createServer((request, response) =>
    answer(request).then(
      ([status, type, body, headers]) =>
        response.writeHead(status, { "content-type": type, ...headers }).end(body),
      (error) => response.writeHead(500).end(String(error)),
    ),
  ).listen(0, "127.0.0.1");
  await once(server, "listening");
  const url = `http://127.0.0.1:${server.address().port}`;
  const ctLog = await initializeCTLog(keyPair());
  const ca = await initializeCA(keyPair(), ctLog);
  const log = await initializeTLog(url, keyPair());

  async function answer(request) {
    const body = await json(request);
    if (request.url === "/api/v1/log/entries") {
      const entry = await log.log(canonicalEntry(body));
      return [201, "application/json", JSON.stringify(entry), { etag: Object.keys(entry)[0] }];
    }
    const { iss, sub } = JSON.parse(Buffer.from(request.headers.authorization.split(".")[1], "base64url"));
    const given = body.publicKeyRequest?.publicKey.content ?? atob(body.publicKey.content);
    const leaf = await ca.issueCertificate({
      publicKey: createPublicKey(given).export({ format: "der", type: "spki" }),
      subjectAltName: sub,
      extensions: [
        { oid: "1.3.6.1.4.1.57264.1.1", value: iss, legacy: true },
        { oid: "1.3.6.1.4.1.57264.1.6", value: "refs/heads/main", legacy: true },
        { oid: "1.3.6.1.4.1.57264.1.8", value: iss },
      ],
    });
    const certificates = [leaf, ca.rootCertificate].map((der) =>
      pemOf("CERTIFICATE", new Uint8Array(der.buffer)),
    );
    if (request.url.startsWith("/api/v1/"))
      return [201, "application/pem-certificate-chain", certificates.join("")];
    return [
      200,
      "application/json",
      JSON.stringify({ signedCertificateEmbeddedSct: { chain: { certificates } } }),
    ];
  }

  const validFor = { start: "2020-01-01T00:00:00Z" };
  const logOf = ({ publicKey }) => ({
    baseUrl: url,
    hashAlgorithm: "SHA2_256",
    publicKey: { rawBytes: base64(publicKey), keyDetails: "PKIX_ECDSA_P256_SHA_256", validFor },
    logId: { keyId: base64(sha256(publicKey)) },
  });
  const root = new Uint8Array(ca.rootCertificate.buffer);
  const service = [{ url, majorApiVersion: 1, validFor, operator: "test" }];
  return {
    url,
    server,
    pems: {
      roots: pemOf("CERTIFICATE", root),
      log: pemOf("PUBLIC KEY", log.publicKey),
      ctLog: pemOf("PUBLIC KEY", ctLog.publicKey),
    },
    trustedRoot: {
      mediaType: "application/vnd.dev.sigstore.trustedroot+json;version=0.1",
      certificateAuthorities: [
        { uri: url, certChain: { certificates: [{ rawBytes: base64(root) }] }, validFor },
      ],
      tlogs: [logOf(log)],
      ctlogs: [logOf(ctLog)],
    },
    services: { caUrls: service, rekorTlogUrls: service, rekorTlogConfig: { selector: "ANY" } },
  };
}

function tokenFor(subject, issuer) {
  const part = (value) => Buffer.from(JSON.stringify(value)).toString("base64url");
  return `${part({ alg: "RS256" })}.${part({ iss: issuer, sub: subject, aud: "sigstore" })}.${part("unsigned")}`;
}

export async function startCosign(registryHosts = []) {
  const { url, server, trustedRoot, services, pems } = await startSigstore();
  const mediaType = "application/vnd.dev.sigstore.signingconfig.v0.2+json";
  const folder = await createProject({
    "root.json": trustedRoot,
    "ct.pub": pems.ctLog,
    "rekor.pub": pems.log,
    "roots.pem": pems.roots,
    "logged.json": { mediaType, ...services },
    "offline.json": { mediaType },
    "config.json": { auths: Object.fromEntries(registryHosts.map((host) => [host, { auth: LOGIN }])) },
  });
  const env = {
    HOME: folder.root,
    DOCKER_CONFIG: folder.root,
    COSIGN_PASSWORD: "",
    SIGSTORE_CT_LOG_PUBLIC_KEY_FILE: "ct.pub",
    SIGSTORE_REKOR_PUBLIC_KEY: "rekor.pub",
    SIGSTORE_ROOT_FILE: "roots.pem",
    // Should cosign want a public service, it meets the stand-in, which connects it to nothing.
    HTTPS_PROXY: url,
    TUF_MIRROR: url,
  };
  async function run(...args) {
    const { code, stdout, stderr } = await execute(requireProgram("cosign"), args, { cwd: folder.root, env });
    if (code !== 0) throw new Error(`cosign ${args.join(" ")}:\n${stderr}`);
    return stdout;
  }

  /** With `key`, or else keylessly as `subject`. */
  function flagsFor({ layout = "bundle", key, subject, issuer = ISSUER, isLogged = !key }) {
    const signer = key ? ["--key", `${key}.key`] : ["--identity-token", tokenFor(subject, issuer)];
    if (layout === "bundle")
      return [
        "-y",
        ...signer,
        "--signing-config",
        isLogged ? "logged.json" : "offline.json",
        "--trusted-root",
        "root.json",
      ];
    const older = ["--use-signing-config=false", "--new-bundle-format=false", `--tlog-upload=${isLogged}`];
    return ["-y", ...signer, ...older, "--fulcio-url", url, "--rekor-url", url];
  }

  return {
    trustedRoot,
    pems,
    url,
    run,
    /** Gives the public key. */
    async generateKey(name) {
      await run("generate-key-pair", "--output-key-prefix", name);
      return readFileSync(folder.path(`${name}.pub`), "utf8");
    },
    sign: (image, how, ...flags) => run("sign", ...flagsFor(how), ...flags, image),
    attest(image, how, type, predicate) {
      const file = `${crypto.randomUUID()}.json`;
      folder.write({ [file]: predicate });
      return run("attest", ...flagsFor(how), "--type", type, "--predicate", file, image);
    },
    stop() {
      server.close().closeAllConnections();
      folder.remove();
    },
  };
}
