import {
  clustersOf,
  handlerIn,
  handlersOf,
  type Cluster,
  type Config,
} from "../../shared/admission/config.ts";
import type { Handler } from "../../shared/admission/handler.ts";
import type { Configured } from "../../shared/admission/presets.ts";
import { findAuthorityMistake } from "../base/authorities.ts";
import { findPathMistake } from "./api-types.ts";

interface Inspected {
  mistakes: string[];
  notices: string[];
}

/** What a ready-made handler has to say about its own settings, which must have the right shape. */
export function inspect(handler: Handler, clusters: readonly Cluster[]): Inspected {
  const mistakes = new Set<string>();
  const notices = new Set<string>();
  const variants = new Set<Handler & Configured>(clusters.map((cluster) => handlerIn(handler, cluster)));
  for (const { options, match } of variants) {
    options?.inspect?.(match, {
      refuse: (mistake) => mistakes.add(mistake),
      notice: (text) => notices.add(text),
      findPathMistake,
      findAuthorityMistake,
    });
  }
  return { mistakes: [...mistakes], notices: [...notices] };
}

/** What the ready-made handlers of a valid config say that they will not enforce. */
export function builtInNotices(config: Config): string[] {
  return handlersOf(config).flatMap((handler) =>
    inspect(handler, clustersOf(config)).notices.map((text) => `handler "${handler.name}": ${text}`),
  );
}
