import { toYamlStream } from "../../infra/base/yaml/write.ts";
import { freePort } from "../../infra/tools/sandbox/ports.ts";
import { startFunction } from "./function.ts";
import { createProject } from "./project.ts";

/** A project of these policies, running on workerd with the cluster's facts synced. Its webhooks are not installed. */
export async function servePolicies(cluster, policies) {
  const port = await freePort();
  const project = await createProject({
    "policies/all.yaml": toYamlStream(policies),
    "postern.config.ts": `export default {
      url: "https://127.0.0.1:${port}",
      clusters: { test: { kubeconfig: "${cluster.kubeconfig}", caFile: "tls.crt" } },
      policies: ["policies"],
    };`,
  });
  await project.must(["build"]);
  const running = await startFunction("workerd", project, {
    port,
    workerOptions: { kvNamespaces: ["POSTERN_FACTS"] },
  });
  await project.must(["sync"]);
  return { project, running };
}
