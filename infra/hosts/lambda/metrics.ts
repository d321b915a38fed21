// CloudWatch's embedded metric format: log lines from which it makes metrics, so that no review waits for a call.

import type { Point } from "../../../shared/http/points.ts";

/** What the lines of each type declare. Each distinct set of dimensions' values is a metric that AWS bills. */
const SHAPES = {
  review: { name: "ReviewDuration", unit: "Milliseconds", subject: "Phase" },
  handler: { name: "HandlerOutcomes", unit: "Count", subject: "Handler" },
  facts: { name: "FactsUnusable", unit: "Count", subject: "Kind" },
} as const;

/** Returns the function that writes a cluster's point as a line. */
export function metricFormat(namespace: string): (cluster: string, point: Point) => string {
  const directiveOf = (type: Point["type"]): string => {
    const { name, unit, subject } = SHAPES[type];
    const dimensions = type === "facts" ? ["Cluster", subject] : ["Cluster", subject, "Outcome"];
    const directive = {
      Namespace: namespace,
      Dimensions: [dimensions],
      Metrics: [{ Name: name, Unit: unit }],
    };
    return JSON.stringify([directive]);
  };
  // Made once, because they are most of each line.
  const directives = {
    review: directiveOf("review"),
    handler: directiveOf("handler"),
    facts: directiveOf("facts"),
  };

  return (cluster, point) => {
    const fields = JSON.stringify(fieldsOf(cluster, point)).slice(1);
    return `{"_aws":{"Timestamp":${Date.now()},"CloudWatchMetrics":${directives[point.type]}},${fields}`;
  };
}

function fieldsOf(Cluster: string, { type, subject, outcome: Outcome, values: [value] }: Point): object {
  switch (type) {
    case "review":
      return { Cluster, Phase: subject, Outcome, ReviewDuration: value };
    case "handler":
      return { Cluster, Handler: subject, Outcome, HandlerOutcomes: 1 };
    case "facts":
      return {
        Cluster,
        Kind: subject,
        Outcome,
        AgeSeconds: value,
        FactsUnusable: Number(Outcome !== "fresh"),
      };
  }
}
