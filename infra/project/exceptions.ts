import { clustersOf, handlersOf, refersTo, type Config } from "../../shared/admission/config.ts";
import { dutiesOf } from "../../shared/admission/contract.ts";
import { exceptionsFor, type Exception } from "../../shared/admission/exceptions.ts";
import { POD_CREATORS } from "../../shared/kubernetes/controllers.ts";
import { resolveKind } from "../../shared/kubernetes/kinds.ts";
import { ruleFor } from "../../shared/kubernetes/rules.ts";
import { wildcardMatches } from "../../shared/values/wildcard.ts";
import { rulesOverlap } from "../kube/rules.ts";

const EXPIRY_NOTICE_MS = 14 * 86_400_000;

interface ExceptionNotice {
  index: number;
  state: "expired" | "expiring" | "unused";
  text: string;
}

/** The exceptions that need attention. Without `used`, one is unused when no handler that it names runs in its clusters. */
export function reviewExceptions(
  config: Config,
  used: ReadonlySet<number> = reachable(config),
): ExceptionNotice[] {
  return (config.exceptions ?? []).flatMap(({ handler, reason, expires, user }, index): ExceptionNotice[] => {
    const left = expires === undefined ? Infinity : Date.parse(expires) - Date.now();
    const notice = (state: ExceptionNotice["state"], what: string): ExceptionNotice[] => [
      { index, state, text: `exceptions[${index}] for ${[handler].flat().join(", ")} ${what} (${reason})` },
    ];
    if (left <= 0) return notice("expired", `expired on ${expires}`);
    if (left < EXPIRY_NOTICE_MS) return notice("expiring", `expires on ${expires}`);
    // Stored objects do not say who wrote them.
    const isUsed = used.has(index) || (user !== undefined && reachable(config).has(index));
    return isUsed ? [] : notice("unused", "is unused");
  });
}

function reachable(config: Config): Set<number> {
  const { exceptions = [] } = config;
  if (exceptions.length === 0) return new Set();
  const running = clustersOf(config).flatMap((cluster) =>
    handlersOf(config)
      .filter((handler) => dutiesOf(handler, cluster).length > 0)
      .flatMap((handler) => exceptionsFor(exceptions, handler, cluster)),
  );
  return new Set(running.map(({ index }) => index));
}

export function findExceptionMistakes(config: Config): string[] {
  return (config.exceptions ?? []).flatMap((exception, index) =>
    [...mistakesIn(exception, config)].map((mistake) => `exceptions[${index}].${mistake}`),
  );
}

function* mistakesIn(exception: Exception, config: Config): Iterable<string> {
  const { cluster = [], image = [], namespace, user } = exception;
  for (const reference of [cluster].flat()) {
    if (!clustersOf(config).some((one) => refersTo(reference, one)))
      yield `cluster: no cluster is "${reference}"`;
  }
  for (const pattern of [image].flat()) {
    if (!pattern.includes("/") && /^(?:\*|[^:@]*\.)/.test(pattern))
      yield `image: "${pattern}" has no slash, so it is about Docker Hub's official images only; write REGISTRY/PATH, where * may stand for either`;
  }
  if (namespace !== undefined) return;

  const advice = 'add namespace, or write namespace: "*" if that is meant';
  if (user === undefined) {
    if (exception.image)
      yield `image: anyone could run this image unchecked, in any namespace; add user, or ${advice}`;
    if (exception.name)
      yield `name: anyone could give an object this name, in any namespace; add user, or ${advice}`;
    return;
  }
  const controller = POD_CREATORS.find((name) =>
    [user].flat().some((pattern) => wildcardMatches(pattern, name)),
  );
  if (controller && excusesPods(exception, config))
    yield `user: it takes in ${controller}, which creates pods for anyone who writes a workload; ${advice}`;
}

const POD_CREATION = ruleFor(resolveKind("Pod"), ["CREATE"]);

function excusesPods(exception: Exception, config: Config): boolean {
  return clustersOf(config).some((cluster) =>
    handlersOf(config)
      .filter((handler) => exceptionsFor([exception], handler, cluster).length > 0)
      .flatMap((handler) => dutiesOf(handler, cluster))
      .some(({ rules }) => rules.some((rule) => rulesOverlap(rule, POD_CREATION))),
  );
}
