// Images at build time and in `postern test`, neither of which calls a registry.

import { readFileSync } from "node:fs";
import { describe, expect, test } from "vitest";
import { verifyImages } from "../../../functions/index.ts";
import { toYamlStream } from "../../../infra/base/yaml/write.ts";
import { findMistakes } from "../../../infra/project/mistakes.ts";
import { configOf } from "../../support/app.ts";
import { OTHER_KEY, PRIVATE_KEY, PUBLIC_KEY } from "../../support/keys.ts";
import { object, pod } from "../../support/objects.ts";
import { clusterPolicy, POD_RULE, readPolicies } from "../../support/policies.ts";
import { createProject } from "../../support/project.ts";

const identity = { issuer: "https://issuer.example.com", subject: "https://ci.example.com/release" };

test.each([
  [{}, "name a signer"],
  [{ keys: PUBLIC_KEY }, "keys"],
  [{ keys: ["cosign.pub"] }, "keys[0]: this is not a public key in PEM"],
  [{ keys: [PUBLIC_KEY, PRIVATE_KEY] }, "keys[1]: this is a private key"],
  [{ keys: [PUBLIC_KEY + OTHER_KEY] }, "keys[0]: this holds several keys"],
  [{ keyless: [{ subject: "me" }] }, "keyless[0].issuer"],
  [{ keyless: [identity], trustedRoot: "{}" }, "trustedRoot: this is not a trusted root"],
  [{ keys: [PUBLIC_KEY], attestations: [{ predicateType: "slsaprovenance" }] }, "must be the whole type"],
  [{ keys: [PUBLIC_KEY], images: ["acme/app"] }, "must be a registry"],
])("verifyImages refuses the options %#", (options, message) => {
  expect(findMistakes(configOf(verifyImages({ images: ["reg.test"], ...options }))).join()).toContain(
    message,
  );
});

test("a key may be saved with a byte order mark, CRLF or indentation", () => {
  const keys = [
    `\uFEFF${PUBLIC_KEY}`,
    PUBLIC_KEY.replaceAll("\n", "\r\n"),
    PUBLIC_KEY.replaceAll("\n", "\n    "),
  ];
  expect(findMistakes(configOf(verifyImages({ images: ["reg.test"], keys })))).toEqual([]);
});

const verifying = (entry) => clusterPolicy({ verifyImages: [{ imageReferences: ["reg.test/*"], ...entry }] });
const by = (attestor) => ({ attestors: [{ entries: [attestor] }] });
const imagePolicy = (attestor) =>
  object("policies.kyverno.io/v1", "ImageValidatingPolicy", "signed", {
    spec: {
      matchConstraints: { resourceRules: [POD_RULE] },
      matchImageReferences: [{ glob: "reg.test/*" }],
      attestors: [{ name: "a", ...attestor }],
      validations: [
        { expression: "images.containers.all(image, verifyImageSignatures(image, [attestors.a]) > 0)" },
      ],
    },
  });

test.each([
  [verifying({ type: "Notary" }), "Notary signatures are not supported"],
  [imagePolicy({ notary: {} }), "Notary signatures are not supported"],
  [verifying(by({ keys: { kms: "awskms:///key" } })), "cosign public-key"],
  [verifying(by({ keys: { publicKeys: "nonsense" } })), "this is not a public key"],
  [verifying(by({ keyless: { issuer: identity.issuer } })), "anyone can sign keylessly"],
  [verifying(by({})), "anyone can sign keylessly"],
  [verifying({ attestations: [{ type: "https://example.com/scan" }] }), "an attestation needs attestors"],
  [verifying(by({ keyless: { ...identity, subjectRegExp: "acme" } })), "start it with ^"],
  [verifying(by({ keyless: { ...identity, subjects: "x" } })), "subjects"],
  [verifying({ imageReferences: ["*"] }), "as { path, needs: { registries } }"],
])("the build reports the policy %#, with its line", (policy, message) => {
  expect(readPolicies([policy]).diagnostics).toEqual([
    expect.stringMatching(new RegExp(`^policy.yaml:\\d+:\\d+: .*${RegExp.escape(message)}`)),
  ]);
});

describe("a suite's images", () => {
  const names = ["good", "theirs", "unsigned", "down", "unlisted"];
  const files = (policies, policy, fileName = "postern-test.yaml") => ({
    "pods.yaml": toYamlStream(names.map((name) => pod({ name, image: `reg.test/${name}:1` }))),
    [fileName]: toYamlStream([
      {
        kind: "Test",
        policies,
        resources: ["pods.yaml"],
        images: [
          { image: "reg.test/good:1", signatures: [{ key: PUBLIC_KEY }] },
          { image: "reg.test/theirs:1", signatures: [{ key: OTHER_KEY }, identity] },
          {
            image: "reg.test/unsigned:1",
            attestations: [{ key: PUBLIC_KEY, predicateType: "https://example.com/scan" }],
          },
          { image: "reg.test/down:1", unreachable: true },
        ],
        results: [
          { policy, resources: ["good"], result: "pass" },
          { policy, resources: ["theirs", "unsigned"], result: "fail" },
          { policy, resources: ["down", "unlisted"], result: "error" },
        ],
      },
    ]),
  });

  test("stand in for the registry, for a handler", async () => {
    using project = await createProject({
      ...files([], "verify-images"),
      "postern.config.ts": `import { verifyImages } from "postern/handlers";
        const handlers = [verifyImages({ images: ["reg.test"], keys: [${JSON.stringify(PUBLIC_KEY)}] })];
        export default { url: "https://localhost", clusters: { test: {} }, handlers };`,
    });
    expect(await project.must(["test"])).toContain("5 passed");
  });

  test.each([
    ["policy", verifying(by({ keys: { publicKeys: PUBLIC_KEY } }))],
    ["signed", imagePolicy({ cosign: { key: { data: PUBLIC_KEY } } })],
  ])("and for the policy %s", async (name, policy) => {
    using project = await createProject({
      ...files(["policy.yaml"], name),
      "policy.yaml": toYamlStream([policy]),
    });
    expect(await project.must(["test"])).toContain("5 passed");
  });
});

test.each([
  ["noMutableTags()", false, false],
  ['pinDigests({ images: ["reg.test"] })', true, false],
  [`verifyImages({ images: ["reg.test"], keys: [${JSON.stringify(PUBLIC_KEY)}] })`, true, true],
])("a bundle has only the image code that it needs: %#", async (handler, hasClient, hasSigstore) => {
  using project = await createProject({
    "policy.yaml": toYamlStream([clusterPolicy({ validate: { pattern: { spec: { hostPID: false } } } })]),
    "postern.config.ts": `import * as all from "postern/handlers";
      export default { url: "https://localhost", clusters: { test: {} }, handlers: [all.${handler}], policies: ["policy.yaml"] };`,
  });
  await project.must(["build"]);
  for (const file of ["worker.js", "server.mjs"]) {
    const code = readFileSync(project.path(`.postern/${file}`), "utf8");
    expect([code.includes("docker-content-digest"), /sigstore/.test(code)]).toEqual([hasClient, hasSigstore]);
  }
  expect(readFileSync(project.path(".postern/worker.js"), "utf8").includes("node:")).toBe(hasSigstore);
});
