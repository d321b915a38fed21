// Finds the handlers that stand for a rule of the old engine.

import { handlersOf, type Cluster } from "../../../shared/admission/config.ts";
import { dutiesOf } from "../../../shared/admission/contract.ts";
import type { Handler } from "../../../shared/admission/handler.ts";
import { getOrInsert, groupBy } from "../../../shared/values/collections.ts";
import type { ReadPolicy } from "../../formats/common/reading.ts";
import { isSameRule } from "../../offline/suites/kyverno-values.ts";
import type { Project } from "../../project/project.ts";
import type { OldResult } from "./old-engines.ts";

/** A validating rule, or a policy or constraint that has no rules. It may have become several handlers. */
export interface ComparedRule {
  name: string;
  engine: OldResult["engine"];
  /** Of its document. */
  kind: string;
  handlers: string[];
}

function engineOf({ policy: { runner } }: ReadPolicy): OldResult["engine"] {
  return runner.startsWith("gatekeeper") ? "Gatekeeper" : "Kyverno";
}

export class Rules {
  readonly #byPolicy: Map<string, ReadPolicy[]>;
  readonly #byHandler = new Map<string, ComparedRule>();
  readonly #isNarrowed: boolean;

  constructor({ config, policies }: Project, cluster: Cluster, chosen: readonly Handler[]) {
    const running = new Set(
      handlersOf(config).flatMap((one) => (dutiesOf(one, cluster).length > 0 ? one.name : [])),
    );
    const here = policies.filter(({ policy }) => running.has(policy.name));
    this.#byPolicy = groupBy(here, ({ fullName }) => fullName);
    this.#isNarrowed = chosen.length < handlersOf(config).length;
    const rules = new Map<string, ComparedRule>();
    for (const read of here) {
      const { policy, fullName, origin, kind } = read;
      if (policy.type === "mutator" || !chosen.some(({ name }) => name === policy.name)) continue;
      const name = [fullName, origin.rule].filter(Boolean).join("/");
      const rule = getOrInsert(rules, `${kind} ${name}`, () => ({
        name,
        engine: engineOf(read),
        kind,
        handlers: [],
      }));
      rule.handlers.push(policy.name);
      this.#byHandler.set(policy.name, rule);
    }
  }

  static nameOf({ policy, rule }: OldResult): string {
    return [policy, rule?.replace(/^autogen-(?:cronjob-)?/, "")].filter(Boolean).join("/");
  }

  get all(): ComparedRule[] {
    return [...new Set(this.#byHandler.values())];
  }

  ofHandler(name: string): ComparedRule | undefined {
    return this.#byHandler.get(name);
  }

  /** A string says why there is none. Undefined for a rule that was not asked about. */
  ofResult({
    engine,
    policy,
    rule = "",
    constraintKind,
    object,
  }: OldResult): ComparedRule | string | undefined {
    // Not every release of Kyverno puts a Policy's namespace before its name.
    const named = this.#byPolicy.get(policy) ?? this.#byPolicy.get(`${object.namespace}/${policy}`) ?? [];
    const candidates = named.filter(
      (read) => engineOf(read) === engine && read.kind === (constraintKind ?? read.kind),
    );
    const exact = candidates.filter(
      ({ origin }) => origin.rule !== undefined && isSameRule(origin.rule, rule),
    );
    const meant = exact.length > 0 ? exact : candidates.filter(({ origin }) => origin.rule === undefined);
    const found = meant.map((read) => this.ofHandler(read.policy.name)).find(Boolean);
    if (found || this.#isNarrowed) return found;
    return meant.length > 0
      ? "it is a mutator; Postern's log has what it would change"
      : "Postern does not run it here";
  }
}
