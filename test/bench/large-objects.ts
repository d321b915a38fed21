// Pods and workloads that grow in one way at a time, and the largest objects that an API server accepts.

import { withApiDefaults } from "../../infra/kube/defaults.ts";
import { reviewOf } from "../support/app.ts";
import { configMap, deployment, object, pod } from "../support/objects.ts";

const times = (count, make) => Array.from({ length: count }, (_, at) => make(at));
const mapOf = (count, make) => Object.fromEntries(times(count, make));

const RESOURCES = { requests: { cpu: "100m", memory: "64Mi" }, limits: { cpu: "100m", memory: "64Mi" } };
const RESTRICTED = {
  allowPrivilegeEscalation: false,
  capabilities: { drop: ["ALL"] },
  readOnlyRootFilesystem: true,
  runAsNonRoot: true,
  runAsUser: 1000,
  seccompProfile: { type: "RuntimeDefault" },
};

/** No object meets every policy of a library. The first meets most, and the second breaks most. */
export const STYLES = {
  compliant: {
    container: (at) => ({
      name: `c${at}`,
      image: `registry.example.com/app-${at}:1.2.3`,
      resources: RESOURCES,
      securityContext: RESTRICTED,
    }),
    variable: (at) => ({ name: `V${at}`, value: "1" }),
    volume: (at) => ({ name: `v${at}`, emptyDir: { sizeLimit: "1Mi" } }),
  },
  violating: {
    container: (at) => ({
      name: `c${at}`,
      image: `app-${at}:latest`,
      ports: [{ containerPort: 1 + at, hostPort: 1 + at }],
      securityContext: { privileged: true, capabilities: { add: ["SYS_ADMIN"] } },
    }),
    variable: (at) => ({ name: `V${at}`, valueFrom: { secretKeyRef: { name: `s${at}`, key: "k" } } }),
    volume: (at) => ({ name: `v${at}`, hostPath: { path: `/var/lib/${at}` } }),
  },
};

export function podWith({ containers = 1, variables = 1, volumes = 1, labels = 1 }, style) {
  const [first, ...others] = times(containers, style.container);
  const env = times(variables, style.variable);
  const volumeMounts = times(volumes, (at) => ({ name: `v${at}`, mountPath: `/mnt/${at}` }));
  return pod({
    metadata: { labels: { app: "web", ...mapOf(labels, (at) => [`l${at}`, "x"]) } },
    spec: { containers: [{ ...first, env, volumeMounts }, ...others], volumes: times(volumes, style.volume) },
  });
}

export function deploymentOf({ metadata: { labels, annotations }, spec }) {
  return deployment({
    metadata: { labels },
    spec: { template: { metadata: { labels, annotations }, spec } },
  });
}

/** A creation, an update of one label, and an update of one image where there is one. */
export function requestsFor(written) {
  const stored = withApiDefaults(written);
  const text = JSON.stringify(stored);
  const relabelled = {
    ...stored,
    metadata: { ...stored.metadata, labels: { ...stored.metadata.labels, was: "x" } },
  };
  const requests = {
    create: reviewOf(stored).request,
    relabel: reviewOf(stored, { oldObject: relabelled }).request,
  };
  const older = text.replace(/"image":"/, '"image":"old-');
  if (older !== text) requests["new image"] = reviewOf(stored, { oldObject: JSON.parse(older) }).request;
  // As after a trip over the wire, no part is shared.
  return Object.entries(requests).map(([operation, request]) => [
    operation,
    JSON.parse(JSON.stringify(request)),
  ]);
}

const LONG = "a".repeat(1_400_000);
const bare = (count) =>
  pod({ spec: { containers: times(count, (at) => ({ name: `c${at}`, image: `i${at}` })) } });
const nested = (depth) => JSON.parse(`${'{"a":'.repeat(depth)}1${"}".repeat(depth)}`);
const widget = (spec) => object("example.com/v1", "Widget", "w", { spec });

/** Each is near a limit: 1.5 MiB in etcd, 256 KiB of annotations or 1 MiB in a ConfigMap. */
export function largestObjects() {
  const { compliant, violating } = STYLES;
  const pods = {
    "18,000 bare containers": bare(18_000),
    "2,000 bare containers": bare(2000),
    "6,000 compliant containers": podWith({ containers: 6000 }, compliant),
    "9,000 violating containers": podWith({ containers: 9000 }, violating),
    "80,000 variables": podWith({ variables: 80_000 }, compliant),
    "20,000 volumes": podWith({ volumes: 20_000 }, violating),
    "50,000 labels": podWith({ labels: 50_000 }, compliant),
    "30,000 annotations": pod({ metadata: { annotations: mapOf(30_000, (at) => [`a${at}`, "x"]) } }),
    "400,000 arguments": pod({ container: { args: times(400_000, () => "a") } }),
    "a long image": pod({ image: LONG }),
    "a long variable": pod({ container: { env: [{ name: "V", value: LONG }] } }),
  };
  const paths = times(20_000, (at) => ({
    path: `/${at}`,
    pathType: "Prefix",
    backend: { service: { name: "s", port: { number: 80 } } },
  }));
  const rules = times(25_000, (at) => ({ apiGroups: [""], resources: [`r${at}`], verbs: ["get"] }));
  return [
    ...Object.entries(pods).flatMap(([name, one]) => [
      [`Pod, ${name}`, one],
      [`Deployment, ${name}`, deploymentOf(one)],
    ]),
    ["ConfigMap, 100,000 keys", configMap("c", { data: mapOf(100_000, (at) => [`k${at}`, "x"]) })],
    [
      "Ingress, 20,000 paths",
      object("networking.k8s.io/v1", "Ingress", "i", {
        spec: { rules: [{ host: "a.example.com", http: { paths } }] },
      }),
    ],
    [
      "Ingress, 50,000 hosts",
      object("networking.k8s.io/v1", "Ingress", "i", {
        spec: { rules: times(50_000, (at) => ({ host: `h${at}.example.com` })) },
      }),
    ],
    ["ClusterRole, 25,000 rules", object("rbac.authorization.k8s.io/v1", "ClusterRole", "r", { rules })],
    [
      "Service, 30,000 ports",
      object("v1", "Service", "s", {
        spec: { ports: times(30_000, (at) => ({ name: `p${at}`, port: 1 + at })) },
      }),
    ],
    ["Custom resource, 120,000 keys", widget(mapOf(120_000, (at) => [`k${at}`, 1]))],
    ["Custom resource, 200 times 1,000 levels", widget({ items: times(200, () => nested(1000)) })],
  ];
}
