// Mutating rules that loop over a pod's containers, as the common ones in Kyverno's library do.

import { pod } from "./objects.ts";

const CONTAINERS = "request.object.spec.containers";
const each = (step, list = CONTAINERS) => ({ mutate: { foreach: [{ list, ...step }] } });
const merging = (container) => ({ patchStrategicMerge: { spec: { containers: [container] } } });
const patching = (instruction) => ({ patchesJson6902: JSON.stringify([instruction]) });
const IMAGE = 'images.containers."{{ element.name }}"';

export const LOOPS = {
  "default requests": each(
    merging({
      "(name)": "{{ element.name }}",
      resources: { requests: { "+(cpu)": "50m", "+(memory)": "64Mi" } },
    }),
    "request.object.spec.[initContainers, containers][]",
  ),
  "a mirror's registry": each(
    merging({ name: "{{ element.name }}", image: `mirror.test/{{ ${IMAGE}.path }}:{{ ${IMAGE}.tag }}` }),
  ),
  "an annotation for each": each({
    patchStrategicMerge: { metadata: { annotations: { "seen.test/{{ element.name }}": "yes" } } },
  }),
  "a JSON patch": each(
    patching({ op: "add", path: "/metadata/annotations/{{ element.name }}", value: "yes" }),
  ),
  "a nested loop": each({
    foreach: [
      {
        list: "element.env",
        ...merging({ name: "{{ element0.name }}", env: [{ name: "{{ element1.name }}", value: "new" }] }),
      },
    ],
  }),
};

export function podOfContainers(count) {
  const containers = Array.from({ length: count }, (_, at) => ({
    name: `c${at}`,
    image: `team/app${at}:1.2`,
    env: [{ name: "MODE", value: "old" }],
  }));
  return pod({ spec: { containers } });
}
