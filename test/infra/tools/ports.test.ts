import { randomInt } from "node:crypto";
import { once } from "node:events";
import { createServer } from "node:net";
import { expect, test, vi } from "vitest";
import { freePort } from "../../../infra/tools/sandbox/ports.ts";

vi.mock("node:crypto", { spy: true });

test("a port is not given out again while nothing listens on it", async () => {
  const first = await freePort();
  randomInt.mockReturnValueOnce(first);
  expect(await freePort()).not.toBe(first);
});

test("a port on which something listens is passed over", async () => {
  await using server = createServer().listen(0, "127.0.0.1");
  await once(server, "listening");
  const { port } = server.address();
  randomInt.mockReturnValueOnce(port);
  expect(await freePort()).not.toBe(port);
  expect(randomInt).toHaveReturnedWith(port);
});
