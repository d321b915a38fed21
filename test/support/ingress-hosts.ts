// A template that joins a review with every stored Ingress.

import { constraint, template } from "./gatekeeper.ts";
import { object } from "./objects.ts";

const GROUP = "networking.k8s.io";

const rego = `package hosts

is_itself(stored, incoming) {
  [stored.metadata.namespace, stored.metadata.name] == [incoming.metadata.namespace, incoming.metadata.name]
}

violation[{"msg": msg}] {
  wanted := input.review.object.spec.rules[_].host
  stored := data.inventory.namespace[namespace][version].Ingress[name]
  regex.match("^networking[.]k8s[.]io/v[0-9]+$", version)
  stored.spec.rules[_].host == wanted
  not is_itself(stored, input.review.object)
  msg := sprintf("%v belongs to %v/%v", [wanted, namespace, name])
}
`;

export const UNIQUE_HOSTS = [
  object("syncset.gatekeeper.sh/v1alpha1", "SyncSet", "ingresses", {
    spec: { gvks: [{ group: GROUP, version: "v1", kind: "Ingress" }] },
  }),
  template("UniqueHosts", { rego }),
  constraint("UniqueHosts", { match: { kinds: [{ apiGroups: [GROUP], kinds: ["Ingress"] }] } }),
];

export function ingress(namespace, name, hosts) {
  const paths = [{ path: "/", pathType: "Prefix", backend: { service: { name, port: { number: 80 } } } }];
  return object(`${GROUP}/v1`, "Ingress", name, {
    metadata: { namespace, labels: { app: name, team: namespace } },
    spec: {
      ingressClassName: "public",
      tls: [{ hosts, secretName: name }],
      rules: hosts.map((host) => ({ host, http: { paths } })),
    },
  });
}

export const hostsOf = (name, count) =>
  Array.from({ length: count }, (_, at) => `h${at}.${name}.example.com`);

export const storedIngresses = (count, { namespaces = 500, hosts = 2 } = {}) =>
  Array.from({ length: count }, (_, at) =>
    ingress(`team-${at % namespaces}`, `app-${at}`, hostsOf(`app-${at}`, hosts)),
  );
