import { paint, printable } from "../../base/terminal.ts";

/** Aligned columns, as kubectl prints them. */
export function renderTable(header: readonly string[], rows: readonly (readonly string[])[]): string {
  const lines = [header, ...rows].map((cells) => cells.map(printable));
  const widths = header.map((_, column) =>
    lines.reduce((width, cells) => Math.max(width, cells[column]?.length ?? 0), 0),
  );
  const [first = "", ...rest] = lines.map((cells) =>
    cells
      .map((cell, column) => cell.padEnd(widths[column] ?? 0))
      .join("   ")
      .trimEnd(),
  );
  return [paint("bold", first), ...rest].join("\n");
}

/** Items with commas between them, on as many lines as it takes. */
export function wrapList(items: readonly string[], width: number): string[] {
  const lines: string[][] = [];
  for (const item of items) {
    const last = lines.at(-1);
    if (last && [...last, item].join(", ").length <= width) last.push(item);
    else lines.push([item]);
  }
  return lines.map((line, index) => line.join(", ") + (index < lines.length - 1 ? "," : ""));
}

/** That of the terminal, or of the narrowest usual one for output that goes elsewhere. */
export function terminalWidth(): number {
  return Math.max(40, process.stdout.columns || Number(process.env.COLUMNS) || 80);
}

/** Breaks text between words, and a word only if it is longer than a line. Every line after the first is indented by `rest`. */
export function wrapText(text: string, width: number, first: string, rest: string = first): string {
  const room = width - rest.length;
  const words = printable(text).match(new RegExp(`\\S{1,${room}}`, "gu")) ?? [];
  const lines: string[] = [];
  for (const word of words) {
    const last = lines.at(-1);
    if (last !== undefined && last.length + 1 + word.length <= width)
      lines[lines.length - 1] = `${last} ${word}`;
    else lines.push((last === undefined ? first : rest) + word);
  }
  return lines.join("\n");
}
