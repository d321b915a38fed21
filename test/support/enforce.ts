import { once } from "node:events";
import { createServer } from "node:https";
import { serve } from "@hono/node-server";
import { generateConfigurations } from "../../infra/manifests/generate.ts";
import { urlTokensOf } from "../../infra/project/destination.ts";
import { createCertificate } from "../../infra/tools/sandbox/certificates.ts";
import { findCluster } from "../../shared/admission/config.ts";
import { testApp } from "./app.ts";
import { object } from "./objects.ts";
import { SECRET } from "./project.ts";

/** Serves handlers from this process, and installs their webhooks in place of any earlier ones. */
export async function enforce(cluster, handlers, rest = {}) {
  const { app, config, logs } = testApp(handlers, rest);
  const certificate = await createCertificate(["127.0.0.1"]);
  const server = serve({
    fetch: (request) => app.fetch(request, { POSTERN_SECRET: SECRET }, { waitUntil() {} }),
    createServer,
    serverOptions: certificate,
    hostname: "127.0.0.1",
    port: 0,
    overrideGlobalObjects: false,
  });
  await once(server, "listening");
  const member = findCluster(config, "test");
  const endpoint = {
    url: `https://127.0.0.1:${server.address().port}`,
    ...(await urlTokensOf(member, SECRET)),
    caBundle: btoa(certificate.cert),
  };
  await cluster.install(generateConfigurations(config, member, endpoint));
  const stop = () => {
    server.close();
    server.closeAllConnections();
  };
  return { logs, stop, [Symbol.dispose]: stop };
}

const RBAC = "rbac.authorization.k8s.io";

export function roleBinding(user, role, namespace = "default") {
  return object(`${RBAC}/v1`, "RoleBinding", `${user}-${role}`, {
    metadata: { namespace },
    subjects: [{ kind: "User", name: user, apiGroup: RBAC }],
    roleRef: { kind: "ClusterRole", name: role, apiGroup: RBAC },
  });
}
