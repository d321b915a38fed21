// The registry client, against stand-ins for `fetch`: most of what matters here happens between HTTPS hosts.

import { afterEach, describe, expect, test, vi } from "vitest";
import { pinDigests, verifyImages } from "../../../functions/index.ts";
import { describeImage, findSignatures, resolveImage, validator } from "../../../shared/index.ts";
import { testApp } from "../../support/app.ts";
import { PUBLIC_KEY } from "../../support/keys.ts";
import { pod } from "../../support/objects.ts";
import { digestOf, dockerConfig, LOGIN } from "../../support/registry.ts";

const CONFIG = JSON.stringify({ config: { User: "app" } });
const descriptorOf = (body, more = {}) => ({ digest: digestOf(body), size: body.length, ...more });
const MANIFEST = JSON.stringify({ config: descriptorOf(CONFIG), layers: [] });
const DIGEST = digestOf(MANIFEST);
const IMAGE = "reg.test/app:1";

const answer = (status, headers = {}, body = null) => new Response(body, { status, headers });
const challenge = (realm) =>
  answer(401, { "www-authenticate": `Bearer realm="${realm}",service="reg",scope="all"` });

/** A registry that holds these documents, and has the first under every tag. */
function holding(...documents) {
  return ({ url, method }) => {
    const name = url.split("/").at(-1);
    if (url.includes("/referrers/") || name.startsWith("sha256-")) return answer(404);
    const body = name.startsWith("sha256:") ? documents.find((one) => digestOf(one) === name) : documents[0];
    return body
      ? answer(200, { "docker-content-digest": digestOf(body) }, method === "HEAD" ? null : body)
      : answer(404);
  };
}
const plain = holding(MANIFEST, CONFIG);

function serve(respond) {
  const seen = [];
  vi.stubGlobal("fetch", async (url, { method = "GET", headers, body }) => {
    seen.push({ url: String(url), method, authorization: headers.authorization, headers, body });
    return (await respond(seen.at(-1))) ?? plain(seen.at(-1));
  });
  return seen;
}
afterEach(() => vi.unstubAllGlobals());

/** Gives a function that runs a lookup in a review, and gives its result or its error's message. */
function lookingUp(lookUp, needs = {}, env = {}) {
  const handler = validator({
    name: "look",
    match: { kinds: ["Pod"] },
    needs: { registries: ["reg.test"], secrets: Object.keys(env), ...needs },
    validate: async ({ spec }, context) => {
      const result = await lookUp(context, spec.containers[0].image).catch(({ message }) => message);
      return [{ message: JSON.stringify(result) }];
    },
  });
  const app = testApp([handler], { url: "https://localhost" });
  return async (image = IMAGE, timeout = 5) =>
    JSON.parse((await app.validate(pod({ image }), { env, timeout })).message.replace("look: ", ""));
}

describe("where a lookup goes", () => {
  test.each([
    ["reg.test", "reg.test:443/app", "https://reg.test/v2/app/manifests/latest"],
    ["docker.io", "nginx:1", "https://registry-1.docker.io/v2/library/nginx/manifests/1"],
    ["*.pkg.test", "eu.pkg.test/app:1", "https://eu.pkg.test/v2/app/manifests/1"],
    ["localhost:5000", "localhost:5000/app:1", "http://localhost:5000/v2/app/manifests/1"],
    ["https://localhost:5000", "localhost:5000/app:1", "https://localhost:5000/v2/app/manifests/1"],
    ["127.0.0.1.test", "127.0.0.1.test/app:1", "https://127.0.0.1.test/v2/app/manifests/1"],
  ])("with %s declared, %s is asked for at %s", async (registry, image, url) => {
    const seen = serve(() => undefined);
    expect(await lookingUp(resolveImage, { registries: [registry] })(image)).toBe(DIGEST);
    expect(seen).toMatchObject([{ url, method: "HEAD" }]);
  });

  test.each([
    "reg.test.evil.test/app",
    "reg.test:8443/app",
    "evilpkg.test/app",
    "localhost/app",
    "app",
    "reg.test/../x",
  ])("%s is not called", async (image) => {
    const seen = serve(() => undefined);
    const result = await lookingUp(describeImage, { registries: ["reg.test", "*.pkg.test"] })(image);
    expect(result).toMatch(/not in needs.registries|not valid/);
    expect(seen).toEqual([]);
  });

  test("a blob's redirect is followed over HTTPS, without the credential", async () => {
    const seen = serve(({ url, authorization }) => {
      if (url.startsWith("https://cdn.test/")) return answer(200, {}, CONFIG);
      if (!authorization) return answer(401, { "www-authenticate": 'Basic realm="reg"' });
      return url.includes("/blobs/") ? answer(307, { location: "https://cdn.test/b?signed" }) : undefined;
    });
    const { config } = await lookingUp(describeImage, {}, { AUTH: dockerConfig("reg.test") })();
    expect(config.config.User).toBe("app");
    expect(seen.slice(-2).map(({ authorization }) => authorization)).toEqual([`Basic ${LOGIN}`, undefined]);
  });

  test.each(["http://cdn.test/b", "http://localhost:9000/b", "https://user:pass@cdn.test/b", "file:///b"])(
    "neither a redirect nor a challenge leads to %s",
    async (location) => {
      let seen = serve(() => answer(302, { location }));
      expect(await lookingUp(resolveImage)()).toContain("redirects to an address that is not HTTPS");
      expect(seen).toHaveLength(1);
      seen = serve(() => challenge(location));
      expect(await lookingUp(resolveImage)()).toContain("its token service is not HTTPS");
      expect(seen).toHaveLength(1);
    },
  );
});

describe("credentials", () => {
  const withTokens = (realm, grants = ({ authorization }) => authorization === `Basic ${LOGIN}`) =>
    serve((request) => {
      if (request.url.startsWith(realm))
        return grants(request) ? Response.json({ token: "pass" }) : answer(401);
      return request.authorization === "Bearer pass" ? undefined : challenge(realm);
    });

  test("one token for the repository serves all of a lookup's requests", async () => {
    const seen = withTokens("https://reg.test/token");
    expect((await lookingUp(describeImage, {}, { AUTH: dockerConfig("reg.test") })()).digest).toBe(DIGEST);
    const tokens = seen.filter(({ url }) => url.includes("/token"));
    expect(tokens.map(({ url }) => url)).toEqual([
      "https://reg.test/token?scope=repository%3Aapp%3Apull&service=reg",
    ]);
  });

  test("a password goes to a token service on another host only if that is declared, or Docker Hub's", async () => {
    const env = { AUTH: dockerConfig("reg.test") };
    const seen = withTokens("https://login.test/token");
    expect(await lookingUp(resolveImage, {}, env)()).toContain(
      "only if needs.hosts lists https://login.test",
    );
    expect(seen.filter(({ authorization }) => authorization)).toEqual([]);
    expect(await lookingUp(resolveImage, { hosts: ["login.test"] }, env)()).toBe(DIGEST);
    withTokens("https://auth.docker.io/token");
    const hub = { AUTH: dockerConfig("https://index.docker.io/v1/") };
    expect(await lookingUp(resolveImage, { registries: ["docker.io"] }, hub)("nginx")).toBe(DIGEST);
  });

  test.each([
    [
      "a user and a password",
      JSON.stringify({ auths: { "https://reg.test": { username: "robot", password: "open-sesame" } } }),
    ],
    ["a byte order mark and CRLF", `\uFEFF${dockerConfig("reg.test").replace("{", "{\r\n")}\r\n`],
    ["a path", JSON.stringify({ auths: { "reg.test": { auth: "other" }, "reg.test/app": { auth: LOGIN } } })],
  ])("a Docker config may have %s", async (_, text) => {
    withTokens("https://reg.test/token");
    expect(await lookingUp(resolveImage, {}, { OTHER: "not JSON", AUTH: text })()).toBe(DIGEST);
  });

  test("another registry's login is not used, and the refusal says what is missing", async () => {
    const seen = withTokens("https://reg.test/token");
    expect(await lookingUp(resolveImage, {}, { AUTH: dockerConfig("reg.test.other") })()).toBe(
      "the registry reg.test refuses access (HTTP 401); check the image's name, or put a Docker config with a login for it in needs.secrets",
    );
    expect(seen.filter(({ authorization }) => authorization)).toEqual([]);
  });

  test("an identity token is exchanged", async () => {
    withTokens(
      "https://reg.test/token",
      ({ body }) => new URLSearchParams(body).get("refresh_token") === "refresh",
    );
    const AUTH = JSON.stringify({ auths: { "reg.test": { identitytoken: "refresh" } } });
    expect(await lookingUp(resolveImage, {}, { AUTH })()).toBe(DIGEST);
  });

  test("a token that has been revoked is replaced", async () => {
    let token = "first";
    serve(({ url, authorization }) => {
      if (url.includes("/token")) return Response.json({ access_token: token });
      return authorization === `Bearer ${token}` ? undefined : challenge("https://reg.test/token");
    });
    const lookUp = lookingUp(resolveImage);
    await lookUp("reg.test/app:1");
    token = "second";
    expect(await lookUp("reg.test/app:2")).toBe(DIGEST);
  });

  test("ECR's password comes from AWS credentials", async () => {
    const registry = "123456789012.dkr.ecr.eu-west-1.amazonaws.com";
    const seen = serve(({ url, authorization }) => {
      if (url.startsWith("https://api."))
        return Response.json({ authorizationData: [{ authorizationToken: LOGIN }] });
      return authorization === `Basic ${LOGIN}` ? undefined : answer(401, { "www-authenticate": "Basic" });
    });
    const env = { AWS_ACCESS_KEY_ID: "dummy", AWS_SECRET_ACCESS_KEY: "dummy" };
    expect(await lookingUp(resolveImage, { registries: [registry] }, env)(`${registry}/app:1`)).toBe(DIGEST);
    expect(seen[1]).toMatchObject({
      url: "https://api.ecr.eu-west-1.amazonaws.com/",
      authorization: expect.stringMatching(
        /^AWS4-HMAC-SHA256 Credential=dummy\/\d+\/eu-west-1\/ecr\/aws4_request/,
      ),
      headers: { "x-amz-target": "AmazonEC2ContainerRegistry_V20150921.GetAuthorizationToken" },
    });
  });
});

describe("trouble", () => {
  test("a 429 is waited out, unless that would pass the deadline", async () => {
    const waits = ["0", "1"];
    serve(() => (waits.length > 0 ? answer(429, { "retry-after": waits.shift() }) : undefined));
    expect(await lookingUp(resolveImage)()).toBe(DIGEST);
    const seen = serve(() => answer(429, { "retry-after": "60" }));
    expect(await lookingUp(resolveImage)()).toBe(
      "the registry reg.test is unreachable: its rate limit is used up (HTTP 429)",
    );
    expect(seen).toHaveLength(1);
  });

  test("a failure is not kept, and a tag is", async () => {
    const lookUp = lookingUp(resolveImage);
    serve(() => answer(404));
    expect(await lookUp()).toBe("the registry reg.test has no such image");
    const seen = serve(() => undefined);
    expect([await lookUp(), await lookUp(), seen.length]).toEqual([DIGEST, DIGEST, 1]);
  });

  test("a registry that states no digest is asked for the manifest", async () => {
    serve(({ method }) => (method === "HEAD" ? answer(200) : undefined));
    expect(await lookingUp(resolveImage)()).toBe(DIGEST);
  });

  test.each([
    ["/blobs/", CONFIG.replace("app", "adm"), "does not match its digest"],
    ["/manifests/sha256:", MANIFEST.replace("[]", "[ ]"), "does not match its digest"],
    ["/blobs/", `${CONFIG} `, "is larger than"],
    ["/manifests/sha256:", " ".repeat(2 ** 20 + 1), "is larger than 1048576 bytes"],
  ])("a wrong answer to %s is refused", async (route, body, message) => {
    serve(({ url }) => (url.includes(route) ? answer(200, {}, body) : undefined));
    expect(await lookingUp(describeImage)()).toContain(message);
  });

  test("a pod with very many images makes a bounded number of requests, and is refused even under Ignore", async () => {
    const seen = serve(() => undefined);
    const containers = Array.from({ length: 2000 }, (_, at) => ({
      name: `c${at}`,
      image: `reg.test/a${at}@${DIGEST}`,
    }));
    const app = testApp(verifyImages({ images: ["reg.test"], keys: [PUBLIC_KEY], failurePolicy: "Ignore" }));
    expect((await app.validate(pod({ spec: { containers } }))).allowed).toBe(false);
    expect(seen).toHaveLength(256);
  });
});

test("an index gives the image of a platform", async () => {
  const arm = JSON.stringify({ config: descriptorOf(CONFIG), annotations: { arch: "arm" } });
  const entry = (body, os, architecture) => descriptorOf(body, { platform: { os, architecture } });
  const index = JSON.stringify({
    manifests: [entry(arm, "linux", "arm64"), entry(MANIFEST, "linux", "amd64")],
  });
  serve(holding(index, arm, MANIFEST, CONFIG));
  const describeFor = (platform) => lookingUp((context, image) => describeImage(context, image, platform))();
  expect(await describeFor()).toMatchObject({
    digest: digestOf(index),
    index: JSON.parse(index),
    manifest: { layers: [] },
  });
  expect((await describeFor("linux/arm64")).manifest.annotations).toEqual({ arch: "arm" });
  expect(await describeFor("windows/amd64")).toContain("no image for windows/amd64");
});

test("the referrers API is read page by page, and what is broken there is only rejected", async () => {
  const BUNDLE = "application/vnd.dev.sigstore.bundle.v0.3+json";
  const referrer = JSON.stringify({ layers: [descriptorOf("{}", { mediaType: BUNDLE })] });
  const page = (headers, ...manifests) => Response.json({ manifests }, { headers });
  const seen = serve((request) => {
    if (request.url.endsWith("?page=2")) return page({}, descriptorOf(referrer, { artifactType: BUNDLE }));
    if (!request.url.includes("/referrers/")) return holding(referrer, "{}")(request);
    const link = '<https://elsewhere.test/next?page=2>; rel="next"';
    return page(
      { link },
      descriptorOf("gone", { artifactType: BUNDLE }),
      descriptorOf("sbom", { artifactType: "text/spdx" }),
    );
  });
  const lookUp = lookingUp((context, image) =>
    findSignatures(context, image, { authority: { key: PUBLIC_KEY } }),
  );
  expect(await lookUp(`reg.test/app@${DIGEST}`)).toEqual({
    claims: [],
    rejections: ["a signature is listed but missing", "a signature is malformed"],
  });
  expect(
    seen.filter(({ url }) => !url.startsWith("https://reg.test/") || url.endsWith(digestOf("sbom"))),
  ).toEqual([]);
});

describe("pinDigests", () => {
  const app = () => testApp([pinDigests({ images: ["docker.io", "reg.test/acme"] })]);
  const withImages = (...images) =>
    pod({ spec: { containers: images.map((image, at) => ({ name: `c${at}`, image })) } });

  test("pins what it is about, asks once for each, and leaves the rest", async () => {
    const seen = serve(({ url }) => (url.includes("/gone/") ? answer(404) : undefined));
    const left = [`nginx@${digestOf("other")}`, "reg.test/acme-not/app:1", "gone:1"];
    const tagged = ["nginx", "docker.io/library/nginx", "reg.test:443/acme/app:1"];
    const { object, auditAnnotations } = await app().mutate(withImages(...tagged, ...left));
    expect(object.spec.containers.map(({ image }) => image)).toEqual([
      ...tagged.map((one) => `${one}@${DIGEST}`),
      ...left,
    ]);
    expect(auditAnnotations["pin-digests.unpinned"]).toBe("the registry docker.io has no such image");
    expect(seen).toHaveLength(3);
  });

  test("fails open", async () => {
    serve(() => answer(503));
    expect(await app().mutate(withImages("nginx"))).toMatchObject({
      allowed: true,
      patch: [],
      warnings: [expect.stringContaining("the registry docker.io is unreachable: HTTP 503")],
    });
  });
});

test("verifyImages in audit mode neither pins nor refuses", async () => {
  serve(() => undefined);
  const app = testApp(verifyImages({ images: ["reg.test"], keys: [PUBLIC_KEY], mode: "audit" }));
  expect((await app.mutate(pod({ image: IMAGE }))).patch).toEqual([]);
  expect(await app.validate(pod({ image: IMAGE }))).toMatchObject({
    allowed: true,
    auditAnnotations: { audited: "verify-images" },
  });
});
