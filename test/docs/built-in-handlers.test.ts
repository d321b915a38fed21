import { readFileSync } from "node:fs";
import { compileFunction } from "node:vm";
import { load as parse } from "js-yaml";
import * as library from "postern/handlers";
import { expect, test } from "vitest";
import { KIND_NAMES, resolveKind } from "../../shared/kubernetes/kinds.ts";
import { apiVersionOf } from "../../shared/kubernetes/objects.ts";
import { appWithFacts } from "../support/facts.ts";

// These need a registry, and have pages of their own.
const { verifyImages: _, pinDigests: __, attestation: ___, ...handlers } = library;

const page = readFileSync(new URL("../../docs/reference/built-in-handlers.md", import.meta.url), "utf8");
const examples = [...page.matchAll(/^## `(\w+)`\n[^]*?^```ts\n([^]*?)^```\n\n```yaml\n([^]*?)^```/gm)].map(
  ([, name, code, story]) => ({ name, code, story: parse(story) }),
);

/** The page leaves out what does not matter to an example. */
function completed({ kind, ...fields }) {
  const apiVersion = KIND_NAMES.includes(kind) ? apiVersionOf(resolveKind(kind)) : undefined;
  return { apiVersion, kind, ...fields, metadata: { name: "example", ...fields.metadata } };
}

test("every exported handler has an example, and no example is passed over", () => {
  expect(examples.map(({ name }) => name).toSorted()).toEqual(Object.keys(handlers).toSorted());
  expect(page.match(/^```ts$/gm)).toHaveLength(examples.length);
});

test.for(examples)("the example of $name does what the page says", async ({ name, code, story }) => {
  const { creating, updating, from, deleting, synced = [], refused, gains } = story;
  const built = [compileFunction(`return ${code}`, [name])(handlers[name])].flat();
  const app = await appWithFacts(built, synced.map(completed));
  const subject = completed(creating ?? updating ?? deleting);
  const request = deleting
    ? { operation: "DELETE", object: null, oldObject: subject }
    : { oldObject: from && completed(from) };
  const answer = await (gains ? app.mutate(subject, request) : app.validate(subject, request));

  expect(Object.keys(gains ?? refused)).not.toEqual([]);
  expect(answer.warnings).toEqual([]);
  expect(answer).toMatchObject(
    gains
      ? { allowed: true, object: gains, patch: expect.arrayContaining([expect.anything()]) }
      : { allowed: false, message: refused },
  );
});
