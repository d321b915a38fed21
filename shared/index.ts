export { defineConfig } from "./admission/config.ts";
export type {
  Cluster,
  ClusterOptions,
  Config,
  EndpointOptions,
  PolicySource,
  WebhookConfiguration,
} from "./admission/config.ts";
export type { Context } from "./admission/context.ts";
export { modeIn } from "./admission/contract.ts";
export type { Exception } from "./admission/exceptions.ts";
export { mutator, pureMutator, validator } from "./admission/handler.ts";
export type {
  FailurePolicy,
  Handler,
  Match,
  Mode,
  ModeSetting,
  Mutator,
  MutatorOptions,
  PureMutatorOptions,
  Validator,
  ValidatorOptions,
  Violation,
} from "./admission/handler.ts";
export type {
  Authority,
  Claim,
  Evidence,
  Identity,
  ImageDescription,
  SignatureQuery,
} from "./admission/images.ts";
export type { FactKind, FactNeed, Facts, FetchJson, FetchOptions, Needs } from "./admission/lookups.ts";
export { configure } from "./admission/presets.ts";
export type {
  Build,
  Inspection,
  MutatorSettings,
  OptionsSchema,
  ValidatorSettings,
} from "./admission/presets.ts";
export type { FetchError } from "./lookups/fetch.ts";
export type { Fields } from "./kubernetes/objects.ts";
export type { DeepReadonly, Frozen } from "./values/freeze.ts";
export { cloneJson, formatPath, jsonEqual, own, parsePath, valueAt, withValue } from "./values/json.ts";
export type { Path } from "./values/json.ts";
export { isFromWorkloadController, usersOf as controllerUsers } from "./kubernetes/controllers.ts";
export { formatImage, imageIsUnder, namesOfRegistry, parseImage } from "./kubernetes/images.ts";
export type { ImageReference } from "./kubernetes/images.ts";
export { formatIp, isNetwork, networkOf, parseCidr } from "./values/ip.ts";
export { isKindName, resolveKind } from "./kubernetes/kinds.ts";
export type { CustomKind, Kind, ObjectOf } from "./kubernetes/kinds.ts";
export { isDnsLabel, isDnsSubdomain, isLabelValue, isQualifiedName } from "./kubernetes/names.ts";
export type {
  Container,
  KubernetesObject,
  Labels,
  LabelSelector,
  Pod,
  PodSpec,
  UnknownObject,
  Volume,
} from "./kubernetes/objects.ts";
export { containersOf, imagesOf } from "./kubernetes/pods.ts";
export type { PlacedContainer, PlacedImage } from "./kubernetes/pods.ts";
export { parseQuantity } from "./kubernetes/quantity.ts";
export type { AdmissionRequest, Operation, User } from "./kubernetes/review.ts";
export { selectorMatches } from "./kubernetes/selectors.ts";
export { registryFaultOf, type RegistryFault } from "./lookups/images/errors.ts";
export { describeImage, pinImages, resolveImage } from "./lookups/images/registry.ts";
export { findSignatures, whyUntrusted } from "./lookups/images/signatures.ts";
