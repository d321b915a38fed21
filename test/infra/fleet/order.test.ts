import { expect, test } from "vitest";
import { endpointsToDeploy } from "../../../infra/fleet/order.ts";
import { findEndpointMistakes } from "../../../infra/project/endpoints.ts";
import { otherSideOf } from "../../../infra/project/sides.ts";
import { allowsLookups, clustersOf } from "../../../shared/admission/config.ts";

const endpoints = Object.fromEntries(
  ["spare", "canary", "prod", "unused"].map((name) => [name, { url: `https://${name}.example` }]),
);
const configWith = (staging, live) => ({
  endpoints,
  clusters: { staging: { endpoint: "canary", standby: staging }, live: { endpoint: "prod", standby: live } },
});

function orderOf(config, { only, away = [] } = {}) {
  const fleet = clustersOf(config).map((one) => (away.includes(one.name) ? otherSideOf(config, one) : one));
  const selected = fleet.filter(({ name }) => name === (only ?? name));
  return endpointsToDeploy(config, { fleet, selected, isEverything: !only })
    .map(({ name }) => name)
    .join(" ");
}

test.each([
  ["a shared standby follows both", configWith("spare", "spare"), {}, "canary prod spare unused"],
  ["the canary's own follows the canary", configWith("spare"), {}, "canary spare prod unused"],
  [
    "endpoints that stand by for each other keep their order",
    configWith("prod", "canary"),
    {},
    "spare canary prod unused",
  ],
  [
    "a partial deploy takes a standby that nobody shares",
    configWith("spare"),
    { only: "staging" },
    "canary spare",
  ],
  ["and leaves one that others need as it is", configWith("spare", "spare"), { only: "staging" }, "canary"],
  [
    "what was failed away from comes after",
    configWith(undefined, "spare"),
    { away: ["live"] },
    "spare prod canary unused",
  ],
  ["or not at all", configWith(undefined, "spare"), { away: ["live"], only: "live" }, "spare"],
])("%s", (_, config, how, order) => expect(orderOf(config, how)).toBe(order));

test.each([
  ["sparse", 'clusters.staging.standby: the config has no endpoint "sparse"'],
  ["canary", "clusters.staging.standby: must be another endpoint than the cluster's own"],
])("the standby %s is a mistake", (standby, message) =>
  expect([...findEndpointMistakes(configWith(standby))]).toEqual([expect.stringContaining(message)]),
);

test("a cluster on loopback is open to forged reviews through a standby that is not", () => {
  const config = configWith("spare");
  config.clusters.staging.url = "https://127.0.0.1";
  expect(allowsLookups(clustersOf(config)[0])).toBe(false);
});
