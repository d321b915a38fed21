// A cluster's configurations as a Helm chart, in which the tokens are values.

import { createHash } from "node:crypto";
import { handlersOf, type Cluster, type Config } from "../../shared/admission/config.ts";
import type { Phase } from "../../shared/admission/engine.ts";
import { nameHashIn } from "../../shared/http/addresses.ts";
import { shortHash } from "../../shared/values/hash.ts";
import { withValue } from "../../shared/values/json.ts";
import { toQuotedYaml } from "../base/yaml/write.ts";
import { CHART_SUSPENDED } from "../kube/gitops.ts";
import type { Configuration } from "../kube/webhook.ts";
import { enforcedIdsOf, NO_TOKENS } from "./addresses.ts";
import { generateConfigurations } from "./generate.ts";
import { HANDLERS_ANNOTATION } from "./names.ts";
import { NEVER, withNever } from "./suspension.ts";
import { PROJECT_LABEL, projectName, type Destination } from "./webhooks.ts";

export const CHART_FILE = "Chart.yaml";

/** The first line of each file, by which Postern knows the files that it may write over. */
export const CHART_HEADER = "# Written by `postern manifests --helm`. Do not edit.";

export interface Chart {
  cluster: string;
  /** The names of the handlers that fail closed there. */
  enforced: string[];
  /** Text by path. There is no values.yaml, so that one can hold the user's `suspended`. */
  files: Record<string, string>;
}

/** A cluster's entry under the value `tokens`. A chart asks for all three, whichever its handlers need. */
export type TokenValues = Record<"review" | "closedMutate" | "closedValidate", string>;

export function tokenValuesOf(token: string, closedTokens: Record<Phase, string>): TokenValues {
  return { review: token, closedMutate: closedTokens.mutate, closedValidate: closedTokens.validate };
}

/** They have the form of tokens, so that `customize` can treat the URLs as it would the real ones. */
const STAND_INS = {
  token: digestOf("review", 32),
  closedTokens: { mutate: digestOf("closed-mutate", 32), validate: digestOf("closed-validate", 32) },
};
const STAND_IN_VALUES = tokenValuesOf(STAND_INS.token, STAND_INS.closedTokens);

type Address = Pick<Destination, "url" | "caBundle">;

export function chartOf(config: Config, cluster: Cluster, address: Address, standby?: Address): Chart {
  const hasTokens = cluster.auth !== "bearer";
  const calling = (one: Address): Configuration[] =>
    generateConfigurations(config, cluster, { ...one, ...(hasTokens ? STAND_INS : NO_TOKENS) });
  const configurations = calling(address);
  const hashes = new Set(enforcedIdsOf(configurations).map(nameHashIn));
  const enforced = handlersOf(config)
    .map(({ name }) => name)
    .filter((name) => hashes.has(shortHash(name)))
    .sort();

  const checks = [
    ...(standby ? ["suspended", "failover"] : ["suspended"]).map(booleanCheck),
    ...(hasTokens ? [tokensCheck(cluster.name)] : []),
  ];
  const usual = configurations.map(templateOf).join("---\n");
  const failedOver = standby && calling(standby).map(templateOf).join("---\n");
  const body = failedOver
    ? `{{- if .Values.failover }}\n${failedOver}{{- else }}\n${usual}{{- end }}\n`
    : usual;
  const template = `${[CHART_HEADER, ...checks].join("\n")}\n${body}`;
  const description = {
    apiVersion: "v2",
    // Flux uninstalls a release whose chart changes its name, so nothing in the config goes into it.
    name: "postern",
    description: `Admission webhooks for the cluster ${cluster.name}`,
    // By default Flux takes up a chart only when its version changes.
    version: `1.0.0+${digestOf(template, 12)}`,
    annotations: { [PROJECT_LABEL]: projectName(config), [HANDLERS_ANNOTATION]: enforced.join(" ") },
  };
  const files = {
    [CHART_FILE]: `${CHART_HEADER}\n${toQuotedYaml(description)}`,
    "templates/webhooks.yaml": template,
  };
  return { cluster: cluster.name, enforced, files };
}

/** The text "false" would count as true, and turn enforcement off. */
function booleanCheck(value: string): string {
  return `{{- if not (or (kindIs "invalid" .Values.${value}) (kindIs "bool" .Values.${value})) }}
{{- fail "the value ${value} must be true or false, without quotes" }}
{{- end }}`;
}

/** Tokens go under the cluster's name, so that another cluster's fail here, and not at every admission. */
function tokensCheck(cluster: string): string {
  const names = Object.keys(STAND_IN_VALUES).map((name) => `"${name}"`);
  return `{{- $tokens := dict }}
{{- if kindIs "map" .Values.tokens }}
{{- if kindIs "map" (get .Values.tokens "${cluster}") }}
{{- $tokens = get .Values.tokens "${cluster}" }}
{{- end }}
{{- end }}
{{- range $name := list ${names.join(" ")} }}
{{- if not (regexMatch "^[0-9a-f]{32}$" (toString (get $tokens $name))) }}
{{- fail (printf "the value tokens.${cluster}.%s is missing or malformed; run \`postern tokens --cluster ${cluster}\`, and give Helm its output as values" $name) }}
{{- end }}
{{- end }}`;
}

function templateOf(configuration: Configuration): string {
  const suspended = withValue(withNever(configuration), ["metadata", "annotations", CHART_SUSPENDED], "true");
  // Each string is in double quotes on one line, where an escape keeps Helm from reading it as a template,
  // and from deleting the words that Go prints for a missing value.
  let text = toQuotedYaml(suspended)
    .replace(/\{(?=\{)/g, "\\x7b")
    .replaceAll("<no value>", "\\x3cno value>");
  for (const [name, standIn] of Object.entries(STAND_IN_VALUES)) {
    // A brace of the user's must not run into the action that follows it.
    text = text.replaceAll(`{${standIn}`, `\\x7b${standIn}`).replaceAll(standIn, `{{ $tokens.${name} }}`);
  }
  return text.replace(SUSPENSION_LINES, "{{- if .Values.suspended }}\n$&{{- end }}\n");
}

const SUSPENSION_LINES = new RegExp(
  `^ +(?:${CHART_SUSPENDED}: "true"|- name: "${NEVER.name}"\\n +expression: "false")\\n`,
  "gm",
);

function digestOf(text: string, length: number): string {
  return createHash("sha256").update(text).digest("hex").slice(0, length);
}
