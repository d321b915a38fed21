import { handlersOf, type Config } from "../admission/config.ts";
import { usableMs } from "../admission/context.ts";
import type { Decision } from "../admission/decision.ts";
import type { Phase } from "../admission/engine.ts";
import { ReviewBudget } from "../admission/review-budget.ts";
import { isPending, type Awaitable } from "../values/awaitable.ts";
import { framesOf, summarizeError } from "../values/errors.ts";
import { isRetired, NO_TOKEN_CLOSED, type ReviewRoute } from "./addresses.ts";
import { Rejection } from "./body.ts";
import { bearerIn, fingerprint, isUsableSecret, MIN_SECRET_LENGTH, type Bindings } from "./credentials.ts";
import { decodeReview } from "./envelope.ts";
import { createEnvironment, isSameBindings, type Environment } from "./environment.ts";
import { factAges } from "./facts-routes.ts";
import { createFleet, type Grant, type Member } from "./fleet.ts";
import { textReply, type Exchange, type Host, type Reply } from "./host.ts";
import { errorLine, logLineOf } from "./log.ts";
import { outcomesOf } from "./outcomes.ts";
import { FACTS_ID, PROBE_ID, probeDecision } from "./probe.ts";
import { encodeResponse } from "./response.ts";

export const NOT_FOUND = textReply(404, "not found");
export const NO_SECRET: Reply = {
  ...textReply(503, `POSTERN_SECRET is not set, or is shorter than ${MIN_SECRET_LENGTH} characters`),
  isRetried: true,
};

const URL_GRANTS = {
  mutate: [
    ["review", "all"],
    ["closed-mutate", "closed"],
  ],
  validate: [
    ["closed-validate", "closed"],
    ["review", "all"],
  ],
} as const satisfies Record<Phase, unknown>;

/** Answers API servers, over any transport: authenticate, bound, decode, decide, answer. */
export class Reviews {
  readonly memberOf: (name: string) => Member | undefined;
  readonly #config: Config;
  readonly #host: Host;
  #environment: Environment | undefined;

  constructor(config: Config, host: Host) {
    this.memberOf = createFleet(config, host.instrument);
    this.#config = config;
    this.#host = host;
  }

  environmentOf(bindings: Bindings): Environment {
    if (this.#environment && isSameBindings(this.#environment.bindings, bindings)) return this.#environment;
    const store = this.#host.factStore(bindings);
    return (this.#environment = createEnvironment(bindings, handlersOf(this.#config), store));
  }

  /** Never rejects. */
  async answer(route: ReviewRoute, exchange: Exchange): Promise<Reply> {
    const startedAt = performance.now();
    if (!isUsableSecret(exchange.bindings.POSTERN_SECRET)) return NO_SECRET;
    const { phase, ids, timeoutSeconds } = route;
    try {
      const member = this.memberOf(route.cluster);
      const pending = member && this.#grantOf(route, exchange, member);
      const grant = isPending(pending) ? await pending : pending;
      if (!member || !grant) return NOT_FOUND;

      const { cluster } = member;
      const body = await exchange.readBody(cluster);
      if (typeof body !== "string") return body;
      const request = decodeReview(body);
      if (ids.startsWith(`${PROBE_ID}.`))
        return jsonReply(encodeResponse(request, await this.#probe(ids, exchange, member, grant)));

      const environment = this.environmentOf(exchange.bindings);
      const review = {
        request,
        cluster,
        deadline: startedAt + usableMs(timeoutSeconds),
        budget: new ReviewBudget(startedAt + timeoutSeconds * 1000),
        lookups: environment.lookups,
        keepAlive: exchange.keepAlive,
        annotations: [],
      };
      const decision = await member.group(grant, phase, ids)(review);
      const outcomes = outcomesOf(decision);
      const answer = encodeResponse(request, decision, review.annotations, outcomes);
      if (outcomes) {
        this.#host.log(logLineOf(review, decision, outcomes));
        member.noteErrors(decision);
      }
      this.#host.measure?.(
        { cluster, phase, outcomes, ms: performance.now() - startedAt, environment },
        exchange,
      );
      return jsonReply(answer);
    } catch (error) {
      return this.failure(error, route.cluster);
    }
  }

  /** Logs an error that is no handler's, and gives the reply to it. */
  failure(error: unknown, cluster: string | undefined): Reply {
    const rejected = error instanceof Rejection;
    const cause = rejected ? error.message : summarizeError(error);
    this.#host.log(errorLine({ cluster, error: cause, frames: rejected ? undefined : framesOf(error) }));
    return textReply(rejected ? error.status : 500, cause);
  }

  /** Undefined for a caller that is not this cluster's API server. */
  #grantOf({ token, phase }: ReviewRoute, exchange: Exchange, member: Member): Awaitable<Grant | undefined> {
    if (member.isSource?.(exchange.sourceAddress()) === false) return undefined;
    const { keyring } = this.environmentOf(exchange.bindings);
    if (member.cluster.auth !== "bearer") return keyring.grantOf(token, URL_GRANTS[phase], member.cluster);
    // Any URL token will do here, so that a cluster can switch while its old URLs are live.
    const grant = token === NO_TOKEN_CLOSED ? "closed" : "all";
    return keyring.grantOf<Grant>(bearerIn(exchange.authorization()), [["bearer", grant]], member.cluster);
  }

  async #probe(idList: string, exchange: Exchange, member: Member, grant: Grant): Promise<Decision> {
    const words = idList.split(".");
    const ids = words.filter((word) => ![PROBE_ID, FACTS_ID, ""].includes(word));
    const unknown = member.missingAmong(ids, grant);
    const report = {
      version: this.#host.version,
      unknown,
      retired: unknown.filter((id) => isRetired(id, this.#config.retired)),
    };
    if (grant === "closed") return probeDecision(report);
    const environment = this.environmentOf(exchange.bindings);
    const bearer = bearerIn(exchange.authorization());
    return probeDecision({
      ...report,
      notClosed: member.missingAmong(ids, "closed"),
      errorAges: member.errorAges(),
      address: exchange.sourceAddress(),
      factAges: words.includes(FACTS_ID) ? await factAges(member.cluster, environment) : undefined,
      bearer: bearer === "" ? undefined : await fingerprint(bearer),
    });
  }
}

function jsonReply(body: string): Reply {
  return { status: 200, type: "application/json", body };
}
