import { errorLine } from "../../../shared/http/log.ts";
import { framesOf, summarizeError } from "../../../shared/values/errors.ts";

/** A promise or timer that one handler left behind must not end the process under the others. */
export function surviveBackgroundErrors(log: (line: string) => void): void {
  const survive = (error: unknown): void =>
    log(errorLine({ error: `background work ${summarizeError(error)}`, frames: framesOf(error) }));
  process.on("unhandledRejection", survive).on("uncaughtException", survive);
}
