// A ClusterPolicy's rules as the build leaves them: checked, with the older spellings resolved.

import type { Mode } from "../../admission/handler.ts";
import type { Labels, LabelSelector } from "../../kubernetes/objects.ts";
import type { Operation } from "../../kubernetes/review.ts";
import { type JsonRecord } from "../../values/json.ts";
import type { CelBody } from "../cel/body.ts";
import type { GlobalEntries } from "../common/global-entries.ts";
import type { Signer } from "../images/signers.ts";

export interface KindSelector {
  group: string;
  version: string;
  kind: string;
  subresource: string;
  /** What the kind is called in a request for one of its subresources. Empty if nothing describes the kind. */
  resources: string[];
}

export interface Filter {
  kinds?: KindSelector[];
  operations?: Operation[];
  names?: string[];
  namespaces?: string[];
  annotations?: Labels;
  selector?: LabelSelector;
  namespaceSelector?: LabelSelector;
  /** The webhook has the same namespaceSelector, so the labels need no lookup. */
  isPreselected?: boolean;
  roles?: string[];
  clusterRoles?: string[];
  users?: string[];
  groups?: string[];
}

export interface Filters {
  needs: "any" | "all";
  filters: Filter[];
}

export interface Condition {
  key?: unknown;
  operator: string;
  value?: unknown;
  message?: string;
}

/** A bare list means `all`. */
export type Conditions = Condition[] | { any?: Condition[]; all?: Condition[] };

export interface ContextEntry {
  name: string;
  variable?: { value?: unknown; jmesPath?: string; default?: unknown };
  configMap?: { name: string; namespace?: string };
  /** `name` is `ENTRY` or `ENTRY.PROJECTION`. The build adds `entries`. */
  globalReference?: { name: string; jmesPath?: string; entries?: GlobalEntries };
  imageRegistry?: { reference: string; jmesPath?: string; imageRegistryCredentials?: object };
  apiCall?: {
    urlPath?: string;
    method?: "GET" | "POST";
    data?: { key: string; value?: unknown }[];
    service?: { url: string; headers?: { key: string; value: string }[] };
    jmesPath?: string;
    default?: unknown;
  };
}

export interface Step {
  context?: ContextEntry[];
  preconditions?: Conditions;
}

export interface Check {
  pattern?: unknown;
  anyPattern?: unknown[];
  deny?: { conditions?: Conditions };
  foreach?: (Check & Step & { list: string; elementScope?: boolean })[];
}

export interface Edit {
  patchStrategicMerge?: unknown;
  /** Parsed, with its variables still in it. */
  patchesJson6902?: unknown;
  foreach?: (Edit & Step & { list: string; order?: "Ascending" | "Descending" })[];
}

export interface Attestor extends Signer {
  /** Holds the key. */
  secret?: { namespace: string; name: string };
}

export interface AttestorSet {
  /** All of them unless given. */
  count?: number;
  entries: (Attestor | AttestorSet)[];
}

export interface ImageSelection {
  references: string[];
  skipped: string[];
}

/** One entry of `verifyImages`. */
export interface ImageCheck extends ImageSelection {
  pins: boolean;
  needsDigest: boolean;
  skipsCache: boolean;
  attestors: AttestorSet[];
  attestations: { name?: string; type: string; attestors: AttestorSet[]; conditions: Conditions[] }[];
  validate?: Pick<Validation, "deny" | "message">;
}

export interface Extractor {
  /** The path to an image, in which `*` is each item. */
  steps: string[];
  jmesPath?: string;
}

export interface ImageRule {
  /** By kind. Pods and workloads need none. */
  extractors?: Record<string, Extractor[]>;
  checks: ImageCheck[];
}

export interface Exclusion {
  controlName: string;
  images?: string[];
  restrictedField?: string;
  values?: string[];
}

export interface Exception {
  ruleNames: string[];
  match: Filters;
  conditions?: Conditions;
  podSecurity?: Exclusion[];
}

export interface Validation extends Check {
  message?: string;
  allowExistingViolations?: boolean;
  podSecurity?: { level: string; version?: string; exclude?: Exclusion[] };
  cel?: CelBody;
  images?: ImageRule;
}

export interface KyvernoRule extends Step {
  name: string;
  match: Filters;
  exclude?: Filters;
  /** The workloads that it sees as pods. */
  autogen?: string[];
  exceptions?: Exception[];
  /** Whether a variable names the user's roles, which take a lookup. */
  readsRoles?: boolean;
  /** The first that holds gives the mode. The last holds everywhere. */
  modes?: { mode: Mode; where: Pick<Filter, "namespaces" | "namespaceSelector"> }[];
  /** Values that a test suite gives its variables, which may depend on the object's name. */
  variables?: { byName: Record<string, JsonRecord>; otherwise: JsonRecord };
  validate?: Validation;
  mutate?: Edit & { images?: ImageRule };
}

export interface KyvernoBody {
  /** Of a namespaced Policy, whose lookups stay inside it. */
  namespace?: string;
  /** A rule has a handler for each of its modes. */
  mode?: Mode;
  /** The first that applies is the only one: there are several only with `applyRules: One`. */
  rules: KyvernoRule[];
}
