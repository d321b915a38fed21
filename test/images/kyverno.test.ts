// Kyverno's forms for images, on what the real cosign has signed.

import { afterAll, afterEach, beforeAll, describe, expect, test } from "vitest";
import { toYamlStream } from "../../infra/base/yaml/write.ts";
import { reviewOf, testApp } from "../support/app.ts";
import { startCluster } from "../support/cluster.ts";
import { ISSUER, LAYOUTS, startCosign } from "../support/cosign.ts";
import { enforce } from "../support/enforce.ts";
import { RUNTIMES, startFunction } from "../support/function.ts";
import { customResourceDefinition, deployment, object, pod } from "../support/objects.ts";
import { clusterPolicy, handlersFrom, POD_RULE } from "../support/policies.ts";
import { createProject } from "../support/project.ts";
import { startFront, startRegistry } from "../support/registry.ts";

const WORKFLOW = "https://ci.example.com/acme/release";
const SCAN = "https://example.com/scan/v1";
const UNLOGGED = { ignoreTlog: true };

let cosign, registry, front, ours, theirs;
const digests = {};
const imageOf = (tag) => `${front.host}/acme/app:${tag}`;
const pinned = (tag) => `${imageOf(tag)}@${digests[tag]}`;

async function publish(tag, sign, content) {
  digests[tag] = (await registry.push("acme/app", tag, content)).digest;
  await sign?.(`${registry.host}/acme/app@${digests[tag]}`);
}

async function publishIn(layout) {
  await publish(layout, (image) => cosign.sign(image, { layout, key: "ours" }, "-a", "stage=prod"));
  await publish(`${layout}-logged`, (image) => cosign.sign(image, { layout, key: "ours", isLogged: true }));
  await publish(`${layout}-keyless`, async (image) => {
    await cosign.sign(image, { layout, subject: WORKFLOW });
    await cosign.attest(image, { layout, subject: WORKFLOW }, SCAN, {
      critical: 0,
      scanner: { name: "sweep" },
    });
  });
}

beforeAll(async () => {
  [registry, cosign] = await Promise.all([startRegistry(), startCosign()]);
  front = await startFront(registry);
  [ours, theirs] = await Promise.all(["ours", "theirs"].map((name) => cosign.generateKey(name)));
  await Promise.all(LAYOUTS.map(publishIn));
  await publish("both", async (image) => {
    await cosign.sign(image, { layout: "legacy", key: "ours" });
    await cosign.sign(image, { layout: "bundle", key: "theirs" });
  });
  await publish("unsigned", undefined, { config: { config: { User: "root", Labels: { owner: "shop" } } } });
});
afterEach(() => (front.intercept = undefined));
afterAll(async () => {
  for (const server of [front, cosign]) server.stop();
  await registry.stop();
});

/** As the API server would: mutators, and then validators on the result. */
async function admit(documents, subject, options = {}) {
  const handlers = handlersFrom(documents).map((one) => ({ ...one, name: `${one.name}:${one.type}` }));
  const app = testApp(handlers);
  const hasMutator = handlers.some(({ type }) => type === "mutator");
  const mutated = hasMutator ? (await app.mutate(subject, options)).object : subject;
  const { message } = handlers.some(({ type }) => type === "validator")
    ? await app.validate(mutated, options)
    : {};
  return { message, object: mutated, image: mutated.spec.containers?.[0].image };
}

const verifying = (entry, rule = {}) =>
  clusterPolicy({ verifyImages: [{ imageReferences: [`${front.host}/acme/app:*`], ...entry }], ...rule });
const byKeys = (publicKeys, more = {}) => ({ keys: { publicKeys, rekor: UNLOGGED }, ...more });
const signedBy = (...entries) => ({ attestors: [{ entries }] });
const keyless = (more = {}) => ({
  keyless: {
    issuer: ISSUER,
    subject: "https://ci.example.com/acme/*",
    roots: cosign.pems.roots,
    rekor: { url: cosign.url, pubkey: cosign.pems.log },
    ctlog: { pubkey: cosign.pems.ctLog },
    ...more,
  },
});
const messageFor = async (policy, tag) => (await admit([policy], pod({ image: imageOf(tag) }))).message;

describe.each(LAYOUTS)("verifyImages, in the %s layout", (layout) => {
  test("pins and admits what the key signed", async () => {
    const result = await admit([verifying(signedBy(byKeys(ours)))], pod({ image: imageOf(layout) }));
    expect(result).toMatchObject({ message: undefined, image: pinned(layout) });
    expect(await messageFor(verifying(signedBy(byKeys(theirs))), layout)).toContain("is wrongly signed");
  });

  test("wants a key's signature in the log, unless told not to", async () => {
    const policy = verifying(signedBy({ keys: { publicKeys: ours, rekor: keyless().keyless.rekor } }));
    expect(await messageFor(policy, `${layout}-logged`)).toBeUndefined();
    expect(await messageFor(policy, layout)).toContain("a signature is not in the transparency log");
    expect(
      await messageFor(verifying(signedBy({ keys: { publicKeys: ours } })), `${layout}-logged`),
    ).toContain("does not verify");
  });

  test("checks annotations", async () => {
    const wanting = (stage) => verifying(signedBy(byKeys(ours, { annotations: { stage } })));
    expect(await messageFor(wanting("prod"), layout)).toBeUndefined();
    expect(await messageFor(wanting("test"), layout)).toContain("its annotations are not the required ones");
  });

  test("checks a keyless identity, its extensions and its authority", async () => {
    const message = (more) => messageFor(verifying(signedBy(keyless(more))), `${layout}-keyless`);
    expect(await message({ additionalExtensions: { githubWorkflowRef: "refs/heads/*" } })).toBeUndefined();
    expect(
      await message({ subject: undefined, subjectRegExp: "^https://ci\\.example\\.com/" }),
    ).toBeUndefined();
    expect(await message({ subject: "https://ci.example.com/other/*" })).toContain("is not trusted");
    expect(await message({ additionalExtensions: { githubWorkflowRef: "refs/tags/*" } })).toContain(
      "is not trusted",
    );
    expect(await message({ roots: undefined })).toContain("does not verify");
  });

  test("holds an attestation to its conditions", async () => {
    const message = (type, key, value, more = {}) => {
      const conditions = [{ all: [{ key, operator: "Equals", value }] }];
      const attestations = [{ name: "scan", type, ...signedBy(keyless()), conditions }];
      return messageFor(verifying({ attestations, ...more }), `${layout}-keyless`);
    };
    expect(await message(SCAN, "{{ scanner.name }}", "sweep")).toBeUndefined();
    expect(await message(SCAN, "{{ image.name }}", "app")).toBeUndefined();
    expect(await message(SCAN, "{{ critical }}", 1)).toContain("does not meet the conditions");
    expect(await message(`${SCAN}0`, "{{ critical }}", 0)).toContain("has no attestation of the type");
    const validate = {
      message: "swept",
      deny: { conditions: [{ key: "{{ scan.critical }}", operator: "Equals", value: 0 }] },
    };
    expect(await message(SCAN, "{{ critical }}", 0, { validate })).toContain("is refused: swept");
  });
});

describe("verifyImages", () => {
  const policy = () => verifying(signedBy(byKeys(ours)));

  test("counts attestors, and fetches an image once for all of them", async () => {
    const needing = (count) => verifying({ attestors: [{ count, entries: [byKeys(ours + theirs)] }] });
    front.requests.length = 0;
    expect(await messageFor(needing(undefined), "both")).toBeUndefined();
    const urls = front.requests.map(({ url }) => url);
    expect(urls).toEqual([...new Set(urls)]);
    expect(await messageFor(needing(2), "bundle")).toContain("is signed by too few of the attestors");
    expect(await messageFor(needing(1), "bundle")).toBeUndefined();
  });

  test("takes a key from a variable, and refuses if that is empty", async () => {
    const from = (value) =>
      verifying(signedBy(byKeys("{{ key }}")), { context: [{ name: "key", variable: { value } }] });
    expect(await messageFor(from(ours), "bundle")).toBeUndefined();
    expect(await messageFor(from(""), "bundle-keyless")).toContain("cannot be read");
  });

  test("a digest does not take an image past a pattern for its tags", async () => {
    for (const image of [pinned("unsigned"), `${front.host}/acme/app@${digests.unsigned}`])
      expect((await admit([policy()], pod({ image }))).message).toContain("is not signed");
  });

  test("leaves other and skipped images alone", async () => {
    const sparing = verifying({ ...signedBy(byKeys(ours)), skipImageReferences: [imageOf("unsigned")] });
    for (const image of ["nginx:1.29", imageOf("unsigned")])
      expect(await admit([sparing], pod({ image }))).toMatchObject({ message: undefined, image });
  });

  test("refuses a tag that was not pinned, unless the policy wants no digest", async () => {
    const validate = (document) =>
      testApp(handlersFrom([document]).slice(0, 1)).validate(pod({ image: imageOf("bundle") }));
    expect((await validate(policy())).message).toContain("has no digest");
    const lenient = verifying({ ...signedBy(byKeys(ours)), mutateDigest: false, verifyDigest: false });
    expect((await validate(lenient)).allowed).toBe(true);
  });

  test("covers workloads and image volumes", async () => {
    const { object: mutated, message } = await admit([policy()], deployment({ image: imageOf("bundle") }));
    expect([message, mutated.spec.template.spec.containers[0].image]).toEqual([undefined, pinned("bundle")]);
    expect((await admit([policy()], deployment({ image: imageOf("unsigned") }))).message).toContain(
      "(spec.template.spec.containers[0].image)",
    );
    const spec = { volumes: [{ name: "data", image: { reference: imageOf("unsigned") } }] };
    expect((await admit([policy()], pod({ spec }))).message).toContain("is not signed");
  });

  test("judges an update's new images, and all of them once it enters the rule's scope", async () => {
    const labelled = (labels, tag = "unsigned") => pod({ image: imageOf(tag), metadata: { labels } });
    const match = { any: [{ resources: { kinds: ["Pod"], selector: { matchLabels: { checked: "yes" } } } }] };
    const update = async (before, after) =>
      (await admit([verifying(signedBy(byKeys(ours)), { match })], after, { oldObject: before })).message;
    expect(await update(labelled({ checked: "yes" }), labelled({ checked: "yes", a: "b" }))).toBeUndefined();
    expect(await update(labelled({ checked: "yes" }, "bundle"), labelled({ checked: "yes" }))).toContain(
      "is not signed",
    );
    expect(await update(labelled({}), labelled({ checked: "yes" }))).toContain("is not signed");
  });

  test("finds the images of a custom kind through its extractors", async () => {
    const kind = {
      group: "example.com",
      version: "v1",
      kind: "Task",
      resource: "tasks",
      scope: "Namespaced",
    };
    const rule = {
      match: { any: [{ resources: { kinds: ["example.com/v1/Task"] } }] },
      imageExtractors: { Task: [{ path: "/spec/steps/*", value: "image" }] },
    };
    const documents = [customResourceDefinition(kind), verifying(signedBy(byKeys(ours)), rule)];
    const task = (...tags) =>
      object("example.com/v1", "Task", "t", {
        spec: { steps: tags.map((tag) => ({ image: imageOf(tag) })) },
      });
    const { message, object: mutated } = await admit(documents, task("bundle", "unsigned"));
    expect(mutated.spec.steps[0].image).toBe(pinned("bundle"));
    expect(message).toMatch(/^[^\n]*is not signed \(spec\.steps\[1\]\.image\)$/);
  });

  test("under Ignore an outage admits, but hides no refusal", async () => {
    const lenient = { ...policy(), spec: { ...policy().spec, failurePolicy: "Ignore" } };
    front.intercept = (request, response) =>
      request.url.includes(digests.bundle.slice(7)) && response.writeHead(503).end();
    const withInit = (image) =>
      pod({ image: pinned("bundle"), spec: { initContainers: [{ name: "init", image }] } });
    expect((await admit([policy()], withInit("nginx:1"))).message).toContain("is unreachable: HTTP 503");
    expect((await admit([lenient], withInit("nginx:1"))).message).toBeUndefined();
    expect((await admit([lenient], withInit(pinned("unsigned")))).message).toContain("is not signed");
  });
});

function imagePolicy(spec) {
  return object("policies.kyverno.io/v1", "ImageValidatingPolicy", "signed", {
    spec: {
      matchConstraints: { resourceRules: [{ ...POD_RULE, operations: ["CREATE", "UPDATE"] }] },
      matchImageReferences: [{ glob: `${front.host}/{acme,other}/*` }],
      attestors: [
        { name: "key", cosign: { key: { data: ours }, ctlog: { insecureIgnoreTlog: true } } },
        {
          name: "ci",
          cosign: {
            keyless: { identities: [{ issuer: ISSUER, subjectExpression: `"${WORKFLOW}"` }] },
            trustedRoot: { value: JSON.stringify(cosign.trustedRoot) },
          },
        },
      ],
      attestations: [{ name: "scan", intoto: { type: SCAN } }],
      validations: [
        {
          expression:
            "images.containers.map(image, verifyImageSignatures(image, [attestors.key, attestors.ci])).all(n, n > 0)",
          message: "sign it",
        },
      ],
      ...spec,
    },
  });
}

describe("an ImageValidatingPolicy", () => {
  test.each(LAYOUTS.flatMap((layout) => [layout, `${layout}-keyless`]))("pins and admits %s", async (tag) => {
    expect(await admit([imagePolicy()], pod({ image: imageOf(tag) }))).toMatchObject({
      message: undefined,
      image: pinned(tag),
    });
  });

  test("says why it refuses", async () => {
    expect(await messageFor(imagePolicy(), "unsigned")).toContain(
      `sign it: ${pinned("unsigned")} is not signed`,
    );
    front.intercept = (_, response) => response.writeHead(502).end();
    expect(await messageFor(imagePolicy(), "bundle")).toContain("is unreachable: HTTP 502");
  });

  test("reads a payload only once it is verified", async () => {
    const verified = "verifyAttestationSignatures(image, attestations.scan, [attestors.ci]) > 0";
    const clean = "extractPayload(image, attestations.scan).predicate.critical == 0";
    const checking = (body) =>
      imagePolicy({ validations: [{ expression: `images.containers.all(image, ${body})` }] });
    expect(await messageFor(checking(`${verified} && ${clean}`), "bundle-keyless")).toBeUndefined();
    expect(await messageFor(checking(`${verified} && !(${clean})`), "legacy-keyless")).toContain(
      "failed expression",
    );
    expect(await messageFor(checking(verified), "bundle")).toContain("has no attestation");
    expect(await messageFor(checking(clean), "bundle-keyless")).toContain(
      "only after its attestation has been verified",
    );
  });

  test("refuses an image that no validation looked at, also from kubectl debug", async () => {
    const oldObject = pod({ image: pinned("bundle") });
    const debugged = pod({
      image: pinned("bundle"),
      spec: { ephemeralContainers: [{ name: "d", image: imageOf("unsigned") }] },
    });
    const { message } = await admit([imagePolicy()], debugged, {
      oldObject,
      subResource: "ephemeralcontainers",
    });
    expect(message).toContain(`no validation has verified the image ${pinned("unsigned")}`);
  });

  test("covers workloads, and lets a running pod be labelled", async () => {
    expect((await admit([imagePolicy()], deployment({ image: imageOf("unsigned") }))).message).toContain(
      "is not signed",
    );
    const oldObject = pod({ image: imageOf("unsigned") });
    const labelled = pod({ image: imageOf("unsigned"), metadata: { labels: { a: "b" } } });
    expect(await admit([imagePolicy()], labelled, { oldObject })).toMatchObject({
      message: undefined,
      image: imageOf("unsigned"),
    });
  });
});

test("on a real API server both forms pin and refuse, and other images need no function", async () => {
  const cluster = await startCluster();
  try {
    for (const policy of [verifying(signedBy(byKeys(ours))), imagePolicy()]) {
      const handlers = handlersFrom([policy]).map((one) => ({ ...one, name: `${one.name}:${one.type}` }));
      const running = await enforce(cluster, handlers);
      const stored = pod({ name: policy.metadata.name, image: imageOf("bundle") });
      const { message, body } = await cluster.create(stored);
      expect([message, body.spec?.containers[0].image]).toEqual(["", pinned("bundle")]);
      const debugging = { spec: { ephemeralContainers: [{ name: "d", image: imageOf("unsigned") }] } };
      const how = { subresource: "ephemeralcontainers", type: "strategic-merge" };
      expect((await cluster.patch(stored, debugging, how)).message).toContain(pinned("unsigned"));
      expect((await cluster.dryRun(deployment({ image: imageOf("unsigned") }))).message).toContain(
        "is not signed",
      );

      running.stop();
      for (const other of [pod(), deployment()]) expect((await cluster.dryRun(other)).message).toBe("");
      for (const image of [pinned("bundle"), `${front.host}/acme/app@${digests.unsigned}`])
        expect((await cluster.dryRun(pod({ image }))).message).toContain("failed calling webhook");
    }
  } finally {
    await cluster.stop();
  }
});

const readingUser = () =>
  clusterPolicy(
    {
      validate: {
        message: "runs as root",
        foreach: [
          {
            list: "request.object.spec.containers",
            context: [
              {
                name: "data",
                imageRegistry: { reference: "{{ element.image }}", jmesPath: "configData.config" },
              },
            ],
            deny: { conditions: [{ key: "{{ data.User || '' }}", operator: "Equals", value: "root" }] },
          },
        ],
      },
    },
    {},
    "no-root",
  );
const readingLabel = () =>
  object("policies.kyverno.io/v1", "ValidatingPolicy", "no-shop", {
    spec: {
      matchConstraints: { resourceRules: [POD_RULE] },
      validations: [
        {
          expression:
            "object.spec.containers.all(c, image.GetMetadata(c.image).config.?config.?Labels.?owner.orValue('') != 'shop')",
          messageExpression:
            "image.GetMetadata(object.spec.containers[0].image).resolvedImage + ' is a shop image'",
        },
      ],
    },
  });

test.each(RUNTIMES)("all of the forms run in a built function on %s", async (runtime) => {
  using project = await createProject({
    "policies.yaml": toYamlStream([
      verifying(signedBy(byKeys(ours))),
      imagePolicy(),
      readingUser(),
      readingLabel(),
    ]),
    "postern.config.ts": `export default {
      url: "https://localhost",
      clusters: { test: {} },
      policies: [{ path: "policies.yaml", needs: { registries: ["${front.host}"] } }],
    };`,
  });
  await project.must(["build"]);
  const [, { webhooks }] = await project.manifests();
  await using running = await startFunction(runtime, project);
  async function refusalsOf(image) {
    const { pathname } = new URL(webhooks[0].clientConfig.url);
    const { response } = await running.http.call({
      method: "POST",
      path: pathname,
      body: reviewOf(pod({ image })),
    });
    return response.status?.message.split("\n") ?? [];
  }
  expect(await refusalsOf(pinned("bundle"))).toEqual([]);
  expect(await refusalsOf(pinned("unsigned"))).toEqual([
    `policy/rule: the image ${pinned("unsigned")} is not signed (spec.containers[0].image)`,
    `signed: sign it: ${pinned("unsigned")} is not signed`,
    expect.stringContaining("no-root/rule: runs as root"),
    `no-shop: ${pinned("unsigned")} is a shop image`,
  ]);
  expect((await refusalsOf("elsewhere.example.com/app:1")).join()).toContain(
    "a registry is not in needs.registries",
  );
});
