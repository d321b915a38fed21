import { once } from "node:events";
import {
  createServer as createHttpServer,
  type IncomingMessage,
  type Server,
  type ServerResponse,
} from "node:http";
import type { AddressInfo } from "node:net";
import { getRequestListener } from "@hono/node-server";
import type { Config } from "../../../shared/admission/config.ts";
import { reviewRouteOf, type ReviewRoute } from "../../../shared/http/addresses.ts";
import { createApp } from "../../../shared/http/app.ts";
import { compileEnvelope } from "../../../shared/http/envelope.ts";
import type { Build } from "../../../shared/http/host.ts";
import { Failure } from "../../base/failure.ts";
import { note } from "../../base/terminal.ts";
import type { Environment } from "../../project/secrets.ts";
import { createTlsServer } from "./certificate.ts";
import { drainable } from "./drain.ts";
import { sendReply } from "./exchange.ts";
import { openStore } from "./facts.ts";
import { portOf, type ServeFlags } from "./flags.ts";
import { Metrics } from "./metrics.ts";
import { Gate } from "./overload.ts";
import { sourceFinder } from "./proxies.ts";

interface ServerOptions {
  config: Config;
  build: Build;
  bindings: Environment;
  log: (line: string) => void;
}

/** Longer than the API server's 90 s, so that it never sends a review down a connection that is closing. */
const KEEP_ALIVE_MS = 120_000;
/** No API server waits longer than this for an answer. */
const LONGEST_REVIEW_MS = 30_000;

/** Returns a function that stops listening, and resolves once the requests in flight are answered. */
export async function startServer(
  { config, build, bindings, log }: ServerOptions,
  flags: ServeFlags,
): Promise<() => Promise<void>> {
  const { "tls-cert": cert, "tls-key": key, "metrics-port": metricsFlag } = flags;
  if ((cert === undefined) !== (key === undefined)) throw new Failure("--tls-cert and --tls-key go together");
  const tls = cert !== undefined && key !== undefined && { cert, key };
  const port =
    flags.port === undefined ? portOf("PORT", bindings.PORT || "8443") : portOf("--port", flags.port);
  const metricsPort = portOf("--metrics-port", metricsFlag ?? "0");
  const store = await openStore(bindings, flags["facts-dir"]);
  const sourceOf = sourceFinder(flags["trust-proxy"] ?? bindings.POSTERN_TRUST_PROXY);
  const metrics = metricsFlag === undefined ? undefined : new Metrics(config, build.version, bindings, store);
  const gate = new Gate(Object.keys(config.clusters), log, (cluster, cause) =>
    metrics?.recordShed(cluster, cause),
  );
  compileEnvelope();
  const app = createApp(config, {
    ...build,
    log,
    factStore: () => store,
    instrument: metrics && ((handler, cluster) => metrics.instrument(handler, cluster)),
    measure: metrics && ((measurement) => metrics.record(measurement)),
  });
  const server = tls
    ? createTlsServer(tls, log, (expiresAt) => metrics?.recordCertificate(expiresAt))
    : createHttpServer();

  async function review(
    route: ReviewRoute,
    incoming: IncomingMessage,
    response: ServerResponse,
  ): Promise<void> {
    const reply = await app.reviews.answer(route, {
      bindings,
      authorization: () => incoming.headers.authorization,
      sourceAddress: () => sourceOf(incoming),
      readBody: ({ name }) => gate.enter(name, incoming),
    });
    gate.leave(incoming);
    sendReply(response, reply);
  }

  const otherRoutes = getRequestListener((request) => app.fetch(request, bindings));
  server.on("request", (incoming, response) => {
    const route = incoming.method === "POST" ? reviewRouteOf(incoming.url ?? "") : undefined;
    void (route ? review(route, incoming, response) : otherRoutes(incoming, response));
  });
  server.on("connection", (socket) => gate.backlog.noteConnection(socket));
  const drain = drainable(server);
  server.keepAliveTimeout = KEEP_ALIVE_MS;
  server.headersTimeout = server.requestTimeout = LONGEST_REVIEW_MS;

  const address = await listen(server, flags.host, port);
  // A listener of their own, because the other is public and metrics name every cluster and handler.
  const exporter = metrics && createMetricsServer(metrics);
  if (exporter)
    note(`metrics at http://${await listen(exporter, flags["metrics-host"], metricsPort)}/metrics`);
  note(`listening on ${tls ? "https" : "http"}://${address}`);
  return async () => {
    await drain();
    exporter?.close();
    gate.report();
  };
}

async function listen(server: Server, host: string, port: number): Promise<string> {
  await once(server.listen(port, host), "listening").catch((error: Error) => {
    throw new Failure(`cannot listen on ${host}:${port}: ${error.message}`);
  });
  return `${host.includes(":") ? `[${host}]` : host}:${(server.address() as AddressInfo).port}`;
}

function createMetricsServer(metrics: Metrics): Server {
  const headers = { "content-type": "text/plain; version=0.0.4; charset=utf-8" };
  const listener = getRequestListener(async ({ url }) =>
    new URL(url).pathname === "/metrics"
      ? new Response(await metrics.render(), { headers })
      : new Response("not found\n", { status: 404 }),
  );
  return createHttpServer((request, response) => void listener(request, response));
}
