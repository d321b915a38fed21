import { generateKeyPairSync, randomUUID } from "node:crypto";
import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { Agent } from "node:https";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { Failure } from "../../base/failure.ts";
import { requireProgram } from "../../base/programs.ts";
import { waitFor } from "../../base/wait.ts";
import { createApi, type Api } from "../../kube/api.ts";
import { createCertificate } from "./certificates.ts";
import { startDaemon, type Daemon } from "./daemon.ts";
import { freePort } from "./ports.ts";

interface ControlPlaneOptions {
  /** Extra kube-apiserver flags. A flag given here wins over a default. */
  flags?: readonly string[];
  /** Users besides `admin`, each with its groups. */
  users?: Record<string, readonly string[]>;
  /** The caller runs a controller-manager, so pods get their service accounts as in a real cluster. */
  serviceAccounts?: boolean;
  /** Records every write in `auditLog`. */
  audit?: boolean;
}

const AUDIT_POLICY = {
  apiVersion: "audit.k8s.io/v1",
  kind: "Policy",
  omitStages: ["RequestReceived"],
  rules: [{ level: "Metadata", verbs: ["create", "update", "patch", "delete", "deletecollection"] }],
};

/** etcd and kube-apiserver on loopback, with their state in a temporary folder. */
export interface ControlPlane {
  readonly url: string;
  readonly directory: string;
  /** The path of the admin's kubeconfig. */
  readonly kubeconfig: string;
  /** The path of the audit log, which exists if `audit` was asked for. */
  readonly auditLog: string;
  /** The paths of the serving certificate and its key. */
  readonly tls: { cert: string; key: string };
  readonly api: Api;
  readonly apiServer: Daemon;
  apiAs(user: string): Api;
  kubeconfigOf(user: string): string;
  /** Kills the API server and starts it again on the same data, without waiting for it. */
  restartApiServer(): Promise<void>;
  /** Likewise, with etcd too. `whileDown` runs when neither does. */
  restart(whileDown?: () => void): Promise<void>;
  /** Whether /readyz passed in time. */
  becomesReady(timeoutMs: number): Promise<boolean>;
  stop(): Promise<void>;
}

export async function startControlPlane({
  flags = [],
  users,
  serviceAccounts = false,
  audit = false,
}: ControlPlaneOptions = {}): Promise<ControlPlane> {
  const programs = { etcd: requireProgram("etcd"), apiServer: requireProgram("kube-apiserver") };
  const [port, etcdPort, peerPort] = await Promise.all([freePort(), freePort(), freePort()]);
  const url = `https://127.0.0.1:${port}`;
  const etcdUrl = `http://127.0.0.1:${etcdPort}`;
  const peerUrl = `http://127.0.0.1:${peerPort}`;

  const directory = mkdtempSync(join(tmpdir(), "postern-sandbox-"));
  const removeDirectory = (): void => rmSync(directory, { recursive: true, force: true, maxRetries: 5 });
  process.once("exit", removeDirectory);
  const write = (name: string, content: string): string => {
    writeFileSync(join(directory, name), content, { mode: 0o600 });
    return join(directory, name);
  };

  const { cert, key } = await createCertificate(["127.0.0.1", "localhost"]);
  const accounts = Object.entries({ admin: ["system:masters"], ...users });
  const tokens = new Map(accounts.map(([name]) => [name, randomUUID()]));
  const tokenRows = accounts.map(
    ([name, groups]) => `${tokens.get(name)},${name},${name},"${groups.join()}"\n`,
  );
  const signingKey = write("service-account.key", serviceAccountKey());
  const tls = { cert: write("tls.crt", cert), key: write("tls.key", key) };
  const auditLog = join(directory, "audit.log");

  const startEtcd = (): Daemon =>
    startDaemon(
      programs.etcd,
      [
        `--data-dir=${join(directory, "etcd")}`,
        `--listen-client-urls=${etcdUrl}`,
        `--advertise-client-urls=${etcdUrl}`,
        `--listen-peer-urls=${peerUrl}`,
        `--initial-advertise-peer-urls=${peerUrl}`,
        `--initial-cluster=default=${peerUrl}`,
        "--heartbeat-interval=20",
        "--election-timeout=100",
        "--unsafe-no-fsync",
      ],
      { logFile: join(directory, "etcd.log") },
    );
  let etcd = startEtcd();
  const apiServerFlags = [
    `--etcd-servers=${etcdUrl}`,
    `--secure-port=${port}`,
    "--bind-address=127.0.0.1",
    "--advertise-address=127.0.0.1",
    "--endpoint-reconciler-type=none",
    `--tls-cert-file=${tls.cert}`,
    `--tls-private-key-file=${tls.key}`,
    `--token-auth-file=${write("tokens.csv", tokenRows.join(""))}`,
    "--authorization-mode=Node,RBAC",
    "--allow-privileged",
    "--service-cluster-ip-range=10.96.0.0/16",
    "--service-account-issuer=https://kubernetes.default.svc",
    `--service-account-key-file=${signingKey}`,
    `--service-account-signing-key-file=${signingKey}`,
    // It takes a controller-manager to create the default service accounts.
    ...(serviceAccounts ? [] : ["--disable-admission-plugins=ServiceAccount"]),
    ...(audit
      ? [
          `--audit-policy-file=${write("audit-policy.json", JSON.stringify(AUDIT_POLICY))}`,
          `--audit-log-path=${auditLog}`,
        ]
      : []),
    ...flags,
  ];
  const startApiServer = (): Daemon =>
    startDaemon(programs.apiServer, apiServerFlags, { logFile: join(directory, "kube-apiserver.log") });
  let apiServer = startApiServer();

  const agent = new Agent({ ca: cert, keepAlive: true });
  const apiAs = (user: string): Api =>
    createApi(url, () => ({ agent, headers: { authorization: `Bearer ${tokens.get(user)}` } }));
  const kubeconfigOf = (user: string): string =>
    write(`${encodeURIComponent(user)}.kubeconfig`, kubeconfigText(url, cert, tokens.get(user)));
  const api = apiAs("admin");

  const plane: ControlPlane = {
    url,
    directory,
    kubeconfig: kubeconfigOf("admin"),
    auditLog,
    tls,
    api,
    apiAs,
    kubeconfigOf,
    get apiServer() {
      return apiServer;
    },
    async restartApiServer() {
      await apiServer.stop();
      apiServer = startApiServer();
    },
    async restart(whileDown) {
      await apiServer.stop();
      await etcd.stop("SIGTERM");
      whileDown?.();
      etcd = startEtcd();
      apiServer = startApiServer();
    },
    async becomesReady(timeoutMs) {
      const answers = (path: string): Promise<boolean> =>
        api.send({ path }).then(
          ({ status }) => status === 200,
          () => false,
        );
      const alive = (): boolean => apiServer.running && etcd.running;
      const settled = await waitFor(
        async () => !alive() || ((await answers("/readyz")) && (await answers("/api/v1/namespaces/default"))),
        { timeoutMs },
      );
      return settled === true && alive();
    },
    async stop() {
      agent.destroy();
      await Promise.all([apiServer.stop(), etcd.stop()]);
      process.off("exit", removeDirectory);
      removeDirectory();
    },
  };

  if (await plane.becomesReady(90_000)) return plane;
  const cause = (etcd.running ? apiServer : etcd).lastWords();
  await plane.stop();
  throw new Failure(`the local control plane did not start. ${cause}`);
}

function serviceAccountKey(): string {
  const { privateKey } = generateKeyPairSync("ec", { namedCurve: "P-256" });
  return privateKey.export({ type: "sec1", format: "pem" }).toString();
}

function kubeconfigText(server: string, cert: string, token: string | undefined): string {
  const name = "postern-sandbox";
  const config = {
    apiVersion: "v1",
    kind: "Config",
    clusters: [{ name, cluster: { server, "certificate-authority-data": btoa(cert) } }],
    users: [{ name, user: { token } }],
    contexts: [{ name, context: { cluster: name, user: name } }],
    "current-context": name,
  };
  return JSON.stringify(config, null, 2);
}
