import type { Exchange, Measurement } from "./host.ts";
import { Reporter } from "./points.ts";

/** A Workers Analytics Engine binding. */
interface Dataset {
  writeDataPoint(point: { indexes: string[]; blobs: string[]; doubles: number[] }): void;
}

/** Analytics Engine takes 250 points from one invocation, and an index of 96 bytes. */
const MAX_POINTS = 250;
const MAX_INDEX_BYTES = 96;

/** Writes reviews to `POSTERN_METRICS`, if that is bound. Queries name blobs by position, so their order is fixed. */
export function createAnalytics(): (measurement: Measurement, exchange: Exchange) => void {
  const reporter = new Reporter();

  return (measurement, { bindings, keepAlive }) => {
    const dataset = bindings.POSTERN_METRICS as Dataset | undefined;
    if (!dataset) return;
    const { name } = measurement.cluster;
    // Sampling is by index, so a busy cluster does not drown a quiet one. Clusters' names are ASCII.
    const indexes = [name.slice(0, MAX_INDEX_BYTES)];
    let room = MAX_POINTS;
    const rest = reporter.report(measurement, ({ type, subject, outcome, values }) => {
      try {
        if (room-- > 0)
          dataset.writeDataPoint({ indexes, blobs: [type, name, subject, outcome], doubles: values });
      } catch {
        // A lost point must not cost a request its answer.
      }
    });
    if (rest) keepAlive?.(rest);
  };
}
