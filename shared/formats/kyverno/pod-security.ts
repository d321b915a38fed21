// Kyverno's exclusions from the Pod Security Standards.

import { toText } from "../../languages/jmespath/functions.ts";
import { spend } from "../../values/budget.ts";
import type { Exclusion } from "./body.ts";
import { matchesAny } from "./match.ts";

export interface Breach {
  check: string;
  container: { image?: string } | undefined;
  path: string;
  value: unknown;
  message: string;
}

/** The built-in handler's checks, which the build supplies. */
export type PodSecurityStandard = (level: string, version: string) => (pod: never) => Breach[];

/** The start of the names of each control's checks. */
export const CONTROLS: Record<string, string> = {
  "/proc Mount Type": "procMount",
  AppArmor: "appArmorProfile",
  Capabilities: "capabilities",
  "Host Namespaces": "hostNamespaces",
  "Host Ports": "hostPorts",
  "HostPath Volumes": "hostPathVolumes",
  HostProcess: "windowsHostProcess",
  "Privilege Escalation": "allowPrivilegeEscalation",
  "Privileged Containers": "privileged",
  "Running as Non-root": "runAsNonRoot",
  "Running as Non-root user": "runAsUser",
  Seccomp: "seccompProfile",
  SELinux: "seLinuxOptions",
  Sysctls: "sysctls",
  "Volume Types": "restrictedVolumes",
};

/** An exclusion with images is about containers, and one without is about the pod's own fields. */
export function isExcluded(
  { check, container, path, value }: Breach,
  exclusions: readonly Exclusion[],
): boolean {
  spend(25 + exclusions.length * 3);
  const field = path.replace(/\[\d+\]/g, "[*]");
  return exclusions.some(
    ({ controlName, images, restrictedField, values }) =>
      check.startsWith(CONTROLS[controlName]!) &&
      (images?.length
        ? container !== undefined && matchesAny(images, container.image ?? "")
        : container === undefined) &&
      (!restrictedField || field === restrictedField || field === `${restrictedField}[*]`) &&
      (!values?.length ||
        [value]
          .flat()
          .every((one) => one == null || typeof one === "object" || matchesAny(values, toText(one)))),
  );
}
