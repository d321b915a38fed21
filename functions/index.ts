export { awsLoadBalancer, type AwsLoadBalancerOptions } from "./aws/load-balancer.ts";
export type { DescribeTargetGroup, TargetGroup } from "./aws/kinds.ts";
export { attestation, type AttestationRule } from "./images/attestations.ts";
export { pinDigests, type PinDigestsOptions } from "./images/pin-digests.ts";
export type { KeylessIdentity } from "./images/signers.ts";
export { verifyImages, type VerifyImagesOptions } from "./images/verify-images.ts";
export { addEnv, type AddEnvOptions } from "./mutators/add-env.ts";
export { addMetadata, type AddMetadataOptions } from "./mutators/add-metadata.ts";
export { defaultResources, type DefaultResourcesOptions } from "./mutators/default-resources.ts";
export {
  defaultSecurityContext,
  type DefaultSecurityContextOptions,
} from "./mutators/default-security-context.ts";
export { imagePullSecrets, type ImagePullSecretsOptions } from "./mutators/image-pull-secrets.ts";
export { registryMirror, type RegistryMirrorOptions } from "./mutators/registry-mirror.ts";
export { scheduling, type SchedulingOptions } from "./mutators/scheduling.ts";
export { sidecar, type SidecarOptions } from "./mutators/sidecar.ts";
export { allowedRegistries, type AllowedRegistriesOptions } from "./validators/allowed-registries.ts";
export { immutableFields, type ImmutableFieldsOptions } from "./validators/immutable-fields.ts";
export { maxResources, type MaxResourcesOptions } from "./validators/max-resources.ts";
export { noMutableTags, type NoMutableTagsOptions } from "./validators/no-mutable-tags.ts";
export { podSecurity, type PodSecurityOptions } from "./validators/pod-security.ts";
export { protectFromDeletion, type ProtectFromDeletionOptions } from "./validators/protect-from-deletion.ts";
export { replicaLimits, type ReplicaLimitsOptions } from "./validators/replica-limits.ts";
export { requiredMetadata, type RequiredMetadataOptions } from "./validators/required-metadata.ts";
export { requiredResources, type RequiredResourcesOptions } from "./validators/required-resources.ts";
export { restrictRbac, type RestrictRbacOptions } from "./validators/restrict-rbac.ts";
export { uniqueIngressHosts, type UniqueIngressHostsOptions } from "./validators/unique-ingress-hosts.ts";
