import { mutator, validator } from "postern";
import { addMetadata } from "postern/handlers";
import { expect, test } from "vitest";
import { admit } from "../../../infra/offline/testing.ts";
import { deployment, pod } from "../../support/objects.ts";

const onPods = { kinds: ["Pod"] };
const label = (name, valueOf, more) =>
  mutator({
    name,
    match: onPods,
    mutate({ metadata }) {
      const value = valueOf(metadata.labels ?? {});
      if (value) (metadata.labels ??= {})[name] = value;
    },
    ...more,
  });
const labelled = pod({ metadata: { labels: { app: "web" } } });

test("no edit that is sent depends on a shadow's, and shadows see one another's", async () => {
  const { object, warnings } = await admit(
    [
      label("first", () => "yes", { mode: "audit" }),
      label("sent", ({ first }) => first ?? "alone"),
      label("second", ({ first }) => first, { mode: "audit" }),
    ],
    labelled,
  );
  expect(object.metadata.labels).toEqual({ app: "web", sent: "alone" });
  expect(warnings.map(({ message }) => message)).toEqual([
    "would change metadata.labels.first",
    "would change metadata.labels.second",
  ]);
});

test("the mode may differ by cluster", async () => {
  const config = {
    url: "https://localhost",
    clusters: { staging: {}, prod: { labels: { env: "prod" } } },
    handlers: [addMetadata({ labels: { team: "shop" }, mode: { "env=prod": "audit" } })],
  };
  const teamIn = async (cluster) => (await admit(config, labelled, { cluster })).object.metadata.labels.team;
  expect([await teamIn("staging"), await teamIn("prod")]).toEqual(["shop", undefined]);
});

test("a shadow that breaks refuses nothing, whatever its failurePolicy", async () => {
  const broken = label("broken", () => JSON.parse("{"), {
    mode: "audit",
    failurePolicy: "Fail",
    screen: false,
  });
  expect(await admit(broken, labelled)).toMatchObject({ allowed: true, errors: [{ handler: "broken" }] });
});

test("a template is not judged as if a shadow had mended it", async () => {
  const needs = validator({
    name: "needs-team",
    match: onPods,
    controllers: "deny",
    validate: ({ metadata }) => (metadata.labels?.team ? [] : [{ message: "add a team" }]),
  });
  const { violations } = await admit([label("team", () => "shop", { mode: "audit" }), needs], deployment());
  expect(violations).toMatchObject([{ message: "add a team" }]);
});

test("a mutator cannot warn", () =>
  expect(
    admit(
      label("a", () => "a", { mode: { default: "warn" } }),
      pod(),
    ),
  ).rejects.toThrow('a mutator takes "audit"'));
