// What a cluster knows and `check` was not given. An object that is admitted for want of it has not been judged.

import { handlersOf, type Cluster, type Config } from "../../shared/admission/config.ts";
import { dutiesOf } from "../../shared/admission/contract.ts";
import type { Handler } from "../../shared/admission/handler.ts";
import type { Caller, Lookups } from "../../shared/admission/lookups.ts";
import type { Labels, LabelSelector } from "../../shared/kubernetes/objects.ts";
import { NAMESPACE_NAME_LABEL, requirementsOf, selectorMatches } from "../../shared/kubernetes/selectors.ts";
import type { FactSource } from "../../shared/lookups/facts.ts";
import { createLookups, type LookupOptions } from "../../shared/lookups/lookups.ts";
import { describeError } from "../../shared/values/errors.ts";
import type { Attempt } from "../kube/matching.ts";
import type { OfflineAdmission, Verdict } from "./admission.ts";

type Unjudged = Verdict["unjudged"];

const GIVE_LABELS = "give the Namespace with the manifests or in --facts, or pass --namespace-labels";

/** Lookups that note each handler that asked for something which is missing here. */
export class NotingLookups {
  readonly lookups: Lookups;
  /** Those that can change a verdict. */
  readonly #handlers: Handler[];
  readonly #noted = new Map<string, string>();

  constructor(
    config: Config,
    cluster: Cluster,
    given: Omit<LookupOptions, "handlers">,
    isDescribed: (namespace: string) => boolean,
  ) {
    const handlers = handlersOf(config);
    this.#handlers = handlers.filter((one) => dutiesOf(one, cluster).some(({ mode }) => mode === "deny"));
    const source: FactSource = {
      read: (query) => {
        const { caller, feed, from } = query;
        const readsOneNamespace = feed.kind.kind === "Namespace" && from !== undefined;
        if (readsOneNamespace && !isDescribed(caller.namespace)) {
          const cause = `it reads the namespace ${caller.namespace}; ${GIVE_LABELS}`;
          this.#note(caller, cause, "validator");
        }
        return this.#attempt(caller, () => given.source.read(query));
      },
    };
    const lookups = createLookups({ ...given, handlers, source });
    this.lookups = {
      ...lookups,
      secret: (caller, name) => this.#attempt(caller, () => lookups.secret(caller, name)),
    };
  }

  /** What was noted since the last call. */
  take(): Unjudged {
    const noted = [...this.#noted].map(([handler, cause]) => ({
      handler,
      message: `cannot judge: ${cause}`,
    }));
    this.#noted.clear();
    return noted;
  }

  #attempt<T>(caller: Caller, lookUp: () => T): T {
    try {
      return lookUp();
    } catch (error) {
      this.#note(caller, describeError(error));
      throw error;
    }
  }

  /** A lookup knows its handler only by what that declares. */
  #note(caller: Caller, cause: string, onlyOfType?: Handler["type"]): void {
    for (const { name, needs, type } of this.#handlers)
      if (needs === caller.needs && type === (onlyOfType ?? type)) this.#noted.set(name, cause);
  }
}

/** Tries a request again with the labels that each webhook selects, and with all of them. */
export async function findRefusalsUnderLabels(
  admission: OfflineAdmission,
  { request }: Attempt,
): Promise<Unjudged> {
  const candidates = admission
    .namespaceSelectorsFor(request)
    .map(labelsSelectedBy)
    .filter((labels) => Object.keys(labels).length > 0);
  if (candidates.length === 0) return [];
  const together = Object.fromEntries(candidates.flatMap((labels) => Object.entries(labels)));
  const distinct = new Map([...candidates, together].map((labels) => [formatLabels(labels), labels]));

  const refusals = new Map<string, string>();
  for (const [text, namespaceLabels] of distinct) {
    const { findings, unjudged } = await admission.admit({ request, namespaceLabels });
    for (const { handler, message } of [...findings.filter(({ effect }) => effect === "deny"), ...unjudged]) {
      const unknown = `cannot judge without the labels of the namespace ${request.namespace}; ${GIVE_LABELS}`;
      if (!refusals.has(handler)) refusals.set(handler, `${unknown}. With ${text}: ${message}`);
    }
  }
  return [...refusals].map(([handler, message]) => ({ handler, message }));
}

/** The labels that a selector asks a namespace to have, apart from its name. */
function labelsSelectedBy(selector: LabelSelector | undefined): Labels {
  const requirements = requirementsOf(selector).filter(({ key }) => key !== NAMESPACE_NAME_LABEL);
  const labels: Labels = {};
  for (const { key, operator, values = [] } of requirements) {
    if (operator !== "In" && operator !== "Exists") continue;
    const onKey = { matchExpressions: requirements.filter((other) => other.key === key) };
    const value = [...values, "true", "any"].find((one) => selectorMatches(onKey, { [key]: one }));
    if (value !== undefined) labels[key] = value;
  }
  return labels;
}

function formatLabels(labels: Labels): string {
  return Object.entries(labels)
    .map((pair) => pair.join("="))
    .join();
}
