// The API server is a stand-in on loopback that only serves discovery and paged lists.

import assert from "node:assert/strict";
import { once } from "node:events";
import { createServer } from "node:https";
import { pod } from "../../support/objects.ts";
import { createProject } from "../../support/project.ts";
import { figure, table } from "../report.ts";
import { configSource } from "../servers.ts";

const REPORT_PEAK = `process.on("exit", () => require("node:fs").writeSync(2, "peak " + process.resourceUsage().maxRSS));`;

/** Ten pods to a ReplicaSet, of about 2 kB each. */
function podAt(index, isBad) {
  const owner = `app-${Math.floor(index / 10)}`;
  return pod({
    name: `${owner}-${index}`,
    image: isBad ? "nginx:latest" : "nginx:1.29",
    metadata: {
      namespace: "default",
      labels: { app: owner },
      ownerReferences: [{ apiVersion: "apps/v1", kind: "ReplicaSet", name: owner, controller: true }],
    },
    container: {
      env: Array.from({ length: 30 }, (_, at) => ({
        name: `SETTING_${at}`,
        value: `value-${index}-${at}-of-a-usual-length`,
      })),
    },
  });
}

function answer(url, pods, findings) {
  const { pathname, searchParams } = new URL(url, "https://127.0.0.1");
  if (pathname === "/apis") return { groups: [] };
  if (pathname === "/api/v1")
    return { resources: [{ name: "pods", kind: "Pod", namespaced: true, verbs: ["create", "list"] }] };
  if (pathname === "/api/v1/namespaces") return { metadata: {}, items: [{ metadata: { name: "default" } }] };
  if (pathname !== "/api/v1/pods") return { metadata: {}, items: [] };
  const start = Number(searchParams.get("continue"));
  const end = Math.min(pods, start + Number(searchParams.get("limit")));
  return {
    metadata: end < pods ? { continue: String(end), remainingItemCount: pods - end } : {},
    items: Array.from({ length: end - start }, (_, at) => podAt(start + at, start + at < findings)),
  };
}

async function measure(pods, findings) {
  using project = await createProject({
    "postern.config.ts": configSource(
      `handlers.noMutableTags(), handlers.podSecurity({ level: "baseline" })`,
      { fields: `clusters: { bench: { kubeconfig: "kubeconfig" } }` },
    ),
    "peak.cjs": REPORT_PEAK,
  });
  const server = createServer({ cert: project.cert, key: project.key }, (request, response) =>
    response.end(JSON.stringify(answer(request.url, pods, findings))),
  );
  await once(server.listen(0, "127.0.0.1"), "listening");
  project.write({
    kubeconfig: {
      clusters: [
        {
          name: "bench",
          cluster: {
            server: `https://127.0.0.1:${server.address().port}`,
            "certificate-authority": "tls.crt",
          },
        },
      ],
      users: [{ name: "bench", user: {} }],
      contexts: [{ name: "bench", context: { cluster: "bench", user: "bench" } }],
      "current-context": "bench",
    },
  });
  const startedAt = performance.now();
  const { code, stdout, stderr } = await project.run(["audit", "-o", "json"], {
    env: { NODE_OPTIONS: "--require ./peak.cjs" },
  });
  const seconds = (performance.now() - startedAt) / 1000;
  server.close();
  assert.equal(code, 1, stderr);
  const { clusters, workloads } = JSON.parse(stdout);
  const refused = new Set(workloads.flatMap((one) => one.findings.flatMap(({ names }) => names)));
  assert.deepEqual([clusters[0].objects, refused.size], [pods, findings]);
  return [pods, findings, seconds, Number(/peak (\d+)$/.exec(stderr)[1]) / 1024].map(figure);
}

export async function run() {
  const rows = [];
  for (const [pods, findings] of [
    [5000, 500],
    [50_000, 500],
    [50_000, 50_000],
    // The collector lets the heap grow at first. This row shows whether that levels off.
    [200_000, 500],
  ])
    rows.push(await measure(pods, findings));
  table(
    "audit, against a stand-in for the API server's paged lists",
    ["Pods", "Refused", "Seconds", "Peak MB"],
    rows,
  );
}
