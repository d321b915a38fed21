import { paint, printable } from "../../base/terminal.ts";
import type { ClusterStatus } from "../../fleet/status.ts";
import { renderTable } from "./table.ts";

export function renderStatuses(statuses: readonly ClusterStatus[], unreachable: readonly string[]): string {
  const ms = (value: number | undefined): string => (value === undefined ? "-" : `${value} ms`);
  const rows = statuses.flatMap(({ cluster, state, version, firstMs, warmMs, counts, standby }) => [
    [
      cluster,
      state,
      version ?? "no answer",
      ms(firstMs),
      ms(warmMs),
      ...(["calls", "failedOpen", "failedClosed", "denied"] as const).map((field) =>
        String(counts?.[field] ?? "-"),
      ),
    ],
    ...(standby
      ? [[`  ${standby.endpoint}`, "standing by", standby.version ?? "no answer", "-", ms(standby.warmMs)]]
      : []),
  ]);
  const header = [
    "CLUSTER",
    "STATE",
    "FUNCTION",
    "FIRST",
    "WARM",
    "CALLS",
    "FAILED OPEN",
    "FAILED CLOSED",
    "DENIED",
  ];
  return [
    renderTable(header, [...rows, ...unreachable.map((cluster) => [cluster, "unknown"])]),
    ...statuses.flatMap(({ cluster, warnings }) =>
      warnings.map((warning) => `${paint("yellow", "warning:")} ${cluster}: ${printable(warning)}`),
    ),
  ].join("\n");
}
