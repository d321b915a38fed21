import { createHash } from "node:crypto";
import { isAbsolute, sep } from "node:path";
import { pathToFileURL } from "node:url";
import { VERSION } from "../../base/installation.ts";
import type { Place } from "../../base/yaml/read.ts";

export interface SarifResult {
  rule: string;
  description?: string;
  level: "error" | "warning" | "note";
  message: string;
  /** The object that it is about. */
  subject: string;
  /** What tells it from the subject's other results from run to run, if its message does not. */
  identity?: string;
  place?: Place;
}

export function toSarif(results: readonly SarifResult[]): string {
  const rules = [...new Map(results.map(({ rule, description = rule }) => [rule, description]))].map(
    ([id, text]) => ({ id, shortDescription: { text } }),
  );
  const run = {
    tool: { driver: { name: "postern", version: VERSION, rules } },
    results: results.map(({ rule, level, message, subject, identity, place }) => ({
      ruleId: rule,
      level,
      // In SARIF, square brackets start a link.
      message: { text: `${subject}: ${message}`.replace(/[\\[\]]/g, "\\$&") },
      // Code scanning would otherwise take results that share a line for one.
      partialFingerprints: {
        primaryLocationLineHash: createHash("sha256")
          .update(`${rule} ${subject} ${identity ?? message}`)
          .digest("hex"),
      },
      locations: [
        { logicalLocations: [{ fullyQualifiedName: subject }], physicalLocation: place && physical(place) },
      ],
    })),
  };
  return JSON.stringify(
    { $schema: "https://json.schemastore.org/sarif-2.1.0.json", version: "2.1.0", runs: [run] },
    null,
    2,
  );
}

function physical({ file, line, column }: Place): object {
  const uri = isAbsolute(file) ? pathToFileURL(file).href : file.split(sep).map(encodeURIComponent).join("/");
  return { artifactLocation: { uri }, region: { startLine: line, startColumn: column } };
}
