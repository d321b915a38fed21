import { configure, mutator, own } from "postern";
import type { Context, KubernetesObject, Mutator, MutatorSettings } from "postern";
import { refuseSubresources } from "../support/match.ts";
import { callable, labelKey, labelValue } from "../support/schemas.ts";

/** A function may return undefined to add nothing. */
type Values = Readonly<Record<string, string | ((context: Context<KubernetesObject>) => string | undefined)>>;

export interface AddMetadataOptions extends MutatorSettings {
  labels?: Values;
  annotations?: Values;
  /** Replaces values that are already there. Replacing a label that a controller selects by orphans the pod. */
  overwrite?: boolean;
}

/**
 * Adds labels and annotations, to Pods unless `match.kinds` says otherwise.
 *
 * @example
 * addMetadata({ labels: { cluster: ({ cluster }) => cluster.name, managed: "true" } })
 */
export function addMetadata(options: AddMetadataOptions): Mutator {
  const { labels = {}, annotations = {}, overwrite = false } = options;

  function fill(
    metadata: KubernetesObject["metadata"],
    field: "labels" | "annotations",
    values: Values,
    context: Context<KubernetesObject>,
  ): void {
    for (const key in values) {
      if (!overwrite && own(metadata[field], key) !== undefined) continue;
      const source = values[key];
      const value = typeof source === "function" ? source(context) : source;
      if (value !== undefined) (metadata[field] ??= {})[key] = value;
    }
  }

  // A copy of `metadata` would parse its `managedFields`, which a draft leaves unread.
  const handler = mutator({
    name: "add-metadata",
    match: { kinds: ["Pod"] },
    mutate({ metadata }, context) {
      fill(metadata, "labels", labels, context);
      fill(metadata, "annotations", annotations, context);
    },
  });
  return configure(
    handler,
    options,
    (z) =>
      z
        .strictObject({
          labels: z
            .record(
              labelKey(z),
              z.union([labelValue(z), callable(z)], "must be a valid label value, or a function"),
            )
            .optional(),
          annotations: z
            .record(labelKey(z), z.union([z.string(), callable(z)], "must be a string or a function"))
            .optional(),
          overwrite: z.boolean().optional(),
        })
        .refine(
          () => Object.keys({ ...labels, ...annotations }).length > 0,
          "name at least one label or annotation",
        ),
    refuseSubresources,
  );
}
