// Holds screens to what their handlers found.

import type { Cluster } from "../../shared/admission/config.ts";
import type { Duty } from "../../shared/admission/contract.ts";
import type { Decision, Finding } from "../../shared/admission/decision.ts";
import type { AdmissionRequest } from "../../shared/kubernetes/review.ts";
import { BudgetExceeded } from "../../shared/values/budget.ts";
import type { Screens } from "../manifests/screens/requests.ts";

const OUT_OF_STEPS = new BudgetExceeded().summary;

export class ScreenCheck {
  readonly #duties: readonly Duty[];
  readonly #cluster: Cluster;
  #screens: Promise<Screens> | undefined;

  /** `duties` are all of the cluster's. */
  constructor(duties: readonly Duty[], cluster: Cluster) {
    this.#duties = duties;
    this.#cluster = cluster;
  }

  /** A run in which no handler has anything to say does not wait for the code that derives screens. */
  load(): Promise<Screens> {
    return (this.#screens ??= import("../manifests/screens/requests.ts").then(
      ({ Screens }) => new Screens(this.#duties, this.#cluster),
    ));
  }

  /** `duties` are those that made the decision, in one call. */
  async faultsIn(
    { findings, patchedBy }: Decision,
    duties: readonly Duty[],
    request: AdmissionRequest,
  ): Promise<Pick<Finding, "handler" | "message">[]> {
    const names = new Set([...patchedBy, ...findings.filter(mustBeSent).map(({ handler }) => handler)]);
    if (names.size === 0) return [];
    const screens = await this.load();
    const speakers = duties.filter(({ handler }) => names.has(handler.name));
    const faults = speakers.flatMap((duty) => {
      const message = screens.faultOf(duty, request);
      return message === undefined ? [] : { handler: duty.handler.name, message };
    });
    // A mutator may answer another's edit, which its own screen never saw.
    const hasEdits = patchedBy.length > 0 || findings.some(({ edits }) => edits);
    return hasEdits && faults.length < speakers.length ? [] : faults;
  }
}

/** An excuse refuses nothing, and no screen foresees that a huge object uses up a handler's budget. */
function mustBeSent({ error, exception }: Finding): boolean {
  return exception === undefined && error !== OUT_OF_STEPS;
}
