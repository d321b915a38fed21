// What the engine passes to a handler.

import type { Cluster } from "../../../../shared/admission/config.ts";
import { podFromTemplate } from "../../../../shared/kubernetes/pods.ts";
import { has, isOneOf, isSet, not, TRUE } from "../logic/formula.ts";
import { GROUP, NAMESPACE, OPERATION, RESOURCE, type Input } from "../logic/input.ts";
import { field, REQUEST, type Term } from "../logic/terms.ts";
import { markInRequest } from "./edits.ts";
import type { Machine } from "./machine.ts";
import { data, either, known, UNDEFINED, type LocalObject, type Value } from "./values.ts";

interface Arguments {
  subject: Value;
  context: Value;
}

/** The members of `Call` that are not its own fields. Using any of them means a call. */
const SERVICES = [
  "fetchJson",
  "lookups",
  "secret",
  "annotate",
  "needs",
  "deadline",
  "skip",
  "passOver",
  "settle",
];

export function argumentsFor(machine: Machine, input: Input, cluster: Cluster, hasDraft: boolean): Arguments {
  const { object, oldObject, template } = input;
  machine.sendIf(not(has(object ?? oldObject)));
  const subject = template ? podOf(machine, template) : data(object ?? oldObject);
  const request = template ? podRequest(machine) : wholeRequest(machine, oldObject);
  machine.setField(request, "uid", machine.opaque("the request's uid", "string"));
  // The draft is another object than the request's.
  const sent = hasDraft ? machine.opaque("request.object beside a draft", "object") : subject;
  machine.setField(request, "object", object ? sent : known(null));
  markInRequest(machine, request);
  markInRequest(machine, subject);

  const orElse = (name: string, fallback: unknown): Value =>
    either(has(field(REQUEST, name)), data(field(REQUEST, name)), known(fallback));
  const context = machine.object({
    operation: template ? known("CREATE") : data(OPERATION),
    namespace: orElse("namespace", ""),
    oldObject: template ? UNDEFINED : data(oldObject),
    user: data(field(REQUEST, "userInfo")),
    dryRun: orElse("dryRun", false),
    cluster: known(cluster),
    request,
  });
  context.inherited = new Map([
    ...SERVICES.map((name) => [name, machine.opaque(name)] as const),
    ["facts", machine.opaque("a lookup of facts", "object")],
    ["signal", machine.opaque("signal", "object")],
  ]);
  return { subject, context };
}

function wholeRequest(machine: Machine, oldObject: Term): LocalObject {
  const request = machine.object({
    options: machine.opaque("the request's options"),
    oldObject: either(has(oldObject), data(oldObject), known(null)),
    // The API server converts these for the webhook, but not for its conditions.
    resource: machine.object({
      group: either(isOneOf(RESOURCE, ["events"]), machine.opaque("an Event's group", "string"), data(GROUP)),
      version: machine.opaque("the version of the request's resource", "string"),
      resource: data(RESOURCE),
    }),
  });
  request.entries.unshift({ when: TRUE, term: REQUEST });
  return request;
}

/** The request that the engine makes up for a template's pod. */
function podRequest(machine: Machine): LocalObject {
  return machine.object({
    kind: known({ group: "", version: "v1", kind: "Pod" }),
    resource: known({ group: "", version: "v1", resource: "pods" }),
    operation: known("CREATE"),
    namespace: data(NAMESPACE),
    userInfo: data(field(REQUEST, "userInfo")),
    dryRun: data(field(REQUEST, "dryRun")),
  });
}

function podOf(machine: Machine, template: Term): Value {
  machine.sendIf(not(isSet(template)));
  const workload = machine.opaque("a workload's name", "string");
  machine.isTrusting = true;
  const pod = machine.call(known(podFromTemplate), [data(template), workload, data(NAMESPACE)]);
  machine.isTrusting = false;
  return pod;
}
