// Real registries on loopback, and a front for one that counts requests and misbehaves on demand.

import { createHash } from "node:crypto";
import { once } from "node:events";
import { createServer, request as forward } from "node:http";
import { requireProgram } from "../../infra/base/programs.ts";
import { waitFor } from "../../infra/base/wait.ts";
import { startDaemon } from "../../infra/tools/sandbox/daemon.ts";
import { freePort } from "../../infra/tools/sandbox/ports.ts";
import { createProject } from "./project.ts";

export const LOGIN = btoa("robot:open-sesame");
const HTPASSWD = "robot:$2y$04$abcdefghijklmnopqrstuuXcjcm5avyCiJoD2uS24xa2lb6fjMB3G\n";
const MANIFEST = "application/vnd.oci.image.manifest.v1+json";
const INDEX = "application/vnd.oci.image.index.v1+json";

export const digestOf = (content) => `sha256:${createHash("sha256").update(content).digest("hex")}`;
export const dockerConfig = (host, auth = LOGIN) => JSON.stringify({ auths: { [host]: { auth } } });

/** crane's, or with `hasPassword` the Distribution project's. */
export async function startRegistry({ hasPassword = false } = {}) {
  const host = `127.0.0.1:${await freePort()}`;
  const folder = await createProject({ htpasswd: HTPASSWD });
  folder.write({
    "registry.json": {
      version: "0.1",
      log: { accesslog: { disabled: true }, level: "error" },
      storage: { filesystem: { rootdirectory: folder.path("data") } },
      http: { addr: host },
      auth: { htpasswd: { realm: "test", path: folder.path("htpasswd") } },
    },
  });
  const [program, ...args] = hasPassword
    ? ["docker-registry", "serve", "registry.json"]
    : ["crane", "registry", "serve", "--address", host];
  const daemon = startDaemon(hasPassword ? program : requireProgram(program), args, {
    cwd: folder.root,
    logFile: folder.path("log"),
  });

  async function call(path, init = {}) {
    const headers = { authorization: `Basic ${LOGIN}`, accept: `${MANIFEST},${INDEX}`, ...init.headers };
    const response = await fetch(new URL(path, `http://${host}/v2/`), { ...init, headers });
    if (!response.ok) throw new Error(`${path}: ${response.status} ${await response.text()}`);
    return response;
  }
  await waitFor(() => call("").catch(() => undefined), { timeoutMs: 20_000 });

  const registry = {
    host,
    async putBlob(repository, mediaType, body) {
      const upload = await call(`${repository}/blobs/uploads/`, { method: "POST" });
      const url = new URL(upload.headers.get("location"), `http://${host}`);
      url.searchParams.set("digest", digestOf(body));
      await call(url, { method: "PUT", body, headers: { "content-type": "application/octet-stream" } });
      return { mediaType, digest: digestOf(body), size: Buffer.byteLength(body) };
    },
    async putManifest(repository, tag, manifest) {
      const body = JSON.stringify(manifest);
      const headers = { "content-type": manifest.mediaType };
      await call(`${repository}/manifests/${tag ?? digestOf(body)}`, { method: "PUT", body, headers });
      return { mediaType: manifest.mediaType, digest: digestOf(body), size: body.length };
    },
    manifest: async (repository, name) => (await call(`${repository}/manifests/${name}`)).json(),
    /** Pushes an image unlike any other, and gives its descriptor. */
    async push(repository, tag = "1", { config = {}, annotations } = {}) {
      const content = JSON.stringify({
        os: "linux",
        architecture: "amd64",
        id: crypto.randomUUID(),
        config: {},
        ...config,
      });
      return registry.putManifest(repository, tag, {
        schemaVersion: 2,
        mediaType: MANIFEST,
        config: await registry.putBlob(repository, "application/vnd.oci.image.config.v1+json", content),
        layers: [await registry.putBlob(repository, "application/vnd.oci.image.layer.v1.tar", "layer")],
        annotations,
      });
    },
    pushIndex: (repository, tag, manifests) =>
      registry.putManifest(repository, tag, { schemaVersion: 2, mediaType: INDEX, manifests }),
    /** Files one image's signatures under another of the same repository. */
    async copySignatures(repository, from, to, layout) {
      const tagOf = (digest) => digest.replace(":", "-") + (layout === "legacy" ? ".sig" : "");
      await registry.putManifest(repository, tagOf(to), await registry.manifest(repository, tagOf(from)));
    },
    stop: () => daemon.stop().then(folder.remove),
  };
  return registry;
}

/** `front.intercept` may answer a request itself, and then returns something truthy. */
export async function startFront(upstream) {
  const server = createServer(async (request, response) => {
    front.requests.push({
      method: request.method,
      url: request.url,
      authorization: request.headers.authorization,
    });
    if (await front.intercept?.(request, response)) return;
    const { method, headers } = request;
    const onward = forward(`http://${upstream.host}${request.url}`, { method, headers }, (answer) =>
      answer.pipe(response.writeHead(answer.statusCode, answer.headers)),
    );
    request.pipe(onward.on("error", () => response.destroy()));
  }).listen(0, "127.0.0.1");
  await once(server, "listening");
  const front = {
    host: `127.0.0.1:${server.address().port}`,
    requests: [],
    intercept: undefined,
    stop: () => server.close().closeAllConnections(),
    [Symbol.dispose]: () => front.stop(),
  };
  return front;
}
