import type { Handler } from "../../../shared/admission/handler.ts";
import type { Manifest } from "../../base/yaml/objects.ts";
import type { Source } from "../../base/yaml/read.ts";
import type { FromCode } from "../../manifests/screens/front-end.ts";
import { type Formula } from "../../manifests/screens/logic/formula.ts";
import { type Input } from "../../manifests/screens/logic/input.ts";
import type { Library, ReadPolicy } from "./reading.ts";
import type { CaseResult } from "./results.ts";

/** The import specifier of a function that gives the project's compiled Rego. Each host supplies it. */
export const REGO_MODULE = "postern:rego";

/** By name. A bundle imports the export of that name from `file`, or the whole file under that name. */
export type RuntimeModules = Record<string, { value: unknown; file: string; isWholeFile?: boolean }>;

/** Everything that Postern knows of one policy format. */
export interface Format {
  /** The kinds of each of its API groups. Any other kind in such a group is a mistake. */
  kinds: Record<string, string[]>;
  /** Those of its kinds that cannot run, and what they are for. */
  unsupported?: Record<string, string>;
  /** Adds a policy to the library for each handler that its documents give. */
  read(library: Library): void;
  /** The documents that cannot stand without this one, and so are excluded with it. */
  dependentsOf?(manifest: Manifest, all: readonly Manifest[]): Manifest[];
  /** Has the last word on the order of its mutators, which otherwise run in the order of the files. */
  reorder?(library: Library): void;
  /** The code that its policies name, beyond `COMMON_MODULES`. */
  modules?: RuntimeModules;
  /** By the name of a runner: when its policy may have something to say. A runner without one is always called. */
  screens?: Record<string, (read: ReadPolicy, input: Input, fromCode: FromCode) => Formula>;
  /** Rewrites documents to mean what the format's own test tool takes them to mean. */
  asTested?(manifests: readonly Manifest[]): Manifest[];
  /** For a format whose tool has test suites of its own. */
  suites?: SuiteFormat;
}

/** Reads a suite's policies. `handlers` has one for each of the library's policies. */
export type LoadTested = (manifests: readonly Manifest[]) => Library & { handlers: Handler[] };

export interface SuiteFormat {
  /** A suite is known by these, whatever its file is called. */
  group: string;
  kind: string;
  run(suite: Source, load: LoadTested): Promise<CaseResult[]>;
}
