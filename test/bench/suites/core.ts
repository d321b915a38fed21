import { againstFloor } from "../against-floor.ts";
import { table } from "../report.ts";
import { buildProject, configSource } from "../servers.ts";
import { capturedReviews } from "../workloads.ts";

export const FIRST_DEPLOYMENT = `
  handlers.sidecar({
    container: { name: "log-shipper", image: "registry.example.com/logs:4.0.3", volumeMounts: [{ name: "logs", mountPath: "/logs" }] },
    volumes: [{ name: "logs", emptyDir: {} }],
  }),
  handlers.noMutableTags()`;

const DRAFT_MUTATOR = `mutator({
  name: "label-and-sidecar",
  match: { kinds: ["Pod"] },
  mutate(pod, { namespace }) {
    pod.metadata.labels = { ...pod.metadata.labels, team: namespace };
    pod.spec.containers.push({ name: "log-shipper", image: "registry.example.com/logs:4.0.3" });
  },
})`;

export async function run() {
  const project = await buildProject(configSource(FIRST_DEPLOYMENT));
  await againstFloor("One mutator and one validator", [
    { label: "sidecar", project, phase: "mutate" },
    {
      label: "A label and a container, on a draft",
      project: await buildProject(configSource(DRAFT_MUTATOR)),
      phase: "mutate",
    },
    { label: "noMutableTags", project, phase: "validate" },
  ]);
  const reviews = Object.entries(await capturedReviews()).map(([name, body]) => [
    `Review: ${name}`,
    body.length,
  ]);
  table("Sizes", ["What", "Bytes"], [["Worker, minified", project.workerBytes], ...reviews]);
}
