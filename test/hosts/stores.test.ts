import { once } from "node:events";
import { createServer } from "node:http";
import { convertV4MiniflareOptions, Miniflare } from "miniflare";
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { keysIn } from "../../infra/hosts/aws/client.ts";
import { s3Store } from "../../infra/hosts/aws/s3-store.ts";
import { directoryStore } from "../../infra/hosts/node/directory-store.ts";
import { openStore } from "../../infra/hosts/node/facts.ts";
import { kvStore, storeKey } from "../../shared/lookups/store.ts";
import { startMinio } from "../support/minio.ts";
import { createProject, execute } from "../support/project.ts";

let minio, miniflare, folder;
beforeAll(async () => {
  [minio, folder] = await Promise.all([startMinio(), createProject()]);
  const script = "export default {}";
  miniflare = new Miniflare(
    convertV4MiniflareOptions({ cf: false, modules: true, script, kvNamespaces: ["FACTS"] }),
  );
});
afterAll(() => Promise.all([minio?.stop(), miniflare?.dispose(), folder?.remove()]));

function bucket(changes = {}) {
  const env = { ...minio.env, ...changes };
  return s3Store(env, async () => keysIn(env));
}

describe.each([
  ["KV", async () => kvStore(await miniflare.getKVNamespace("FACTS"))],
  ["a folder", () => directoryStore(folder.path("facts"))],
  ["a bucket", () => bucket()],
])("%s", (_, open) => {
  const key = (name, cluster = "Prod_eu.1") => storeKey(cluster, "ingresses.networking.k8s.io", name);

  test("has nothing under a key that was never written, and deleting that is no error", async () => {
    const store = await open();
    await store.delete(key("absent"));
    expect(await store.get(key("absent"))).toBeUndefined();
  });

  test.each([
    ["nothing", ""],
    ["a 64-bit integer", '[{"n":9223372036854775807,"x":1.0}]'],
    ["any script", '["żółć 日本語 🙂 \\u0000 <&>"]'],
    ["megabytes", JSON.stringify(["é".repeat(3_000_000)])],
  ])("gives another instance %s back as it was", async (_, value) => {
    await (await open()).put(key("value"), value);
    expect((await (await open()).get(key("value"))) === value).toBe(true);
  });

  test("keeps clusters apart, and deletes only what it is told to", async () => {
    const store = await open();
    await Promise.all([store.put(key("index", "a"), "a"), store.put(key("index", "b"), "b")]);
    await store.delete(key("index", "a"));
    expect([await store.get(key("index", "a")), await store.get(key("index", "b"))]).toEqual([
      undefined,
      "b",
    ]);
  });

  test("never shows half of a write", async () => {
    const store = await open();
    const values = ["a", "b", "c"].map((letter) => letter.repeat(300_000));
    await store.put(key("contended"), values[0]);
    const reads = await Promise.all(
      values.flatMap((value) => [
        store.put(key("contended"), value).then(() => value),
        store.get(key("contended")),
      ]),
    );
    expect(reads.every((one) => values.includes(one))).toBe(true);
  });
});

describe("a bucket", () => {
  test.each([
    [{ POSTERN_FACTS_BUCKET: "missing" }, "NoSuchBucket"],
    [{ AWS_SECRET_ACCESS_KEY: "another" }, "SignatureDoesNotMatch"],
  ])("with %j fails, and does not seem empty", async (changes, code) => {
    await expect(bucket(changes).get("facts/a")).rejects.toMatchObject({ code });
    await expect(bucket(changes).put("facts/a", "a")).rejects.toThrow(`s3 answered ${code}`);
  });

  test("can be shared under prefixes", async () => {
    await bucket({ POSTERN_FACTS_BUCKET: "s3://facts/one/" }).put("facts/a", "one");
    expect([await bucket().get("one/facts/a"), await bucket().get("facts/a")]).toEqual(["one", undefined]);
  });

  test.each([
    [
      { POSTERN_FACTS_BUCKET: "https://example.com/facts" },
      "POSTERN_FACTS_BUCKET must be BUCKET or BUCKET/PREFIX",
    ],
    [{ POSTERN_FACTS_BUCKET: "facts/../other" }, "POSTERN_FACTS_BUCKET must be"],
    [{ AWS_ENDPOINT_URL_S3: "minio:9000" }, "AWS_ENDPOINT_URL_S3 must be an http or https URL"],
    [{ AWS_ACCESS_KEY_ID: "" }, "POSTERN_FACTS_BUCKET needs AWS_ACCESS_KEY_ID"],
  ])("with %j is refused at the start", (changes, message) =>
    expect(openStore({ ...minio.env, ...changes }, "unused")).rejects.toThrow(message),
  );

  test("is read again over a connection that was dropped", async () => {
    let calls = 0;
    await using server = createServer((_, response) =>
      calls++ === 0 ? response.destroy() : response.end("[]"),
    );
    await once(server.listen(0, "127.0.0.1"), "listening");
    expect(await bucket({ AWS_ENDPOINT_URL_S3: `http://127.0.0.1:${server.address().port}` }).get("a")).toBe(
      "[]",
    );
  });

  test("takes a task role's credentials from the container's agent", async () => {
    const { AWS_ACCESS_KEY_ID: AccessKeyId, AWS_SECRET_ACCESS_KEY: SecretAccessKey, ...rest } = minio.env;
    const role = { AccessKeyId, SecretAccessKey, Token: "", Expiration: new Date(Date.now() + 3_600_000) };
    await using agent = createServer((_, response) => response.end(JSON.stringify(role)));
    await once(agent.listen(0, "127.0.0.1"), "listening");
    await bucket().put("facts/role", "found");
    const script = `import { openStore } from "./infra/hosts/node/facts.ts";
      console.log(await (await openStore(process.env, "unused")).get("facts/role"));`;
    const env = { ...rest, AWS_CONTAINER_CREDENTIALS_FULL_URI: `http://127.0.0.1:${agent.address().port}` };
    const { stdout } = await execute(process.execPath, ["--experimental-strip-types", "-e", script], { env });
    expect(stdout).toBe("found\n");
  });
});
