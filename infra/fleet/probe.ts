// Asks the function a question by way of the API server, the only caller whose view of it matters.

import { randomBytes } from "node:crypto";
import type { Cluster } from "../../shared/admission/config.ts";
import type { Phase } from "../../shared/admission/engine.ts";
import { formatAddress } from "../../shared/http/addresses.ts";
import { findProbeReport, PROBE_ID, type ProbeReport } from "../../shared/http/probe.ts";
import { resolveKind } from "../../shared/kubernetes/kinds.ts";
import { ruleFor } from "../../shared/kubernetes/rules.ts";
import { Failure } from "../base/failure.ts";
import { waitFor } from "../base/wait.ts";
import { messageOf, type Api } from "../kube/api.ts";
import type { Configuration, Webhook } from "../kube/webhook.ts";
import { addressOf, enforces, withoutTokens } from "../manifests/addresses.ts";
import { PROBE_LABEL } from "../manifests/exemptions.ts";
import { configurationFor, PROJECT_LABEL, webhookName, type Destination } from "../manifests/webhooks.ts";
import { deleteConfiguration, listConfigurations, putConfiguration } from "./configurations.ts";

type ProbeCause = "connection" | "TLS" | "token" | "version";

export class ProbeFailure extends Failure {
  override readonly cause: ProbeCause;

  constructor(cause: ProbeCause, explanation: string) {
    super(`${cause}: ${withoutTokens(explanation)}`);
    this.cause = cause;
  }
}

interface ProbeRequest {
  api: Api;
  project: string;
  cluster: Cluster;
  destination: Destination;
  /** The function says which of these it would not run. */
  ids?: readonly string[];
  /** With bearer authentication each phase has its own credentials in the API server. */
  phase?: Phase;
}

export interface Answer extends ProbeReport {
  /** The whole dry run, as this machine saw it. */
  ms: number;
}

export interface Probe {
  /** Rejects with a `ProbeFailure` that names the cause. */
  ask(): Promise<Answer>;
  /** The time of the same dry run when it calls no webhook. */
  baselineMs(): Promise<number>;
}

/** A URL of this many IDs is as long as a webhook's may be. Past it the version is the evidence. */
const MAX_IDS = 500;
const ACTIVATION_MS = 10_000;
const LEFTOVER_MS = 30 * 60_000;
const FOREIGN_ANSWER =
  /denied the request|(?:invalid|expected) webhook response|couldn't get version|cannot unmarshal|serializer/i;

/** Installs a webhook that matches only dry runs of one labelled ConfigMap, for as long as `use` takes. */
export async function withProbe<T>(request: ProbeRequest, use: (probe: Probe) => Promise<T>): Promise<T> {
  const { api, cluster, project } = request;
  const nonce = randomBytes(6).toString("hex");
  const name = webhookName("probe", project);

  async function dryRun(label: string): Promise<{ message: string | undefined; ms: number }> {
    const metadata = { name: `postern-probe-${nonce}`, labels: { [PROBE_LABEL]: label } };
    const startedAt = performance.now();
    const response = await api.send({
      method: "POST",
      path: `/api/v1/namespaces/${cluster.probeNamespace ?? "kube-system"}/configmaps?dryRun=All`,
      body: { apiVersion: "v1", kind: "ConfigMap", metadata },
    });
    const ms = performance.now() - startedAt;
    return { message: response.status < 300 ? undefined : messageOf(response), ms };
  }

  async function attempt(): Promise<Answer | undefined> {
    const { message, ms } = await dryRun(nonce);
    // Admitted: this API server has not noticed the webhook yet.
    if (message === undefined) return undefined;
    if (!message.includes(`"${name}"`)) {
      throw new Failure(
        `cannot test the way to the function: ${message}. Set probeNamespace to one where you may create ConfigMaps`,
      );
    }
    const report = findProbeReport(message);
    if (!report) throw diagnose(message, request);
    return { ...report, ms };
  }

  async function ask(): Promise<Answer> {
    const answer = await waitFor(attempt, { timeoutMs: ACTIVATION_MS, intervalMs: 50 });
    if (answer) return answer;
    throw new ProbeFailure(
      "version",
      `whatever answers at ${request.destination.url} allows everything, and is not this Postern`,
    );
  }

  const configuration = probeConfiguration(request, name, nonce);
  await putConfiguration(api, configuration);
  try {
    return await use({ ask, baselineMs: async () => (await dryRun("none")).ms });
  } finally {
    await deleteConfiguration(api, configuration);
  }
}

export function probeOnce(request: ProbeRequest): Promise<Answer> {
  return withProbe(request, (probe) => probe.ask());
}

/** The IDs that a webhook needs, and that the function which made the report does not run for it. */
export function missingFrom(
  { unknown, notClosed = [], retired = [] }: ProbeReport,
  webhook: Webhook,
): string[] {
  const { ids = [], optional = [] } = addressOf(webhook) ?? {};
  const lacking = enforces(webhook) ? [...unknown, ...notClosed] : unknown;
  return ids.filter((id) => lacking.includes(id) && !retired.includes(id) && !optional.includes(id));
}

function probeConfiguration(
  { project, cluster, destination, ids = [], phase = "validate" }: ProbeRequest,
  name: string,
  nonce: string,
): Configuration {
  const address = {
    cluster: cluster.name,
    token: destination.token,
    phase,
    ids: [PROBE_ID, ids.slice(0, MAX_IDS).join(".")],
  };
  const configuration = configurationFor(phase, project, [
    {
      name,
      clientConfig: { url: formatAddress(destination.url, address), caBundle: destination.caBundle },
      failurePolicy: "Fail",
      timeoutSeconds: 10,
      sideEffects: "None",
      admissionReviewVersions: ["v1"],
      rules: [ruleFor(resolveKind("ConfigMap"), ["CREATE"])],
      objectSelector: { matchLabels: { [PROBE_LABEL]: nonce } },
      matchConditions: [{ name: "dry-run", expression: "has(request.dryRun) && request.dryRun" }],
    },
  ]);
  // The dot keeps it from being the name of any project's own configuration.
  configuration.metadata.name += `.probe-${nonce}`;
  configuration.metadata.labels = { ...configuration.metadata.labels, [PROBE_LABEL]: nonce };
  return configuration;
}

function diagnose(message: string, { cluster, destination: { url } }: ProbeRequest): ProbeFailure {
  const detail = message
    .replace(/^.*?failed calling webhook "[^"]*": (failed to call webhook: )?(Post "[^"]*": )?/s, "")
    .trim();
  if (/x509|tls:|certificate|HTTP response to HTTPS/i.test(detail)) {
    return new ProbeFailure(
      "TLS",
      `the API server does not accept the certificate of ${url}; check its names and caFile (${detail})`,
    );
  }
  if (detail.includes("POSTERN_SECRET"))
    return new ProbeFailure("token", `the function has no usable secret (${detail})`);
  if (/could not find the requested resource|not found/i.test(detail)) {
    const suspects = [
      `it does not have the cluster "${cluster.name}" at this keyEpoch yet`,
      ...(cluster.auth === "bearer" ? ["the API server does not send the bearer token"] : []),
      ...(cluster.sourceAddresses ? ["the API server calls from outside sourceAddresses"] : []),
    ];
    return new ProbeFailure(
      "token",
      `${url} answered 404: its POSTERN_SECRET is not the one here, or ${suspects.join(", or ")}`,
    );
  }
  if (FOREIGN_ANSWER.test(detail))
    return new ProbeFailure(
      "version",
      `whatever answers at ${url} is not a Postern of this version (${detail})`,
    );
  return new ProbeFailure("connection", `the API server gets no answer from ${url} (${detail})`);
}

/** A probe outlives a command that was killed. It matches nothing, but should not pile up. */
export async function sweepProbes(
  api: Api,
  project: string,
  olderThanMs: number = LEFTOVER_MS,
): Promise<void> {
  for (const probe of await listConfigurations(api, `${PROBE_LABEL},${PROJECT_LABEL}=${project}`)) {
    if (Date.now() - Date.parse(probe.metadata.creationTimestamp ?? "") >= olderThanMs)
      await deleteConfiguration(api, probe);
  }
}
