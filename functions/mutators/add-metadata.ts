import { configure, mutator, own, withValue } from "postern";
import type { Context, KubernetesObject, Labels, Mutator, MutatorSettings } from "postern";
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

  function filled(
    present: Labels | undefined,
    values: Values,
    context: Context<KubernetesObject>,
  ): Labels | undefined {
    let result = present;
    for (const key in values) {
      if (!overwrite && own(present, key) !== undefined) continue;
      const source = values[key];
      const value = typeof source === "function" ? source(context) : source;
      if (value !== undefined) result = withValue(result, [key], value);
    }
    return result;
  }

  // A copy of `metadata` would parse its `managedFields`, which a draft leaves unread.
  const handler = mutator({
    name: "add-metadata",
    match: { kinds: ["Pod"] },
    mutate({ metadata }, context) {
      const allLabels = filled(metadata.labels, labels, context);
      const allAnnotations = filled(metadata.annotations, annotations, context);
      if (allLabels) metadata.labels = allLabels;
      if (allAnnotations) metadata.annotations = allAnnotations;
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
