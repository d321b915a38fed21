import { once } from "node:events";
import { createServer } from "node:http";
import { createServer as createTlsServer } from "node:https";
import { connect } from "node:net";
import { pipeline } from "node:stream";
import { afterEach, expect, onTestFinished, test, vi } from "vitest";
import { functionApi } from "../../../infra/project/function-api.ts";
import { createCertificate } from "../../../infra/tools/sandbox/certificates.ts";

afterEach(() => vi.unstubAllEnvs());

async function listen(server) {
  await once(server.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => void server.close());
  return server.address().port;
}

test("HTTPS_PROXY carries requests to the function, whose certificate is still checked", async () => {
  const tls = await createCertificate(["function.test", "127.0.0.1"]);
  const port = await listen(createTlsServer(tls, ({ url }, response) => response.end(url)));
  const tunnels = [];
  const proxy = createServer().on("connect", (request, socket) => {
    tunnels.push(request.url);
    socket.write("HTTP/1.1 200 OK\r\n\r\n");
    pipeline(socket, connect(port, "127.0.0.1"), socket, () => {});
  });
  const proxyPort = await listen(proxy);
  vi.stubEnv("HTTPS_PROXY", `127.0.0.1:${proxyPort}`);
  vi.stubEnv("NO_PROXY", "other.test");
  const ask = (url, ca) => functionApi({ url, ca }, "prod", "token").call({ path: "/status" });

  expect(await ask(`https://127.0.0.1:${port}`, tls.cert)).toBe("/v1/prod/status");
  expect(tunnels).toEqual([]);
  // Only the proxy is told this name.
  expect(await ask("https://function.test", tls.cert)).toBe("/v1/prod/status");
  expect(tunnels).toEqual(["function.test:443"]);
  await expect(ask("https://function.test", undefined)).rejects.toThrow("certificate");

  vi.stubEnv("HTTPS_PROXY", `socks5://127.0.0.1:${proxyPort}`);
  await expect(ask("https://function.test", tls.cert)).rejects.toThrow("HTTP or HTTPS proxy");
});
