// Derives each webhook's screen, and what parts it from its twin.

import { type Cluster, type Config } from "../../shared/admission/config.ts";
import type { Duty } from "../../shared/admission/contract.ts";
import { exceptionsFor } from "../../shared/admission/exceptions.ts";
import type { Handler } from "../../shared/admission/handler.ts";
import { unique } from "../../shared/values/collections.ts";
import { rulesOverlap } from "../kube/rules.ts";
import { versionsConflict, type Group } from "./groups.ts";
import { casesOf, mayEditPodsOf, podMutatorsAmong, type Case } from "./screens/duties.ts";
import { excusesOf, type Excuses } from "./screens/exceptions.ts";
import { not, or, TRUE, type Formula } from "./screens/logic/formula.ts";
import { toCel } from "./screens/logic/print.ts";
import { joined, screen } from "./screens/screen.ts";

/** The function's side of a cluster, as far as screens depend on it. */
interface Setting {
  cluster: Cluster;
  podMutators: readonly Handler[];
}

type Screens = Pick<Group, "screen" | "twin">;

export function withScreens(groups: readonly Group[], config: Config, cluster: Cluster): Group[] {
  if (cluster.screen === false) return [...groups];
  const podMutators = podMutatorsAmong(groups.flatMap(({ duties }) => duties));
  const setting = { cluster, podMutators };
  const unexpired = (config.exceptions ?? []).filter(
    ({ expires }) => expires === undefined || Date.now() < Date.parse(expires),
  );
  const withExceptions = (duty: Duty): Duty => ({
    ...duty,
    exceptions: duty.handler.screen === false ? [] : exceptionsFor(unexpired, duty.handler, cluster),
  });

  return groups.flatMap((given, index) => {
    const group = { ...given, duties: given.duties.map(withExceptions) };
    if (group.phase === "mutate") {
      const later = groups.slice(index + 1).filter(({ phase }) => phase === "mutate");
      return { ...group, ...screenMutators(group, later, setting) };
    }
    return screen(group.duties, cluster, podMutators).map((screened, position) => {
      const name = position === 0 ? group.name : `${group.name}-part-${position + 1}`;
      const part = { ...group, ...screened, name };
      const hasExceptions = part.duties.some(({ exceptions }) => exceptions?.length);
      return hasExceptions ? { ...part, ...screenExcusedValidators(part, setting) } : part;
    });
  });
}

/** Undefined where every request is sent, if only because the formula is too large to be written. */
function screenFor(formula: Formula): string | undefined {
  const text = toCel(formula);
  return text === "true" ? undefined : text;
}

/** Returns a function that joins what it makes of each route's excuses into one formula for the webhook. */
function excusesIn(
  { duties }: Group,
  { cluster, podMutators }: Setting,
): (pick: (excuses: Excuses) => Formula) => Formula {
  const cases = duties.flatMap((duty) =>
    casesOf(duty, cluster, podMutators).map((one) => ({
      one,
      excuses: excusesOf(duty, one, (kind) => mayEditPodsOf(kind, cluster, podMutators)),
    })),
  );
  return (pick) => joined(cases.map(({ one, excuses }) => ({ ...one, formula: pick(excuses) })));
}

function screenExcusedValidators(group: Group, setting: Setting): Screens {
  const join = excusesIn(group, setting);
  const screens = { screen: screenFor(join(({ wanted }) => wanted)) };
  if (group.failurePolicy === "Ignore") return screens;
  // This comes first and is cheap, so an exception costs next to nothing where it does not apply.
  const isElsewhere = not(join(({ applies }) => applies));
  // From the one that spares most to the one that is shortest.
  for (const choice of ["stands", "isUnexcused"] as const) {
    const unexcused = toCel(
      or(
        isElsewhere,
        join((excuses) => excuses[choice]),
      ),
    );
    if (unexcused !== undefined) return { ...screens, twin: twinOf(group, unexcused) };
  }
  return screens;
}

/** Mutators are never split over webhooks, which would change how they follow each other. */
function screenMutators(group: Group, later: readonly Group[], setting: Setting): Screens {
  const casesIn = ({ duties }: Group): Case[] =>
    duties.flatMap((duty) => casesOf(duty, setting.cluster, setting.podMutators));
  const own = casesIn(group);
  // The API server calls a webhook again only if it has called it before, so it must get what a later one may edit.
  const following = (group.once ? [] : later).flatMap(casesIn).flatMap((next) => {
    const shared = own.filter(({ rule }) => rulesOverlap(rule, next.rule));
    if (shared.length === 0) return [];
    return shared.some(({ rule }) => versionsConflict(rule, next.rule)) ? { ...next, formula: TRUE } : next;
  });
  const screens = { screen: screenFor(joined([...own, ...following])) };
  if (group.failurePolicy === "Ignore") return screens;
  // Only a request that is excused from all of them moves to the twin, so no edit can send one to both webhooks.
  const unexcused = toCel(excusesIn(group, setting)(({ isUnexcused }) => isUnexcused));
  return { ...screens, twin: twinOf(group, unexcused ?? "true") };
}

function twinOf({ duties }: Group, unexcused: string): Group["twin"] {
  if (unexcused === "true") return undefined;
  const namespaces = duties
    .flatMap(({ exceptions = [] }) => exceptions)
    .flatMap(({ namespace = "*" }) => namespace);
  // A wildcard is no name, and the API server would reject it in a selector.
  const areNames = namespaces.every((text) => /^[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?$/.test(text));
  return { unexcused, namespaces: areNames ? unique(namespaces).sort() : undefined };
}
