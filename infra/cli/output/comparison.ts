import { groupBy } from "../../../shared/values/collections.ts";
import { paint, plural } from "../../base/terminal.ts";
import type { Comparison, Disagreement, Uncompared } from "../../tools/audit/comparer.ts";
import type { ObjectId } from "../../tools/audit/old-engines.ts";
import { terminalWidth, wrapText } from "./table.ts";

const OBJECTS_SHOWN = 3;

function nameOf({ kind, namespace, name }: ObjectId): string {
  return `${kind} ${namespace && `${namespace}/`}${name}`;
}

export function renderComparison({ cluster, agreed, disagreements, uncompared, gaps }: Comparison): string {
  const width = terminalWidth();
  const entry = (subject: string, ...details: string[]): string =>
    [
      wrapText(subject, width, "    ", "        "),
      ...details.map((one) => wrapText(one, width, "      ", "        ")),
    ].join("\n");
  const section = (title: string, lines: string[]): string[] =>
    lines.length > 0 ? [`  ${title}`, ...lines] : [];

  function disagreement(one: Disagreement): string {
    const [objector, other] = one.objector === "old" ? [one.engine, "Postern"] : ["Postern", one.engine];
    return entry(
      `${nameOf(one)}, under ${one.rule}`,
      `${objector} objects, and ${other} does not: ${one.message}`,
    );
  }

  function gap({ reason, objects }: Uncompared): string {
    const names = objects.slice(0, OBJECTS_SHOWN).map(nameOf);
    const more = objects.length > OBJECTS_SHOWN ? ` and ${objects.length - OBJECTS_SHOWN} more` : "";
    return names.length > 0 ? `${reason} (${names.join(", ")}${more})` : reason;
  }

  return [
    paint(
      "bold",
      wrapText(
        `${cluster}: ${plural(agreed, "verdict")} alike, ${disagreements.length} different`,
        width,
        "",
        "  ",
      ),
    ),
    ...section(paint("red", "Disagreements"), disagreements.map(disagreement)),
    ...section(
      paint("yellow", "Not compared"),
      [...groupBy(uncompared, ({ rule }) => rule)].map(([rule, own]) => entry(rule, ...own.map(gap))),
    ),
    ...section(
      paint("red", "Not read"),
      gaps.map((text) => wrapText(text, width, "    ", "      ")),
    ),
  ].join("\n");
}
