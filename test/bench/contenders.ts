// One sidecar mutator and ten pod checks, in Postern, Pepr and OPA.

import { execFileSync } from "node:child_process";
import { existsSync, symlinkSync } from "node:fs";
import { fileURLToPath } from "node:url";
import { requireProgram } from "../../infra/base/programs.ts";
import { waitFor } from "../../infra/base/wait.ts";
import { freePort } from "../../infra/tools/sandbox/ports.ts";
import { startCluster } from "../support/cluster.ts";
import { namespace } from "../support/objects.ts";
import { createProject } from "../support/project.ts";
import { askOnce, encodeRequest } from "./load.ts";
import { buildProject, configSource, startProgram } from "./servers.ts";
import { WIDGET } from "./workloads.ts";

const SIDECAR = JSON.stringify({
  name: "log-shipper",
  image: "registry.example.com/logs:4.0.3",
  resources: { limits: { memory: "64Mi" } },
  securityContext: { allowPrivilegeEscalation: false, capabilities: { drop: ["ALL"] } },
  volumeMounts: [{ name: "logs", mountPath: "/logs" }],
});
const VOLUME = JSON.stringify({ name: "logs", emptyDir: {} });

const anyContainer = (js, rego) => [
  `[...o.spec.containers, ...(o.spec.initContainers ?? [])].some((c) => ${js})`,
  `some c in containers; ${rego}`,
];

/** What is refused, in JavaScript and in Rego. */
const CHECKS = [
  ["o.spec.hostNetwork", "o.spec.hostNetwork"],
  ["o.spec.hostPID || o.spec.hostIPC", 'some key in ["hostPID", "hostIPC"]; o.spec[key]'],
  ["o.spec.volumes?.some((v) => v.hostPath)", "o.spec.volumes[_].hostPath"],
  ["!o.metadata.labels?.owner", "not o.metadata.labels.owner"],
  anyContainer("c.securityContext?.privileged", "c.securityContext.privileged"),
  anyContainer(
    "c.securityContext?.allowPrivilegeEscalation !== false",
    "not c.securityContext.allowPrivilegeEscalation == false",
  ),
  anyContainer(
    '!c.securityContext?.capabilities?.drop?.includes("ALL")',
    'not "ALL" in object.get(c, ["securityContext", "capabilities", "drop"], [])',
  ),
  anyContainer(
    '!c.image.startsWith("registry.example.com/")',
    'not startswith(c.image, "registry.example.com/")',
  ),
  anyContainer('c.image.endsWith(":latest")', 'endswith(c.image, ":latest")'),
  anyContainer("!c.resources?.limits?.memory", "not c.resources.limits.memory"),
];
const OTHER_KINDS = ['o.metadata.name.startsWith("tmp-")', 'startswith(o.metadata.name, "tmp-")'];

export function buildPostern() {
  const validatorOf = (name, kinds, test) =>
    `validator({ name: "${name}", match: { kinds: ${JSON.stringify(kinds)} }, validate: (o) => (${test}) ? [{ message: "refused" }] : [] })`;
  const handlers = [
    `handlers.sidecar({ container: ${SIDECAR}, volumes: [${VOLUME}] })`,
    ...CHECKS.map(([test], index) => validatorOf(`check-${index}`, ["Pod"], test)),
    validatorOf("others", ["ConfigMap", WIDGET], OTHER_KINDS[0]),
  ];
  return buildProject(configSource(handlers.join()));
}

const REGO = `package admission
o := input.request.object
containers := array.concat(o.spec.containers, object.get(o.spec, "initContainers", []))
${CHECKS.map(([, test], index) => `deny contains "check-${index}" if { o.kind == "Pod"; ${test} }`).join("\n")}
deny contains "others" if { o.kind != "Pod"; ${OTHER_KINDS[1]} }
review(response) := {"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": object.union(response, {"uid": input.request.uid})}
validate := review({"allowed": count(deny) == 0, "status": {"message": concat(", ", deny)}})
patch := [{"op": "add", "path": "/spec/containers/-", "value": ${SIDECAR}}, {"op": "add", "path": "/spec/volumes/-", "value": ${VOLUME}}]
mutate := review({"allowed": true, "patchType": "JSONPatch", "patch": base64.encode(json.marshal(patch))})`;

export async function startOpa(rego = REGO) {
  const [project, port] = await Promise.all([createProject({ "policy.rego": rego }), freePort()]);
  process.once("exit", project.remove);
  const flags = [
    "--skip-version-check",
    "--log-level=error",
    `--addr=127.0.0.1:${port}`,
    "--tls-cert-file=tls.crt",
    "--tls-private-key-file=tls.key",
  ];
  const server = await startProgram(
    requireProgram("opa"),
    ["run", "--server", ...flags, "policy.rego"],
    project,
    port,
  );
  return {
    ...server,
    paths: { mutate: "/v0/data/admission/mutate", validate: "/v0/data/admission/validate" },
  };
}

const peprCheck = (kind, test) =>
  `When(${kind}).IsCreatedOrUpdated().Validate((request) => { const o = request.Raw; return (${test}) ? request.Deny("refused") : request.Approve(); });`;
const PEPR_MODULE = `
import { a, Capability, PeprModule } from "pepr";
const capability = new Capability({ name: "bench", description: "", namespaces: [] });
const { When } = capability;
When(a.Pod).IsCreated().Mutate(({ Raw: { spec } }) => {
  if (!spec.containers.some(({ name }) => name === "log-shipper")) spec.containers.push(${SIDECAR});
  if (!spec.volumes?.some(({ name }) => name === "logs")) (spec.volumes ??= []).push(${VOLUME});
});
${CHECKS.map(([test]) => peprCheck("a.Pod", test)).join("\n")}
${peprCheck("a.ConfigMap", OTHER_KINDS[0])}
${peprCheck('a.GenericKind, { group: "example.com", version: "v1", kind: "Widget" }', OTHER_KINDS[0])}
const pepr = { uuid: "bench", onError: "reject", alwaysIgnore: { namespaces: [] } };
new PeprModule({ description: "", pepr }, [capability], { deferStart: true }).start({ host: "127.0.0.1", port: Number(process.argv[2]) });`;

/** Pepr keeps a store in the cluster, and answers no review until it has read it. */
export async function preparePepr() {
  const folder = fileURLToPath(new URL("pepr", import.meta.url));
  if (!existsSync(`${folder}/node_modules`))
    execFileSync("npm", ["install", "--no-package-lock", "--ignore-scripts", "--omit=peer"], { cwd: folder });
  const [cluster, project] = await Promise.all([
    startCluster(),
    createProject({ "pepr/module.mjs": PEPR_MODULE }),
  ]);
  symlinkSync(`${folder}/node_modules`, project.path("pepr/node_modules"));
  await cluster.define({
    group: "pepr.dev",
    version: "v1",
    kind: "PeprStore",
    resource: "peprstores",
    scope: "Namespaced",
  });
  await cluster.given(namespace("pepr-system"));
  const env = {
    KUBECONFIG: cluster.kubeconfig,
    LOG_LEVEL: "silent",
    SSL_CERT_PATH: "tls.crt",
    SSL_KEY_PATH: "tls.key",
    PEPR_API_PATH: "bench",
    NODE_ENV: "production",
  };

  async function listen() {
    const port = await freePort();
    return startProgram(process.execPath, ["pepr/module.mjs", String(port)], project, port, env);
  }
  async function start(review) {
    const server = { ...(await listen()), paths: { mutate: "/mutate/bench", validate: "/validate/bench" } };
    await waitFor(
      () => askOnce(server, encodeRequest(server.paths.validate, review)).catch(() => undefined),
      { timeoutMs: 20_000 },
    );
    return server;
  }
  return { listen, start, [Symbol.asyncDispose]: () => cluster.stop().then(project.remove) };
}
