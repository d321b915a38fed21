// Sets Postern's verdict on each object beside the old engine's.

import { groupOf, type UnknownObject } from "../../../shared/kubernetes/objects.ts";
import { getOrInsert, groupBy, sortBy } from "../../../shared/values/collections.ts";
import type { Target } from "../../fleet/targets.ts";
import { SecretData } from "../../kube/secret-data.ts";
import { exemptNamespaces } from "../../manifests/exemptions.ts";
import { findingsOn } from "./findings.ts";
import type { Listing } from "./listings.ts";
import type { ObjectId, OldRecords, OldResult } from "./old-engines.ts";
import { AUDITOR } from "./origins.ts";
import type { Replay } from "./replay.ts";
import type { ObjectFinding } from "./report.ts";
import { Rules, type ComparedRule } from "./rules.ts";

export interface Disagreement extends ObjectId {
  rule: string;
  engine: OldResult["engine"];
  /** Which of the two finds a violation. */
  objector: "old" | "postern";
  message: string;
}

/** Results that prove nothing either way, for one reason. */
export interface Uncompared {
  rule: string;
  reason: string;
  objects: ObjectId[];
}

/** One element of `audit --compare -o json`. */
export interface Comparison {
  cluster: string;
  /** Pairs of an object and a rule. */
  agreed: number;
  disagreements: Disagreement[];
  uncompared: Uncompared[];
  /** What could not be read. */
  gaps: string[];
}

function keyOf({ group, kind, namespace, name }: ObjectId): string {
  return [namespace, kind, name, group].join("\0");
}

export class Comparer {
  readonly #target: Target;
  readonly #records: OldRecords;
  readonly #rules: Rules;
  readonly #replay: Replay;
  /** The old engine's results that have yet to meet their object. */
  readonly #waiting = new Map<ComparedRule, Map<string, OldResult[]>>();
  readonly #disagreements: Disagreement[] = [];
  readonly #uncompared = new Map<string, Uncompared>();
  #agreed = 0;

  constructor(target: Target, records: OldRecords, rules: Rules, replay: Replay) {
    this.#target = target;
    this.#records = records;
    this.#rules = rules;
    this.#replay = replay;
    for (const [rule, results] of groupBy(records.results, (one) => rules.ofResult(one))) {
      if (typeof rule === "object")
        this.#waiting.set(
          rule,
          groupBy(results, ({ object }) => keyOf(object)),
        );
      else if (rule !== undefined) for (const one of results) this.#pass(Rules.nameOf(one), rule, one.object);
    }
  }

  async visit(object: UnknownObject, listing: Listing): Promise<void> {
    const {
      apiVersion,
      kind,
      metadata: { namespace = "", name = "" },
    } = object;
    const id = { group: groupOf(apiVersion).group, kind, namespace, name };
    const verdict = await this.#replay.admit(object, listing, AUDITOR);
    const secrets = new SecretData([object, ...this.#replay.secretFacts]);
    const byRule = groupBy(findingsOn(object, verdict), ({ handler }) => this.#rules.ofHandler(handler));
    for (const rule of new Set([...listing.handlers].map((handler) => this.#rules.ofHandler(handler)!))) {
      const waiting = this.#waiting.get(rule);
      const old = waiting?.get(keyOf(id)) ?? [];
      waiting?.delete(keyOf(id));
      const hidden = <T extends { message: string }>(one: T): T => ({
        ...one,
        message: secrets.hideInText(one.message),
      });
      this.#compare(rule, id, object, old.map(hidden), (byRule.get(rule) ?? []).map(hidden));
    }
  }

  #compare(
    rule: ComparedRule,
    id: ObjectId,
    { metadata }: UnknownObject,
    old: OldResult[],
    own: ObjectFinding[],
  ): void {
    const pass = (reason: string): void => this.#pass(rule.name, reason, id);
    const theirs = old.find(({ verdict }) => verdict === "objects");
    const ours = own.find(({ outcome }) => outcome !== "excused" && outcome !== "error");
    const error = own.find(({ outcome }) => outcome === "error");
    if (exemptNamespaces(this.#target.cluster).includes(id.kind === "Namespace" ? id.name : id.namespace))
      return theirs && pass(`${rule.engine} objects, in a namespace that Postern exempts`);
    if (error) return pass(`Postern could not judge it: ${error.message}`);
    if (old.some(({ uid }) => uid && uid !== metadata.uid))
      return pass("the result is of an earlier object of this name");
    if (!theirs && old.some(({ verdict }) => verdict === "error"))
      return pass(`${rule.engine} could not judge it`);

    const audit = this.#records.constraints.find(
      ({ kind, name }) => kind === rule.kind && name === rule.name,
    );
    const isKnown = old.length > 0 || (audit?.auditedAt !== undefined && audit.listed >= audit.total);
    if (!isKnown) return ours && pass(`Postern objects, and ${rule.engine} has no result for it`);
    if (!theirs === !ours) {
      this.#agreed++;
      return;
    }

    const excuse = own.find(({ exception }) => exception)?.exception;
    const isNewer =
      audit?.auditedAt && Date.parse(metadata.creationTimestamp ?? "") > Date.parse(audit.auditedAt);
    const remark = theirs
      ? excuse && `Postern excuses it: ${excuse.reason}`
      : isNewer && "it is newer than Gatekeeper's last audit";
    const message = [(theirs ?? ours)?.message, remark].filter(Boolean).join("; ");
    this.#disagreements.push({
      ...id,
      rule: rule.name,
      engine: rule.engine,
      objector: theirs ? "old" : "postern",
      message,
    });
  }

  #pass(rule: string, reason: string, object?: ObjectId): void {
    const { objects } = getOrInsert(this.#uncompared, `${rule}\0${reason}`, () => ({
      rule,
      reason,
      objects: [],
    }));
    if (object) objects.push(object);
  }

  finish(): Comparison {
    for (const [rule, byObject] of this.#waiting)
      for (const results of byObject.values()) this.#unmet(rule, results);
    for (const rule of this.#rules.all) {
      const reason = this.#whyPartial(rule);
      if (reason !== undefined) this.#pass(rule.name, reason);
    }
    return {
      cluster: this.#target.name,
      agreed: this.#agreed,
      disagreements: sortBy(this.#disagreements, (one) => `${keyOf(one)}\0${one.rule}`),
      uncompared: sortBy(this.#uncompared.values(), ({ rule }) => rule).map((one) => ({
        ...one,
        objects: sortBy(one.objects, keyOf),
      })),
      gaps: [...this.#records.problems, ...this.#replay.gaps.map(({ message }) => message)],
    };
  }

  /** The old engine has results for an object that the rule's handlers were never shown. */
  #unmet(rule: ComparedRule, results: readonly OldResult[]): void {
    const { object } = results[0]!;
    const isListed = this.#replay.listings.some(
      ({ kind, handlers }) =>
        kind.kind === object.kind &&
        kind.group === object.group &&
        rule.handlers.some((one) => handlers.has(one)),
    );
    if (isListed) return this.#pass(rule.name, "the object is gone, or could not be listed", object);
    const objects = results.some(({ verdict }) => verdict === "objects");
    this.#pass(
      rule.name,
      `${objects ? `${rule.engine} objects, and ` : ""}Postern does not judge the creation of this kind`,
      object,
    );
  }

  #whyPartial(rule: ComparedRule): string | undefined {
    if (rule.engine === "Kyverno")
      return this.#waiting.has(rule) ? undefined : "Kyverno's reports have no result for it";
    const audit = this.#records.constraints.find(
      ({ kind, name }) => kind === rule.kind && name === rule.name,
    );
    if (!audit) return "the cluster has no such constraint";
    if (audit.auditedAt === undefined) return "Gatekeeper has not audited it";
    if (audit.listed >= audit.total) return undefined;
    return `Gatekeeper lists ${audit.listed} of its ${audit.total} violations; raise its --constraint-violations-limit`;
  }
}
