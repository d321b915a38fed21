// `verifyImages` through a real API server, on what the real cosign has signed.

import { afterAll, afterEach, beforeAll, describe, expect, test } from "vitest";
import { freePort } from "../../infra/tools/sandbox/ports.ts";
import { startCluster } from "../support/cluster.ts";
import { ISSUER, LAYOUTS, startCosign } from "../support/cosign.ts";
import { RUNTIMES, startFunction } from "../support/function.ts";
import { deployment, pod } from "../support/objects.ts";
import { createProject } from "../support/project.ts";
import { dockerConfig, startFront, startRegistry } from "../support/registry.ts";

const WORKFLOW = "https://ci.example.com/acme/release";
const SCAN = "https://example.com/scan/v1";

let cluster, cosign, open, locked, front, downHost, project, port;
/** By `repository:tag`. */
const digests = {};

async function publish(registry, name, sign) {
  const [repository, tag] = name.split(":");
  digests[name] = (await registry.push(repository, tag)).digest;
  await sign?.(`${registry.host}/${repository}@${digests[name]}`);
}

async function publishIn(layout) {
  const by = (how) => (image) => cosign.sign(image, { layout, ...how });
  const attested =
    (type, predicate, key = "ours") =>
    (image) =>
      cosign.attest(image, { layout, key }, type, predicate);
  await publish(open, `keyed/app:${layout}`, by({ key: "ours" }));
  await publish(locked, `keyed/private:${layout}`, by({ key: "ours" }));
  await publish(open, `keyed/app:${layout}-theirs`, by({ key: "theirs" }));
  await publish(open, `keyed/app:${layout}-keyless`, by({ subject: WORKFLOW }));
  await publish(open, `keyed/app:${layout}-attested`, attested(SCAN, { critical: 0 }));
  await publish(open, `keyed/app:${layout}-copied`);
  await open.copySignatures(
    "keyed/app",
    digests[`keyed/app:${layout}`],
    digests[`keyed/app:${layout}-copied`],
    layout,
  );
  await publish(open, `keyless/app:${layout}`, by({ subject: WORKFLOW }));
  await publish(locked, `keyless/private:${layout}`, by({ subject: `${WORKFLOW}/v2` }));
  await publish(open, `keyless/app:${layout}-suffix`, by({ subject: `${WORKFLOW}/v2-evil` }));
  await publish(open, `keyless/app:${layout}-dot`, by({ subject: WORKFLOW.replace("ci.", "ci-") }));
  await publish(
    open,
    `keyless/app:${layout}-issuer`,
    by({ subject: WORKFLOW, issuer: `${ISSUER}.evil.test` }),
  );
  await publish(open, `scanned/app:${layout}`, attested(SCAN, { critical: 0 }));
  await publish(open, `scanned/app:${layout}-critical`, attested(SCAN, { critical: 2 }));
  await publish(open, `scanned/app:${layout}-shapeless`, attested(SCAN, { critical: "0" }));
  await publish(open, `scanned/app:${layout}-other`, attested(`${SCAN}0`, { critical: 0 }));
}

beforeAll(async () => {
  [cluster, open, locked] = await Promise.all([
    startCluster({ flags: ["--feature-gates=ImageVolume=true"] }),
    startRegistry(),
    startRegistry({ hasPassword: true }),
  ]);
  [cosign, front, port] = await Promise.all([startCosign([locked.host]), startFront(open), freePort()]);
  downHost = `127.0.0.1:${await freePort()}`;
  const [key] = await Promise.all([cosign.generateKey("ours"), cosign.generateKey("theirs")]);
  await Promise.all([
    ...LAYOUTS.map(publishIn),
    publish(open, "keyed/app:unsigned"),
    publish(open, "keyed/vendor:1"),
  ]);

  const under = (path) =>
    JSON.stringify([front.host, locked.host, downHost].map((host) => `${host}/${path}`));
  project = await createProject({
    "root.json": cosign.trustedRoot,
    "postern.config.ts": `import * as z from "zod";
      import { attestation, sidecar, verifyImages } from "postern/handlers";
      import trustedRoot from "./root.json";
      const keys = [${JSON.stringify(key)}];
      const common = { trustedRoot, timeoutSeconds: 2, needs: { secrets: ["REGISTRY_AUTH"] } };
      export default {
        url: "https://127.0.0.1:${port}",
        clusters: { test: { caFile: "tls.crt", kubeconfig: ${JSON.stringify(cluster.kubeconfig)} } },
        exceptions: [{ handler: "keyed", namespace: "default", image: "${front.host}/keyed/vendor:*", reason: "a vendor's", expires: "2999-01-01" }],
        handlers: [
          verifyImages({ ...common, name: "keyed", images: ${under("keyed")}, keys }),
          verifyImages({
            ...common,
            name: "keyless",
            images: ${under("keyless")},
            keyless: [
              { issuer: "${ISSUER}", subject: "${WORKFLOW}" },
              { issuer: "${ISSUER}", subject: /https:\\/\\/ci\\.example\\.com\\/acme\\/release\\/v\\d+/ },
            ],
          }),
          verifyImages({
            ...common,
            name: "scanned",
            images: ${under("scanned")},
            keys,
            attestations: [
              attestation({
                predicateType: "${SCAN}",
                schema: z.object({ critical: z.number() }),
                check: ({ critical }) => critical === 0 || "it lists " + critical + " critical findings",
              }),
            ],
          }),
          sidecar({
            native: false,
            match: { objectSelector: { matchLabels: { sidecar: "yes" } } },
            container: { name: "helper", image: "${front.host}/keyed/app:legacy" },
          }),
        ],
      };`,
  });
  await project.must(["build"]);
  await cluster.install(await project.manifests());
});
afterEach(() => (front.intercept = undefined));
afterAll(async () => {
  for (const server of [front, cosign]) server.stop();
  await Promise.all([cluster, open, locked].map((server) => server.stop()));
  project.remove();
});

const imageOf = (name) => `${name.includes("private") ? locked.host : front.host}/${name}`;
const pinned = (name) => `${imageOf(name)}@${digests[name]}`;
const create = (image, more = {}) => cluster.dryRun(pod({ image, ...more }));

describe.each(RUNTIMES)("on %s", (runtime) => {
  let running;
  beforeAll(async () => {
    running = await startFunction(runtime, project, {
      port,
      env: { REGISTRY_AUTH: dockerConfig(locked.host) },
    });
  });
  afterAll(() => running.stop());

  describe.each(LAYOUTS)("in the %s layout", (layout) => {
    test.each(["keyed/app", "keyed/private", "keyless/app", "keyless/private", "scanned/app"])(
      "%s is admitted and pinned",
      async (repository) => {
        const { message, body } = await create(imageOf(`${repository}:${layout}`));
        expect(message).toBe("");
        expect(body.spec.containers[0].image).toBe(pinned(`${repository}:${layout}`));
      },
    );

    const stranger = (subject, issuer = ISSUER) =>
      `is wrongly signed: the signer ${subject} of ${issuer} is not trusted`;
    test.each([
      ["keyed/app", "theirs", "is wrongly signed: a signature was not made with a trusted key"],
      ["keyed/app", "keyless", "is wrongly signed: a signature was not made with a trusted key"],
      ["keyed/app", "copied", "is wrongly signed: a signature was made for another image"],
      ["keyed/app", "attested", "is not signed"],
      ["keyless/app", "suffix", stranger(`${WORKFLOW}/v2-evil`)],
      ["keyless/app", "dot", stranger(WORKFLOW.replace("ci.", "ci-"))],
      ["keyless/app", "issuer", stranger(WORKFLOW, `${ISSUER}.evil.test`)],
      ["scanned/app", "critical", `has an attestation of the type ${SCAN}, but it lists 2 critical findings`],
      ["scanned/app", "shapeless", `has an attestation of the type ${SCAN}, but it does not fit the schema`],
      ["scanned/app", "other", `has no attestation of the type ${SCAN}`],
    ])("%s, %s, is refused", async (repository, tag, reason) => {
      const name = `${repository}:${layout}-${tag}`;
      expect((await create(imageOf(name))).message).toContain(
        `container "web" uses ${pinned(name)}, which ${reason}`,
      );
    });
  });

  test("an unsigned image is refused, and admitted as soon as it is signed", async () => {
    const name = `keyed/app:late-${runtime}`;
    await publish(open, name);
    expect((await create(imageOf(name))).message).toContain("which is not signed (spec.containers[0].image)");
    await cosign.sign(`${open.host}/keyed/app@${digests[name]}`, { key: "ours" });
    expect((await create(imageOf(name))).message).toBe("");
  });

  test("a verified digest costs no request", async () => {
    await create(pinned("keyless/app:bundle"));
    front.requests.length = 0;
    expect((await create(pinned("keyless/app:bundle"))).admitted).toBe(true);
    expect(front.requests).toEqual([]);
  });

  describe("a tag that moves between the two calls", () => {
    const answering =
      (name, ...answers) =>
      (request, response) => {
        if (!request.url.endsWith(`/manifests/${name}`)) return false;
        const digest = answers.length > 1 ? answers.shift() : answers[0];
        return response
          .writeHead(digest ? 200 : 404, digest ? { "docker-content-digest": digest } : {})
          .end();
      };
    const [signed, unsigned] = ["keyed/app:bundle", "keyed/app:unsigned"];

    test("leaves the pod with the digest that was verified", async () => {
      front.intercept = answering("to-bad", digests[signed], digests[unsigned]);
      const { body } = await create(imageOf("keyed/app:to-bad"));
      expect(body.spec.containers[0].image).toBe(`${imageOf("keyed/app:to-bad")}@${digests[signed]}`);
    });

    test("does not vouch for what was pinned", async () => {
      front.intercept = answering("to-good", digests[unsigned], digests[signed]);
      expect((await create(imageOf("keyed/app:to-good"))).message).toContain("which is not signed");
    });

    test("is refused if the mutator missed it", async () => {
      front.intercept = answering("missed", undefined, digests[signed]);
      expect((await create(imageOf("keyed/app:missed"))).message).toContain(
        "which was not pinned and could move",
      );
    });
  });

  test("a registry that is down, or hangs, is named as such", async () => {
    expect((await create(`${downHost}/keyed/app:1`)).message).toContain(
      `the registry ${downHost} is unreachable`,
    );
    front.intercept = () => true;
    const { message, seconds } = await create(imageOf("keyed/app:hangs"));
    expect(message).toContain(`the registry ${front.host} is unreachable: no answer in time`);
    expect(seconds).toBeLessThan(10);
  });

  test("init containers, image volumes and sidecars are pinned and verified", async () => {
    const withImages = (init, reference) =>
      create("nginx:1.29", {
        metadata: { labels: { sidecar: "yes" } },
        spec: {
          initContainers: [{ name: "init", image: init }],
          volumes: [{ name: "data", image: { reference } }],
        },
      });
    const [good, bad] = [imageOf("keyed/app:bundle"), imageOf("keyed/app:unsigned")];
    const { spec } = (await withImages(good, good)).body;
    expect([spec.initContainers[0].image, spec.volumes[0].image.reference, spec.containers[1].image]).toEqual(
      [pinned("keyed/app:bundle"), pinned("keyed/app:bundle"), pinned("keyed/app:legacy")],
    );
    expect((await withImages(bad, good)).message).toContain("(spec.initContainers[0].image)");
    expect((await withImages(good, bad)).message).toContain("(spec.volumes[0].image.reference)");
  });

  test("so are a new image and a debug container, while other updates need no registry", async () => {
    const stored = pod({ name: runtime, image: imageOf("keyed/app:bundle") });
    await cluster.given(stored);
    const edit = (list, name, image, subresource = "") =>
      cluster.patch(
        stored,
        { spec: { [list]: [{ name, image: imageOf(image) }] } },
        { type: "strategic-merge", subresource },
      );
    const debug = (name, image) => edit("ephemeralContainers", name, image, "ephemeralcontainers");
    expect((await edit("containers", "web", "keyed/app:unsigned")).message).toContain("is not signed");
    expect((await debug("bad", "keyed/app:unsigned")).message).toContain("is not signed");
    await edit("containers", "web", "keyed/app:legacy");
    const { spec } = (await debug("good", "keyed/app:bundle")).body;
    expect(spec.containers[0].image).toBe(pinned("keyed/app:legacy"));
    expect(spec.ephemeralContainers[0].image).toBe(pinned("keyed/app:bundle"));
    front.requests.length = 0;
    expect((await cluster.patch(stored, { metadata: { labels: { a: "b" } } })).admitted).toBe(true);
    expect(front.requests).toEqual([]);
  });

  test("an exception spares its image, and no other in the pod", async () => {
    const beside = (image) =>
      create(imageOf("keyed/vendor:1"), { spec: { initContainers: [{ name: "init", image }] } });
    expect((await beside(imageOf("keyed/app:bundle"))).message).toBe("");
    expect((await beside(imageOf("keyed/app:unsigned"))).message).toMatch(/^[^\n]*container "init"[^\n]*$/);
  });

  test("a workload is left as it is, and warned of an image that its pods would be refused for", async () => {
    const good = await cluster.dryRun(deployment({ image: imageOf("keyed/app:bundle") }));
    expect(good.body.spec.template.spec.containers[0].image).toBe(imageOf("keyed/app:bundle"));
    expect(good.warnings).toEqual([]);
    const bad = await cluster.dryRun(deployment({ image: imageOf("keyed/app:unsigned") }));
    expect(bad.warnings.join()).toContain("which is not signed");
  });
});

describe("with the function down", () => {
  test("a pod with no matching image is admitted, and one with a signed image is not", async () => {
    expect((await create("nginx:1.29")).message).toBe("");
    expect((await create(`${front.host}/keyed-not/app:1`)).message).toBe("");
    expect((await create(pinned("keyed/app:bundle"))).message).toContain("failed calling webhook");
  });

  test("a running pod can still be labelled", async () => {
    const { message } = await cluster.patch(pod({ name: "node" }), { metadata: { labels: { c: "d" } } });
    expect(message).toBe("");
  });
});

test("check and audit verify for real", async () => {
  const env = { REGISTRY_AUTH: dockerConfig(locked.host) };
  const check = (name) =>
    project.run(["check", "-"], { env, stdin: JSON.stringify(pod({ image: imageOf(name) })) });
  expect(await check("keyless/private:bundle")).toMatchObject({ code: 0 });
  expect(await check("keyed/app:unsigned")).toMatchObject({
    code: 1,
    stdout: expect.stringContaining("is not signed"),
  });

  expect(await project.run(["audit"], { env })).toMatchObject({ code: 0 });
  front.intercept = (_, response) => response.writeHead(404).end();
  expect(await project.run(["audit"], { env })).toMatchObject({
    code: 1,
    stdout: expect.stringContaining("is not signed"),
  });
});
