import { readFileSync } from "node:fs";
import { describe, expect, test } from "vitest";
import { createProgram } from "../../infra/cli/program.ts";
import * as schemas from "../../infra/project/schema.ts";

function sectionsOf(name: string): Map<string, string> {
  const page = readFileSync(new URL(`../../docs/reference/${name}`, import.meta.url), "utf8");
  const [, ...sections] = page.split(/^## /m);
  return new Map(sections.map((section) => [section.slice(0, section.indexOf("\n")), section]));
}

/** The rows of a section's table, as cells. Its header is the row that does not start with code. */
function rowsOf(section = ""): string[][] {
  return section
    .split("\n")
    .filter((line) => line.startsWith("| `"))
    .map((line) => line.split("|").slice(1, -1))
    .map((cells) => cells.map((cell) => cell.trim().replaceAll("`", "")));
}

describe("commands", () => {
  const sections = sectionsOf("commands.md");
  const { commands } = createProgram();

  test("each has a section, and each section a command", () => {
    const documented = [...sections.keys()].filter((title) => title.startsWith("postern "));
    expect(documented.toSorted()).toEqual(commands.map((command) => `postern ${command.name()}`).toSorted());
  });

  test.each(commands.map((command) => [`postern ${command.name()}`, command] as const))(
    "%s has the arguments, flags, defaults and choices on the page",
    (title, { options, registeredArguments }) => {
      const text = sections.get(title) ?? "";
      const shared = ["Project flags", "Cluster flags"].filter((name) =>
        text.includes(`[${name.toLowerCase()}]`),
      );
      const rows = [title, ...shared].flatMap((name) => rowsOf(sections.get(name)));
      expect(Object.fromEntries(rows.map(([flags, , fallback]) => [flags, fallback]))).toEqual(
        Object.fromEntries(options.map(({ flags, defaultValue }) => [flags, defaultValue ?? ""])),
      );
      for (const { flags, argChoices } of options.filter((option) => option.argChoices)) {
        const meaning = rows.find(([name]) => name === flags)?.[1];
        expect(meaning?.split(": ").at(-1)?.split(", "), flags).toEqual(argChoices);
      }
      expect([...text.matchAll(/\[(\w+)(?:\.\.\.)?\](?!\()/g)].map(([, name]) => name)).toEqual(
        registeredArguments.map((argument) => argument.name()),
      );
    },
  );
});

describe("config keys", () => {
  const sections = sectionsOf("config.md");
  const [mutator, validator] = schemas.handlerSchema.options;
  // `mutator()` turns `mutate` into `rewrite`; the rest of these are set for the user.
  const handler = { ...mutator.shape, ...validator.shape };
  const internal = ["withoutLookups", "neverEdits", "judgesOldViolators", "runsLast", "editsRunningPods"];
  for (const key of ["type", "options", ...internal]) delete handler[key];

  test.each(
    Object.entries({
      Config: schemas.configSchema.shape,
      Endpoint: schemas.endpointSchema.shape,
      Cluster: schemas.clusterSchema.shape,
      "Policy source": schemas.policySourceSchema.shape,
      Exception: schemas.exceptionSchema.shape,
      Handler: { ...handler, mutate: handler.rewrite },
      Match: schemas.matchSchema.shape,
      "Custom kind": schemas.customKindSchema.shape,
      Needs: schemas.needsSchema.shape,
      "Needed kind": schemas.factNeedSchema.shape,
    }),
  )("%s has the keys on the page", (title, shape) => {
    const documented = rowsOf(sections.get(title)).map(([key]) => key);
    expect(documented.toSorted()).toEqual(Object.keys(shape).toSorted());
  });
});
