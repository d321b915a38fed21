// Which endpoints a deploy goes through, and in which order. Each cluster here is as it calls now.

import type { Cluster, Config } from "../../shared/admission/config.ts";
import { endpointsOf, type Endpoint } from "../project/endpoints.ts";

interface Choice {
  /** Every cluster of the config. */
  fleet: readonly Cluster[];
  selected: readonly Cluster[];
  isEverything: boolean;
  named?: readonly string[];
}

/** One that serves no cluster yet is deployed when it is named, or when everything is. */
export function endpointsToDeploy(
  config: Config,
  { fleet, selected, isEverything, named = [] }: Choice,
): Endpoint[] {
  const called = selected.map(({ endpoint }) => endpoint);
  // An endpoint that was failed away from may be down, so a partial deploy leaves it alone.
  const isStandby = (name: string): boolean =>
    selected.some(({ standby, isFailedOver }) => standby === name && !isFailedOver) &&
    fleet.every(({ endpoint, standby }) => called.includes(endpoint) || ![endpoint, standby].includes(name));
  const endpoints = endpointsOf(config).filter(
    ({ name }) => isEverything || named.includes(name) || called.includes(name) || isStandby(name),
  );

  // No request tries a build at an idle endpoint, so it follows the last of those that it stands by for.
  function placeOf({ name }: Endpoint, index: number): number {
    if (fleet.some(({ endpoint }) => endpoint === name)) return index;
    const partners = fleet.filter(({ standby }) => standby === name).map(({ endpoint }) => endpoint);
    const last = endpoints.findLastIndex((one) => partners.includes(one.name));
    return last === -1 ? index : last + 0.5;
  }
  const places = new Map(endpoints.map((one, index) => [one, placeOf(one, index)]));
  return endpoints.toSorted((left, right) => places.get(left)! - places.get(right)!);
}
