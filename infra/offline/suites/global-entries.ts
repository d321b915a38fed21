// A suite's `globalContextEntries`. Each becomes an entry that calls a service, whose answer the suite then gives.

import * as z from "zod";
import { kyvernoQueryFunctions } from "../../../shared/formats/kyverno/functions.ts";
import { compileQuery } from "../../../shared/languages/jmespath/compile.ts";
import { parseQuery } from "../../../shared/languages/jmespath/parser.ts";
import { withOwnBudget } from "../../../shared/values/budget.ts";
import { describeError } from "../../../shared/values/errors.ts";
import { failAt, within, type Manifest } from "../../base/yaml/objects.ts";
import type { Source } from "../../base/yaml/read.ts";

export const globalEntrySchema = z.strictObject({
  name: z.string(),
  data: z.unknown().optional(),
  resources: z.array(z.unknown()).optional(),
  resourceFiles: z.array(z.string()).optional(),
  fieldPath: z.string().default("@"),
  projections: z.array(z.strictObject({ name: z.string(), path: z.string() })).default([]),
});

interface StandIn {
  manifest: Manifest;
  answer: { url: string; response: { statusCode: number; body: unknown } };
}

export function standInsFor(
  suite: Source,
  entries: readonly z.output<typeof globalEntrySchema>[],
  objectsIn: (path: string) => unknown[],
): StandIn[] {
  return entries.map(({ name, data, resources, resourceFiles, fieldPath, projections }, index) => {
    const path = ["globalContextEntries", index];
    function search(source: string, value: unknown): unknown {
      try {
        return (
          withOwnBudget(() => compileQuery(parseQuery(source), kyvernoQueryFunctions({}))(value)) ?? null
        );
      } catch (error) {
        return failAt(suite, path, `${source}: ${describeError(error)}`);
      }
    }
    const root = search(fieldPath, resourceFiles?.flatMap(objectsIn) ?? resources ?? data ?? null);
    // As in Kyverno's CLI, an entry with projections is a map of them.
    const projected = projections.map((one) => [one.name, search(one.path, root)] as const);
    const url = `https://suite.invalid/${index}`;
    const spec = {
      apiCall: { service: { url } },
      projections: projections.map((one) => ({ name: one.name, jmesPath: JSON.stringify(one.name) })),
    };
    return {
      manifest: within(suite, path, {
        apiVersion: "kyverno.io/v2",
        kind: "GlobalContextEntry",
        metadata: { name },
        spec,
      }),
      answer: {
        url,
        response: { statusCode: 200, body: projected.length > 0 ? Object.fromEntries(projected) : root },
      },
    };
  });
}
