import { groupBy } from "../values/collections.ts";
import { formatPath, own } from "../values/json.ts";
import { isDnsLabel, isLabelValue, isQualifiedName } from "./names.ts";
import type { Container, Labels, Pod, PodSpec } from "./objects.ts";
import { parseQuantity } from "./quantity.ts";

type Report = (problem: string) => void;

/**
 * The first of the API server's common value rules that an edit breaks. A pod that was already
 * invalid is the API server's to refuse, and not the mutator's fault.
 */
export function findValueMistake(before: Pod, after: Pod): string | undefined {
  const problems = problemsOf(after, before);
  if (problems.length === 0) return undefined;
  // Indexes move when items are inserted, so they do not tell problems apart.
  const unplaced = (problem: string): string => problem.replace(/\[\d+\]/g, "");
  const inherited = new Set(problemsOf(before).map(unplaced));
  return problems.find((problem) => !inherited.has(unplaced(problem)));
}

/** Whatever `pod` shares with `known` is not read again. */
function problemsOf(pod: Pod, known?: Pod): string[] {
  const problems: string[] = [];
  const report: Report = (problem) => void problems.push(problem);
  if (pod.metadata !== known?.metadata) {
    checkLabels(pod.metadata?.labels, known?.metadata?.labels, ["metadata", "labels"], report);
    checkAnnotations(pod.metadata?.annotations, known?.metadata?.annotations, report);
  }
  if (pod.spec !== known?.spec) checkSpec(pod.spec ?? {}, known?.spec, report);
  return problems;
}

function checkLabels(
  labels: Labels | undefined,
  known: Labels | undefined,
  path: string[],
  report: Report,
): void {
  if (labels === known) return;
  for (const key in labels) {
    const value = labels[key];
    if (value === undefined || value === own(known, key)) continue;
    if (!isQualifiedName(key)) report(`${formatPath([...path, key])} is not a valid label key`);
    else if (!isLabelValue(value ?? "")) {
      report(
        `${formatPath([...path, key])} must be at most 63 letters, digits, "-", "_" or ".", alphanumeric at both ends`,
      );
    }
  }
}

const MAX_ANNOTATION_BYTES = 256 * 1024;

function checkAnnotations(annotations: Labels | undefined, known: Labels | undefined, report: Report): void {
  if (annotations == null || annotations === known) return;
  let length = 0;
  for (const key in annotations) {
    length += key.length + (annotations[key]?.length ?? 0);
    if (own(known, key) === undefined && !isQualifiedName(key.toLowerCase())) {
      report(`${formatPath(["metadata", "annotations", key])} is not a valid annotation key`);
    }
  }
  // One UTF-16 unit is at most three bytes, so short annotations need no encoding.
  if (length * 3 <= MAX_ANNOTATION_BYTES) return;
  const bytes = new TextEncoder().encode(Object.entries(annotations).flat().join("")).length;
  if (bytes > MAX_ANNOTATION_BYTES) report("metadata.annotations must total at most 256 KiB");
}

function checkSpec(spec: PodSpec, known: PodSpec | undefined, report: Report): void {
  if (!spec.containers?.length) report("spec.containers must not be empty");
  if (spec.ephemeralContainers?.length && !known?.ephemeralContainers?.length) {
    report("spec.ephemeralContainers cannot be set when a pod is created");
  }
  checkLabels(spec.nodeSelector, known?.nodeSelector, ["spec", "nodeSelector"], report);

  eachNew(
    spec.tolerations,
    known?.tolerations,
    ({ key, operator, value, effect, tolerationSeconds }, index) => {
      const fail = (problem: string): void => report(`spec.tolerations[${index}] ${problem}`);
      if (key ? !isQualifiedName(key) : operator !== "Exists")
        fail("needs a valid key, or the operator Exists");
      if (operator === "Exists" ? value : !isLabelValue(value ?? ""))
        fail("has a value that its operator does not allow");
      if (tolerationSeconds != null && effect !== "NoExecute")
        fail("needs the effect NoExecute for tolerationSeconds");
    },
  );
  eachNew(spec.readinessGates, known?.readinessGates, ({ conditionType }, index) => {
    if (!isQualifiedName(conditionType ?? ""))
      report(`spec.readinessGates[${index}].conditionType is not a valid name`);
  });
  const spreadKeyOf = (one: { topologyKey: string; whenUnsatisfiable: string }): string =>
    `${one.topologyKey} ${one.whenUnsatisfiable}`;
  const spreads = counterOf([spec.topologySpreadConstraints], spreadKeyOf);
  eachNew(spec.topologySpreadConstraints, known?.topologySpreadConstraints, (constraint, index) => {
    if (constraint.maxSkew < 1 || !constraint.topologyKey || spreads(spreadKeyOf(constraint)) > 1) {
      report(
        `spec.topologySpreadConstraints[${index}] needs a positive maxSkew and a topologyKey of its own`,
      );
    }
  });
  const volumes = counterOf([spec.volumes], nameOf);
  eachNew(spec.volumes, known?.volumes, (volume, index) => {
    checkName(volume, volumes, `spec.volumes[${index}]`, report);
    if (Object.values(volume).filter((source) => source != null).length > 2) {
      report(`spec.volumes[${index}] must have one source`);
    }
  });

  const containers = counterOf([spec.initContainers, spec.containers], nameOf);
  const lostVolume = spec.volumes !== known?.volumes && hasLostName(known?.volumes, spec.volumes);
  for (const list of ["initContainers", "containers"] as const) {
    const knownContainers = lostVolume ? undefined : known?.[list];
    eachNew(spec[list], knownContainers, (container, index, previous) => {
      const path = `spec.${list}[${index}]`;
      if (previous?.name !== container.name || spec[list]?.length !== knownContainers?.length) {
        checkName(container, containers, path, report);
      }
      checkContainer(container, previous, volumes, (problem) => report(`${path}.${problem}`));
      if (list === "initContainers" && container.restartPolicy !== "Always") {
        const hook = SIDECAR_FIELDS.find((field) => container[field] != null);
        if (hook) report(`${path}.${hook} needs restartPolicy: Always on an init container`);
      }
    });
  }
  eachNew(spec.ephemeralContainers, known?.ephemeralContainers, (container, index, previous) => {
    const fail = (problem: string): void => report(`spec.ephemeralContainers[${index}].${problem}`);
    checkContainer(container, previous, volumes, fail);
    if (container.volumeMounts?.some(({ subPath, subPathExpr }) => subPath || subPathExpr))
      fail("volumeMounts cannot have a subPath");
  });
}

const SIDECAR_FIELDS = ["lifecycle", "livenessProbe", "readinessProbe", "startupProbe"] as const;

function checkContainer(
  container: Container,
  known: Container | undefined,
  volumes: Counter,
  report: Report,
): void {
  const { image, volumeMounts, resources, securityContext } = container;
  if (!image || image.trim() !== image) report("image must be set, without spaces around it");

  const mounts = counterOf([volumeMounts], ({ mountPath }) => mountPath);
  eachNew(volumeMounts, known?.volumeMounts, (mount, index) => {
    const { name, mountPath } = mount;
    if (volumes(name) === 0) {
      report(`volumeMounts[${index}] names the volume "${name}", which the pod does not have`);
    }
    if (!mountPath || mounts(mountPath) > 1) {
      report(`volumeMounts[${index}].mountPath must be set and unique`);
    }
  });
  eachNew(container.env, known?.env, ({ name, value, valueFrom }, index) => {
    if (!/^[ -<>-~]+$/.test(name ?? "")) report(`env[${index}].name must be printable ASCII without "="`);
    if (value && valueFrom) report(`env[${index}] cannot have both value and valueFrom`);
  });
  eachNew(container.ports, known?.ports, ({ containerPort, name }, index) => {
    if (containerPort < 1 || containerPort > 65_535)
      report(`ports[${index}].containerPort must be 1 to 65535`);
    if (name && (name.length > 15 || !isDnsLabel(name)))
      report(`ports[${index}].name is not a valid port name`);
  });

  if (resources !== known?.resources) {
    for (const name in { ...resources?.requests, ...resources?.limits }) {
      const request = parseQuantity(resources?.requests?.[name]) ?? 0n;
      const limit = parseQuantity(resources?.limits?.[name]) ?? request;
      if (request < 0n || request > limit)
        report(`resources.requests.${name} must be between zero and its limit`);
    }
  }
  if (securityContext?.allowPrivilegeEscalation === false) {
    if (securityContext.privileged || securityContext.capabilities?.add?.includes("CAP_SYS_ADMIN")) {
      report("securityContext.allowPrivilegeEscalation cannot be false in a privileged container");
    }
  }
}

interface Named {
  name: string;
}

const nameOf = ({ name }: Named): string => name;

/** How many items have a key. */
type Counter = (key: string) => number;

/** Counts when first asked, since most edits never ask. */
function counterOf<Item>(lists: (Item[] | undefined)[], keyOf: (item: Item) => string): Counter {
  let byKey: Map<string, Item[]> | undefined;
  return (key) =>
    (byKey ??= groupBy(
      lists.flatMap((list) => list ?? []),
      keyOf,
    )).get(key)?.length ?? 0;
}

function checkName({ name }: Named, uses: Counter, path: string, report: Report): void {
  if (!isDnsLabel(name ?? "")) report(`${path}.name must be at most 63 lower-case letters, digits or "-"`);
  if (uses(name) > 1) report(`${path}.name "${name}" is used twice`);
}

function hasLostName(before: Named[] | undefined, after: Named[] | undefined): boolean {
  return before?.some(({ name }, index) => after?.[index]?.name !== name) ?? false;
}

/** Visits the items that are not in `known` already, each with the item that was in its place. */
function eachNew<Item>(
  items: Item[] | undefined,
  known: Item[] | undefined,
  visit: (item: Item, index: number, previous: Item | undefined) => void,
): void {
  if (items == null || items === known) return;
  items.forEach((item, index) => item !== known?.[index] && visit(item, index, known?.[index]));
}
