import type * as shapes from "../../kubernetes/shapes.ts";
import type * as regex from "../../languages/cel/library/regex.ts";
import type * as hashes from "../../values/digests.ts";
import type { decodeX509 } from "../../values/x509/decode.ts";
import type { GlobalReader } from "./global-entries.ts";

/**
 * Code that only some policies need. The build bundles the modules that the project's policies name. These
 * serve every format, and a format may add its own.
 */
export interface Modules {
  regex?: typeof regex;
  shapes?: typeof shapes;
  hashes?: typeof hashes;
  parseYaml?: (text: string) => unknown;
  decodeX509?: typeof decodeX509;
  globalContext?: (modules: Modules) => GlobalReader;
}
