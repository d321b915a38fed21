import type { Context } from "hono";
import { Hono } from "hono/tiny";
import type { Cluster, Config } from "../admission/config.ts";
import { reviewRouteOf, URL_FORMAT } from "./addresses.ts";
import { readBody } from "./body.ts";
import { bearerIn, isUsableSecret, type Bindings, type Purpose } from "./credentials.ts";
import type { Environment } from "./environment.ts";
import { accessFacts, listFeeds } from "./facts-routes.ts";
import { headersOf, textReply, type Host, type Reply } from "./host.ts";
import { NO_SECRET, NOT_FOUND, Reviews } from "./reviews.ts";
import { rulesOf, type ClusterRules } from "./rules.ts";

type Call = Context<{ Bindings: Bindings }>;

export interface App {
  /** Serves every route. */
  fetch: Hono<{ Bindings: Bindings }>["fetch"];
  /** For a host on which making a Web request and response would cost more than deciding a review. */
  reviews: Reviews;
}

/** The answer to `GET /v1/CLUSTER/status`. */
export interface FunctionStatus {
  version: string;
  clusters: string[];
  /** For the cluster that asked. */
  rules?: ClusterRules;
}

/** The function's routes. */
export function createApp(config: Config, host: Host): App {
  const reviews = new Reviews(config, host);

  function review(c: Call): Response | Promise<Response> {
    const { raw } = c.req;
    const route = reviewRouteOf(raw.url);
    if (!route) return responseOf(NOT_FOUND);
    return reviews
      .answer(route, {
        bindings: c.env,
        authorization: () => c.req.header("authorization"),
        sourceAddress: () => host.sourceAddress?.(raw),
        readBody: () => readBody(raw),
        keepAlive: (work) => c.executionCtx.waitUntil(work),
      })
      .then(responseOf);
  }

  function status(c: Call, cluster: Cluster): Response {
    const duties = reviews.memberOf(cluster.name)?.engine.duties ?? [];
    const rules = host.digests && rulesOf(cluster, duties, host.digests());
    return c.json({
      version: host.version,
      clusters: Object.keys(config.clusters),
      rules,
    } satisfies FunctionStatus);
  }

  /** A route for Postern's own commands, which hold a credential that no API server has. */
  function guarded(
    purpose: Purpose,
    handle: (c: Call, cluster: Cluster, environment: Environment) => Response | Promise<Response>,
  ): (c: Call) => Promise<Response> {
    return async (c) => {
      if (!isUsableSecret(c.env.POSTERN_SECRET)) return responseOf(NO_SECRET);
      const cluster = reviews.memberOf(c.req.param("cluster") ?? "")?.cluster;
      const environment = reviews.environmentOf(c.env);
      const bearer = bearerIn(c.req.header("authorization"));
      return cluster && (await environment.keyring.grantOf(bearer, [[purpose, true]], cluster))
        ? handle(c, cluster, environment)
        : responseOf(NOT_FOUND);
    };
  }

  const app = new Hono<{ Bindings: Bindings }>({ getPath: pathBelowBase });
  const cluster = `/${URL_FORMAT}/:cluster`;
  app.post("*", review);
  app.get(`${cluster}/status`, guarded("status", status));
  app.get(`${cluster}/facts`, guarded("facts", listFeeds));
  app.on(["GET", "PUT", "DELETE"], `${cluster}/facts/:feed/:name`, guarded("facts", accessFacts));
  app.get("/healthz", (c) =>
    responseOf(isUsableSecret(c.env.POSTERN_SECRET) ? textReply(200, "ok") : NO_SECRET),
  );
  app.notFound(() => responseOf(NOT_FOUND));
  app.onError((error, c) => responseOf(reviews.failure(error, c.req.param("cluster"))));
  return { fetch: app.fetch, reviews };
}

function responseOf(reply: Reply): Response {
  return new Response(reply.body, { status: reply.status, headers: headersOf(reply) });
}

/** The function may be mounted below a path, such as a Worker route or an Ingress prefix. */
function pathBelowBase({ url }: Request): string {
  const query = url.indexOf("?");
  const path = url.slice(url.indexOf("/", "https://".length), query < 0 ? undefined : query);
  const start = path.indexOf(`/${URL_FORMAT}/`);
  return start < 0 ? path.slice(path.lastIndexOf("/")) : path.slice(start);
}
