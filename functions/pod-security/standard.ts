import { containersOf, type Container, type DeepReadonly, type PlacedContainer, type Pod } from "postern";
import { appArmorProfile } from "./checks/app-armor.ts";
import { capabilitiesBaseline, capabilitiesRestricted } from "./checks/capabilities.ts";
import type { Check, Report } from "./checks/check.ts";
import { hostNamespaces } from "./checks/host-namespaces.ts";
import { hostPorts } from "./checks/host-ports.ts";
import { windowsHostProcess } from "./checks/host-process.ts";
import { allowPrivilegeEscalation } from "./checks/privilege-escalation.ts";
import { privileged } from "./checks/privileged.ts";
import { hostProbesAndHostLifecycle } from "./checks/probe-hosts.ts";
import { procMount, procMountRestricted } from "./checks/proc-mount.ts";
import { runAsNonRoot, runAsUser } from "./checks/run-as.ts";
import { seLinuxOptions } from "./checks/se-linux.ts";
import { seccompBaseline, seccompRestricted } from "./checks/seccomp.ts";
import { sysctls } from "./checks/sysctls.ts";
import { hostPathVolumes, restrictedVolumes } from "./checks/volumes.ts";

export const CHECKS: readonly Check[] = [
  hostNamespaces,
  privileged,
  capabilitiesBaseline,
  hostPathVolumes,
  hostPorts,
  hostProbesAndHostLifecycle,
  appArmorProfile,
  seLinuxOptions,
  procMount,
  seccompBaseline,
  sysctls,
  windowsHostProcess,
  restrictedVolumes,
  allowPrivilegeEscalation,
  runAsNonRoot,
  runAsUser,
  seccompRestricted,
  capabilitiesRestricted,
  procMountRestricted,
];

export const LATEST_MINOR = 37;
const USER_NAMESPACES_SINCE = 35;

export interface Breach {
  check: string;
  /** Undefined for a field of the pod itself. */
  container: DeepReadonly<Container> | undefined;
  path: string;
  value: unknown;
  message: string;
}

function minorOf(version: string): number {
  return version === "latest" ? LATEST_MINOR : Number(version.slice("v1.".length));
}

export function checksOf(level: string, version: string): Check[] {
  return CHECKS.filter(
    (check) => (check.since ?? 0) <= minorOf(version) && (level === "restricted" || check.level === level),
  );
}

/** One level of the Pod Security Standards at one version, such as `v1.34` or `latest`, or some of its checks. */
export function podSecurityStandard(
  level: string,
  version: string,
  checks: readonly Check[] = checksOf(level, version),
): (pod: DeepReadonly<Pod>) => Breach[] {
  const minor = minorOf(version);

  return (pod) => {
    const breaches: Breach[] = [];
    const subject = { pod, minor };
    const containers = containersOf(pod);
    const skipsLinux = level === "restricted" && pod.spec.os?.name === "windows";
    const isRelaxed = minor >= USER_NAMESPACES_SINCE && pod.spec.hostUsers === false;

    // One reporter for all the calls below, told here what they are about.
    let check: Check;
    let placed: PlacedContainer<DeepReadonly<Container>> | undefined;
    const report: Report = (field, value, problem) => {
      const inPod = field.startsWith("securityContext") ? `spec.${field}` : field;
      const who = placed ? `container "${placed.container.name}"` : "the pod";
      breaches.push({
        check: check.id,
        container: placed?.container,
        path: placed ? `${placed.path}.${field}` : inPod,
        value,
        message: `${who} ${problem}`,
      });
    };

    for (check of checks) {
      if ((skipsLinux && check.linuxOnly) || (isRelaxed && check.relaxedInUserNamespace)) continue;
      placed = undefined;
      check.pod?.(subject, report);
      if (pod.spec.securityContext) check.securityContext?.(pod.spec.securityContext, report, subject);
      for (placed of containers) {
        check.container?.(placed.container, report, subject);
        if (placed.container.securityContext)
          check.securityContext?.(placed.container.securityContext, report, subject);
      }
    }
    return breaches;
  };
}
