import { resolveKind } from "../../../shared/kubernetes/kinds.ts";
import { apiVersionOf, controllerOf, type UnknownObject } from "../../../shared/kubernetes/objects.ts";
import { getOrInsert, sortBy } from "../../../shared/values/collections.ts";
import type { Api } from "../../kube/api.ts";
import { merged } from "./merging.ts";
import { pagesIn } from "./reader.ts";
import {
  AUDIT_OUTCOMES,
  type AuditFinding,
  type Identity,
  type ObjectFinding,
  type Workload,
} from "./report.ts";

/** The kinds that stand between a pod and what somebody wrote. */
const INTERMEDIARIES = [resolveKind("ReplicaSet"), resolveKind("Job")];
const CONTROLLED = new Set(["v1 Pod", ...INTERMEDIARIES.map((one) => `${apiVersionOf(one)} ${one.kind}`)]);

interface Group {
  owner: Identity;
  findings: Map<string, AuditFinding>;
}

/** One cluster's findings by owner. Of an object it keeps the name, and only if there is a finding on it. */
export class FindingsByWorkload {
  readonly #groups = new Map<string, Group>();

  add(object: UnknownObject, finding: ObjectFinding): void {
    const { apiVersion, kind, metadata } = object;
    this.#file(ownerOf(object), { ...finding, apiVersion, kind, names: [metadata.name ?? ""] });
  }

  /** Moves findings from ReplicaSets and Jobs up to their own controllers. */
  async moveToControllers(api: Api, namespaces?: readonly string[]): Promise<void> {
    for (const kind of INTERMEDIARIES) {
      if (![...this.#groups.values()].some(({ owner }) => owner.kind === kind.kind)) continue;
      try {
        for await (const { items } of pagesIn(api, kind, namespaces))
          for (const item of items) this.#lift(item);
      } catch {
        // No finding is lost: those that could not move stay under the ReplicaSet or Job.
      }
    }
  }

  sorted(cluster: string): Workload[] {
    const rank = (finding: AuditFinding): string =>
      `${AUDIT_OUTCOMES.indexOf(finding.outcome)}${findingKey(finding)}`;
    return sortBy(this.#groups.values(), ({ owner }) => keyOf(owner)).map(({ owner, findings }) => ({
      cluster,
      ...owner,
      findings: sortBy(merged([...findings.values()], owner), rank),
    }));
  }

  #lift(object: UnknownObject): void {
    const key = keyOf(identityOf(object));
    const group = this.#groups.get(key);
    if (!group) return;
    this.#groups.delete(key);
    for (const finding of group.findings.values()) this.#file(ownerOf(object), finding);
  }

  #file(owner: Identity, finding: AuditFinding): void {
    const group = getOrInsert(this.#groups, keyOf(owner), () => ({ owner, findings: new Map() }));
    const known = group.findings.get(findingKey(finding));
    if (known) for (const name of finding.names) known.names.push(name);
    else group.findings.set(findingKey(finding), finding);
  }
}

function identityOf({ apiVersion, kind, metadata: { namespace = "", name = "" } }: UnknownObject): Identity {
  return { apiVersion, kind, namespace, name };
}

function ownerOf(object: UnknownObject): Identity {
  const self = identityOf(object);
  const owner = controllerOf(object.metadata);
  if (!owner || !CONTROLLED.has(`${self.apiVersion} ${self.kind}`)) return self;
  return { apiVersion: owner.apiVersion, kind: owner.kind, namespace: self.namespace, name: owner.name };
}

function keyOf({ namespace, kind, name, apiVersion }: Identity): string {
  return [namespace, kind, name, apiVersion].join("\0");
}

function findingKey({ handler, outcome, kind, path, message, exception }: AuditFinding): string {
  return [handler, outcome, kind, path, message, exception?.index].join("\0");
}
