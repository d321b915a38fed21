import { once } from "node:events";
import { connect, createServer } from "node:net";
import { freePort } from "../../infra/tools/sandbox/ports.ts";

/** A loopback TCP port in front of the function, which a test can point elsewhere, delay or close. */
export async function startGate() {
  const port = await freePort();
  const sockets = new Set();
  let choose = () => new Promise(() => {});

  const server = createServer({ noDelay: true }, async (client) => {
    sockets.add(client);
    client.on("error", () => {}).on("close", () => sockets.delete(client));
    const upstream = connect({ port: await choose(), host: "127.0.0.1", noDelay: true });
    upstream.on("error", () => client.destroy());
    client.on("close", () => upstream.destroy());
    client.pipe(upstream).pipe(client);
  });
  /** Waits for the API server to close its side, or it would send its next review down a dead connection. */
  async function dropConnections() {
    const hangUp = (socket) =>
      new Promise((resolve) => socket.once("close", resolve).unpipe().resume().end());
    await Promise.all([...sockets].map(hangUp));
  }

  return {
    port,
    url: `https://127.0.0.1:${port}`,
    /** Sends each new connection to the port that `next` resolves with. */
    async route(next, { keepConnections = false } = {}) {
      choose = next;
      if (!keepConnections) await dropConnections();
      if (!server.listening) await once(server.listen(port, "127.0.0.1"), "listening");
    },
    async close() {
      await dropConnections();
      if (server.listening) await once(server.close(), "close");
    },
  };
}
