// What Kubernetes' admission policies, Kyverno's CEL policies and the CEL inside other formats have in common.

import type { ResourceKind } from "../../kubernetes/kinds.ts";
import type { LabelSelector, UnknownObject } from "../../kubernetes/objects.ts";
import type { Rule } from "../../kubernetes/rules.ts";
import type { Shape } from "../../kubernetes/shapes.ts";
import type { Expression } from "../../languages/cel/ast.ts";
import type { Path } from "../../values/json.ts";
import type { Signer } from "../images/signers.ts";

export interface Program {
  /** The start of the text, for messages. */
  source: string;
  tree: Expression;
}

export interface NamedRule extends Rule {
  resourceNames?: string[];
}

/** What a policy or a binding matches, beyond what its webhook can say. */
export interface Constraints {
  resourceRules?: NamedRule[];
  excludeResourceRules?: NamedRule[];
  objectSelector?: LabelSelector;
  exact?: boolean;
}

export interface Parameters {
  kind: ResourceKind;
  name?: string;
  namespace?: string;
  selector?: LabelSelector;
  required: boolean;
  /** Those from the policy files. Without any, they are looked up in the facts. */
  objects?: UnknownObject[];
}

export interface Validation {
  expression: Program;
  message?: string;
  messageExpression?: Program;
}

export interface Exception {
  conditions: Program[];
  images: string[];
  allowedValues: string[];
  /** Milliseconds since 1970. */
  expiresAt?: number;
}

/** What an ImageValidatingPolicy has besides. */
export interface ImageBody {
  /** With neither globs nor matchers, it is about every image. */
  globs: string[];
  matchers: Program[];
  extractors: { name: string; expression: Program }[];
  /** `computed` are the signer's fields that expressions give. */
  attestors: { name: string; signer: Signer; computed: { path: Path; expression: Program }[] }[];
  /** Predicate types, by name. */
  attestations: Record<string, string>;
  objectSelector?: LabelSelector;
  needsDigest: boolean;
  /** Each image must have been verified by some validation. */
  isRequired: boolean;
  /** Its validations only test each image, so they pass without any. */
  isAboutImagesAlone: boolean;
}

export interface CelBody {
  dialect: "kubernetes" | "kyverno";
  /** Of a namespaced policy, whose lookups stay inside it. */
  namespace?: string;
  constraints?: Constraints[];
  /** Whether workloads are shown to it as pods. */
  autogen?: boolean;
  parameters?: Parameters;
  exceptions?: Exception[];
  conditions?: Program[];
  variables?: { name: string; expression: Program }[];
  validations?: Validation[];
  annotations?: { key: string; expression: Program }[];
  mutations?: { type: "JSONPatch" | "ApplyConfiguration"; expression: Program }[];
  images?: ImageBody;
  /** Of custom kinds whose definitions are among the policy files, by `apiVersion kind`. */
  shapes?: Record<string, Shape>;
}
