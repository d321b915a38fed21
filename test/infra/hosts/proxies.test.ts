import { expect, test } from "vitest";
import { sourceFinder } from "../../../infra/hosts/node/proxies.ts";
import { startFunction } from "../../support/function.ts";
import { createProject } from "../../support/project.ts";

const from = (remoteAddress, ...lines) => ({
  socket: { remoteAddress },
  headersDistinct: lines.length > 0 ? { "x-forwarded-for": lines } : {},
});

test.each([
  ["no proxy is trusted by default", undefined, from("10.0.0.1", "192.0.2.1"), "10.0.0.1"],
  ["a stranger's header is ignored", "10.0.0.0/24", from("198.51.100.1", "192.0.2.1"), "198.51.100.1"],
  ["a proxy's own call is its own", "10.0.0.0/24", from("10.0.0.1"), "10.0.0.1"],
  [
    "what the caller wrote is ignored",
    "10.0.0.0/24",
    from("10.0.0.1", "192.0.2.1, 198.51.100.1"),
    "198.51.100.1",
  ],
  [
    "proxies may be chained",
    "10.0.0.1, 10.0.1.1",
    from("::ffff:10.0.0.1", "192.0.2.1", "10.0.1.1"),
    "192.0.2.1",
  ],
  ["a port is dropped", "10.0.0.1", from("10.0.0.1", "192.0.2.1:4711"), "192.0.2.1"],
  ["so are brackets", "10.0.0.1", from("10.0.0.1", "[2001:db8::1]:4711"), "2001:db8::1"],
  ["nonsense ends the search", "10.0.0.1", from("10.0.0.1", "192.0.2.1, unknown"), "unknown"],
])("%s", (_, trusted, incoming, address) => expect(sourceFinder(trusted)(incoming)).toBe(address));

test("a range that is none stops the server", () => {
  expect(() => sourceFinder("10.0.0.0/24,true")).toThrow(
    '--trust-proxy: "true" is not an IP address or a CIDR',
  );
});

test.each([
  [{}, 404],
  [{ POSTERN_TRUST_PROXY: "127.0.0.1" }, 400],
])("with %j a forwarded review gets %i", async (env, status) => {
  using project = await createProject({
    "postern.config.ts": `import { noMutableTags } from "postern/handlers";
      export default { url: "https://a.example", clusters: { a: { sourceAddresses: ["192.0.2.1"] } }, handlers: [noMutableTags()] };`,
  });
  await project.must(["build"]);
  await using running = await startFunction("node", project, { env });
  const path = new URL((await project.manifests())[1].webhooks[0].clientConfig.url).pathname;
  // An empty review is refused only once its sender has been let in.
  const request = { method: "POST", path, body: {}, headers: { "x-forwarded-for": "192.0.2.1" } };
  expect((await running.http.send(request)).status).toBe(status);
});
