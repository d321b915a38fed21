import { containersOf, pureMutator, withValue } from "postern";
import type { Container, Mutator, MutatorSettings, Pod, PodSpec } from "postern";
import { mapContainers, withDefaults } from "../support/containers.ts";
import { configureContainerMutator } from "../support/pod-handlers.ts";

type PodContext = NonNullable<PodSpec["securityContext"]>;
type ContainerContext = NonNullable<Container["securityContext"]>;

export interface DefaultSecurityContextOptions extends MutatorSettings {
  /** `runAsNonRoot` and the runtime's seccomp profile unless given. */
  pod?: PodContext;
  /** No privilege escalation and no capabilities unless given. */
  container?: ContainerContext;
}

/**
 * Fills in the security context that the restricted Pod Security level asks for. It overrides nothing,
 * and leaves out a default that contradicts what the pod says, so a validator can report the real cause.
 *
 * @example
 * defaultSecurityContext({ pod: { runAsNonRoot: true, fsGroup: 2000 } })
 */
export function defaultSecurityContext(options: DefaultSecurityContextOptions = {}): Mutator {
  const {
    pod: podDefaults = { runAsNonRoot: true, seccompProfile: { type: "RuntimeDefault" } },
    container: containerDefaults = { allowPrivilegeEscalation: false, capabilities: { drop: ["ALL"] } },
  } = options;

  // `kubectl debug` cannot edit the pod's context, so its container gets what that may lack.
  const debugDefaults = { ...sharedWithContainers(podDefaults), ...containerDefaults };

  function fillContainer(container: Container, pod: Pod, wanted: ContainerContext): Container {
    const own = container.securityContext;
    const escalates = own?.privileged || own?.capabilities?.add?.some((name) => name.endsWith("SYS_ADMIN"));
    const defaults = {
      ...withoutRootContradiction(wanted, (own?.runAsUser ?? pod.spec.securityContext?.runAsUser) === 0),
      ...inheritedFrom(pod),
      ...(escalates && { allowPrivilegeEscalation: undefined, capabilities: undefined }),
    };
    const capabilities = withDefaults(own?.capabilities, defaults.capabilities ?? {});
    return withValue(
      container,
      ["securityContext"],
      withValue(withDefaults(own, defaults), ["capabilities"], capabilities),
    );
  }

  const handler = pureMutator({
    name: "default-security-context",
    match: { kinds: ["Pod"] },
    rewrite(pod, { request }) {
      // These fields are Linux's, and the API server refuses them on Windows.
      if (pod.spec.os?.name === "windows") return pod;
      const isDebugging = request.subResource === "ephemeralcontainers";
      const wanted = withoutSeccompContradiction(isDebugging ? debugDefaults : containerDefaults, pod);
      const filled = mapContainers(pod, (container) => fillContainer(container, pod, wanted));
      if (isDebugging) return filled;
      const runsAsRoot = [pod.spec, ...containersOf(pod).map(({ container }) => container)].some(
        (one) => one.securityContext?.runAsUser === 0,
      );
      const context = withDefaults(
        pod.spec.securityContext,
        withoutRootContradiction(withoutSeccompContradiction(podDefaults, pod), runsAsRoot),
      );
      return withValue(filled, ["spec", "securityContext"], context);
    },
  });
  return configureContainerMutator(handler, options, (z, podPart) =>
    z
      .strictObject({
        pod: podPart("PodSecurityContext").optional(),
        container: podPart("SecurityContext").optional(),
      })
      .refine(
        () => Object.keys({ ...podDefaults, ...containerDefaults }).length > 0,
        "give pod or container at least one field",
      ),
  );
}

function sharedWithContainers(context: PodContext): ContainerContext {
  const { appArmorProfile, runAsGroup, runAsNonRoot, runAsUser, seLinuxOptions, seccompProfile } = context;
  return { appArmorProfile, runAsGroup, runAsNonRoot, runAsUser, seLinuxOptions, seccompProfile };
}

/** Blanks the fields that the pod sets, since a container's default would override them. */
function inheritedFrom({ spec }: Pod): Record<string, undefined> | undefined {
  return (
    spec.securityContext &&
    Object.fromEntries(Object.keys(spec.securityContext).map((key) => [key, undefined]))
  );
}

/** The kubelet would not start a container that must not be root, and is. */
function withoutRootContradiction<T extends PodContext | ContainerContext>(
  defaults: T,
  runsAsRoot: boolean,
): T {
  return runsAsRoot ? { ...defaults, runAsNonRoot: undefined } : defaults;
}

/** The API server refuses a seccomp field that differs from the old annotation. */
function withoutSeccompContradiction<T extends PodContext | ContainerContext>(
  defaults: T,
  { metadata }: Pod,
): T {
  const hasSeccompAnnotation = Object.keys(metadata.annotations ?? {}).some((key) =>
    key.includes("seccomp.security.alpha.kubernetes.io/"),
  );
  return hasSeccompAnnotation ? { ...defaults, seccompProfile: undefined } : defaults;
}
