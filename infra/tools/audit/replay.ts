// Takes a cluster's stored objects through its webhooks as creations. The audit and a deploy's trial share it.

import { handlersOf, type Config } from "../../../shared/admission/config.ts";
import { groupOf, type Labels, type UnknownObject } from "../../../shared/kubernetes/objects.ts";
import type { User } from "../../../shared/kubernetes/review.ts";
import { covers } from "../../../shared/kubernetes/rules.ts";
import { feedsOf, keyOfKind } from "../../../shared/lookups/feeds.ts";
import { createLookups } from "../../../shared/lookups/lookups.ts";
import { describeError } from "../../../shared/values/errors.ts";
import type { Target } from "../../fleet/targets.ts";
import { ApiError, type Api } from "../../kube/api.ts";
import { discover } from "../../kube/discovery.ts";
import { requestFor } from "../../kube/requests.ts";
import { OfflineAdmission, type Verdict } from "../../offline/admission.ts";
import { listingsOf, type CreationRules, type Listing } from "./listings.ts";
import { creatorOf } from "./origins.ts";
import { AS_IF_NEW, readFacts, readNamespaces } from "./reader.ts";
import type { Gap } from "./report.ts";

export interface ReplayOptions {
  config: Config;
  namespaces?: readonly string[];
  /** For handlers' secrets. */
  bindings: Readonly<Record<string, unknown>>;
}

export interface Replay {
  api: Api;
  listings: Listing[];
  /** By namespace. Undefined when they could not be read. */
  labels: ReadonlyMap<string, Labels> | undefined;
  /** The Secrets that handlers can look up, and so quote. */
  secretFacts: UnknownObject[];
  gaps: Gap[];
  /** Records that a kind could not be listed. */
  missListing(listing: Listing, cause: unknown, namespaces?: readonly string[]): void;
  /** As created by whoever is likely to have, unless `user` is given. */
  admit(object: UnknownObject, listing: Listing, user?: User): Promise<Verdict>;
  needsCall(verdict: Verdict): Promise<boolean>;
}

/** Objects judged at once, for handlers that wait on lookups. */
export const CONCURRENCY = 8;

/** Reads what the handlers need to judge the objects that `creations` cover. */
export async function startReplay(
  { cluster, connect }: Target,
  creations: readonly CreationRules[],
  { config, namespaces, bindings }: ReplayOptions,
): Promise<Replay> {
  const api = await connect();
  const { resources, unavailable } = await discover(api);
  const running = handlersOf(config);
  const handlers = creations.map(({ handler }) => handler);
  const gaps: Gap[] = [];
  const miss = (what: string, cause: unknown, affected: Iterable<string>): void => {
    const gap = { message: `${what}: ${describeError(cause)}`, handlers: [...affected] };
    if (gap.handlers.length > 0) gaps.push(gap);
  };

  for (const apiVersion of unavailable) {
    const { group } = groupOf(apiVersion.replace(/^\//, ""));
    const affected = creations
      .filter(({ rules }) => rules.some(({ apiGroups }) => covers(apiGroups, group)))
      .map(({ handler }) => handler);
    miss(`cannot discover ${apiVersion}`, "it did not answer", affected);
  }
  const labels = await readNamespaces(api, namespaces).catch((error: unknown) => {
    miss("cannot read namespaces, so they were judged as having no labels", error, handlers);
    return undefined;
  });
  const feeds = [...feedsOf(running, cluster).values()];
  const { source, secretFacts, includeNamespace } = await readFacts(api, feeds, ({ kind }, error) => {
    // The cluster does not have this kind. A handler that does look it up is reported as failing.
    if (error instanceof ApiError && error.status === 404) return;
    const affected = running
      .filter((one) => handlers.includes(one.name) && feedsOf([one], cluster).has(keyOfKind(kind)))
      .map((one) => one.name);
    miss(`cannot list ${kind.resource} as facts`, error, affected);
  });
  const lookups = createLookups({ handlers: running, source, bindings });
  const admission = new OfflineAdmission(config, cluster, lookups);

  const policyFeeds = new Map(
    running.filter(({ rules }) => rules).map((one) => [one.name, feedsOf([one], cluster)]),
  );
  const lookUpOwnKind = (handler: string, kind: Listing["kind"]): boolean =>
    kind.kind !== "Namespace" && policyFeeds.get(handler)?.has(keyOfKind(kind)) === true;

  /** A namespace may be newer than the list of them. */
  async function labelsOf(namespace: string | undefined): Promise<Labels | undefined> {
    if (namespace === undefined || !labels) return undefined;
    if (!labels.has(namespace))
      labels.set(namespace, (await readNamespaces(api, [namespace])).get(namespace) ?? {});
    return labels.get(namespace);
  }

  return {
    api,
    listings: listingsOf(creations, resources, cluster),
    labels,
    secretFacts,
    gaps,
    missListing({ kind: { group, resource }, handlers: affected }, cause, within) {
      const what = `${resource}${group && `.${group}`}${within ? ` in ${within.join()}` : ""}`;
      miss(`cannot list ${what}`, cause, affected);
    },
    needsCall: (verdict) => admission.needsCall(verdict),
    async admit(object, { kind }, user = creatorOf(object)) {
      const request = requestFor(object, kind, { user });
      if (request.namespace) await includeNamespace(request.namespace);
      const namespaceLabels = await labelsOf(request.namespace);
      const verdict = await admission.admit({ request, namespaceLabels });
      // A policy about creations need not expect the object among those that exist. Hiding it copies them all.
      const mayHaveMetItself = verdict.findings.some(({ handler }) => lookUpOwnKind(handler, kind));
      return mayHaveMetItself
        ? admission.admit({ request: { ...request, uid: AS_IF_NEW }, namespaceLabels })
        : verdict;
    },
  };
}
