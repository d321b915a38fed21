import { isPod, isStream, resolveKind, type Kind } from "../kubernetes/kinds.ts";
import { WORKLOAD_KINDS } from "../kubernetes/pods.ts";
import type { Operation } from "../kubernetes/review.ts";
import { covers, coversResource, ruleFor, type Rule } from "../kubernetes/rules.ts";
import { own } from "../values/json.ts";
import { handlerIn, refersTo, type Cluster } from "./config.ts";
import type { PlacedException } from "./exceptions.ts";
import type { FailurePolicy, Handler, Match, Mode, ModeSetting, Mutator, Validator } from "./handler.ts";

/**
 * What a handler is doing in a request, where that changes its row of the failure contract: mutating
 * pods, checking the pod templates of workloads, or handling any other kind that it names.
 */
export type Role = "kinds" | "pods" | "templates";

/** One row of the failure contract, for one handler in one cluster. */
export interface Duty<H extends Handler = Handler> {
  handler: H;
  role: Role;
  rules: Rule[];
  /** For a mutator, `deny` unless its edits are only recorded. */
  mode: Mode;
  failurePolicy: FailurePolicy;
  timeoutSeconds: number;
  exceptions?: readonly PlacedException[];
}

/** The failure contract. The webhook generator and the engine both read it here, so they cannot disagree. */
export function dutiesOf(given: Handler, cluster: Cluster): Duty[] {
  const handler = handlerIn(given, cluster);
  if (handler.match.clusters?.some((reference) => refersTo(reference, cluster)) === false) return [];
  const duties =
    handler.type === "mutator" ? mutatorDuties(handler, cluster) : validatorDuties(handler, cluster);
  return duties.filter(({ rules }) => rules.length > 0);
}

function duty(
  handler: Handler,
  role: Role,
  rules: Rule[],
  mode: Mode,
  usually: FailurePolicy = "Fail",
): Duty {
  const failurePolicy = mode === "deny" ? (handler.failurePolicy ?? usually) : "Ignore";
  const timeoutSeconds = handler.timeoutSeconds ?? (failurePolicy === "Fail" ? 5 : 2);
  return { handler, role, rules, mode, failurePolicy, timeoutSeconds };
}

const DEBUGGING = ruleOf("Pod/ephemeralcontainers", ["UPDATE"]);

/** Whatever edits pods fails open, also by way of `kubectl debug` or a workload's template. */
function mutatorDuties(handler: Mutator, cluster: Cluster): Duty[] {
  const mode = modeIn(handler.mode, cluster) === "audit" ? "audit" : "deny";
  const { pods, others: notPods } = handler.rules ? splitMutatorRules(handler.rules) : mutatorRules(handler);
  const isDebugging = ({ resources }: Rule): boolean => resources.join() === DEBUGGING.resources.join();
  const others = notPods.filter((rule) => !isDebugging(rule));
  const indirect = [...notPods.filter(isDebugging), ...patchable(handler.podRules ?? [])];
  if (others.length === 0)
    return [duty(handler, "pods", pods, mode, "Ignore"), duty(handler, "kinds", indirect, mode, "Ignore")];
  return [
    duty(handler, "pods", [...pods, ...indirect], mode, "Ignore"),
    duty(handler, "kinds", others, mode),
  ];
}

interface MutatorRules {
  pods: Rule[];
  others: Rule[];
}

function mutatorRules({ match, editsRunningPods }: Mutator): MutatorRules {
  const operations = operationsOf(match, "Pod").filter((one) => one === "CREATE" || editsRunningPods);
  const mutatesPods = match.kinds.some(includesPods) && operations.length > 0;
  const otherKinds = match.kinds.filter((kind) => kind === "*" || !includesPods(kind));
  return { pods: mutatesPods ? [ruleOf("Pod", operations)] : [], others: rulesOf(match, otherKinds) };
}

function splitMutatorRules(given: readonly Rule[]): MutatorRules {
  const pods: Rule[] = [];
  const others: Rule[] = [];
  for (const rule of patchable(given)) {
    const isAboutPods = covers(rule.apiGroups, "") && rule.scope !== "Cluster";
    let { resources } = rule;
    if (isAboutPods) {
      if (coversResource(resources, "pods")) pods.push(ruleOf("Pod", rule.operations as Operation[]));
      if (resources.includes("pods/ephemeralcontainers") && rule.operations.includes("UPDATE"))
        others.push(DEBUGGING);
      resources = resources.filter(
        (resource) => resource !== "pods" && resource !== "pods/ephemeralcontainers",
      );
    }
    if (resources.length > 0) others.push({ ...rule, resources });
  }
  return { pods, others };
}

/** Only creations and updates have an object to patch. */
function patchable(rules: readonly Rule[]): Rule[] {
  return rules
    .map((rule) => ({
      ...rule,
      operations: (["CREATE", "UPDATE"] as const).filter((operation) => covers(rule.operations, operation)),
    }))
    .filter(({ operations }) => operations.length > 0);
}

function validatorDuties(handler: Validator, cluster: Cluster): Duty[] {
  const { match } = handler;
  const mode = modeIn(handler.mode, cluster);
  if (handler.rules) return [duty(handler, "kinds", handler.rules, mode)];
  const rules = rulesOf(match, match.kinds);
  // These change a pod's containers, and neither `pods` nor `*` covers them.
  if (match.kinds.some(includesPods) && operationsOf(match, "Pod").includes("UPDATE")) {
    rules.push(DEBUGGING, ruleOf("Pod/resize", ["UPDATE"]));
  }
  const templateMode = mode === "deny" && handler.controllers !== "deny" ? "warn" : mode;
  return [
    duty(handler, "kinds", rules, mode),
    duty(handler, "templates", templateRules(handler), templateMode),
  ];
}

/** Conditions are written about pods, and the API server would evaluate them on the workload. */
function templateRules({ match, controllers }: Validator): Rule[] {
  if (controllers === "off" || match.conditions?.length || match.kinds.includes("*")) return [];
  if (!match.kinds.some(includesPods) || !operationsOf(match, "Pod").includes("CREATE")) return [];
  const workloads = WORKLOAD_KINDS.filter((kind) => !match.kinds.includes(kind));
  return workloads.map((kind) => ruleOf(kind, ["CREATE", "UPDATE"]));
}

export function includesPods(kind: Kind): boolean {
  return kind === "*" || isPod(resolveKind(kind));
}

function rulesOf(match: Match, kinds: readonly Kind[]): Rule[] {
  return kinds
    .map((kind) => ruleOf(kind, operationsOf(match, kind)))
    .filter((rule) => rule.operations.length > 0);
}

export function operationsOf({ operations }: Match, kind: Kind): readonly Operation[] {
  if (isStream(kind)) return operations?.filter((operation) => operation === "CONNECT") ?? ["CONNECT"];
  return operations?.filter((operation) => operation !== "CONNECT") ?? ["CREATE", "UPDATE"];
}

function ruleOf(kind: Kind, operations: readonly Operation[]): Rule {
  if (kind !== "*") return ruleFor(resolveKind(kind), operations);
  return { apiGroups: ["*"], apiVersions: ["*"], resources: ["*"], operations: [...operations], scope: "*" };
}

export function modeIn(setting: ModeSetting | undefined, cluster: Pick<Cluster, "name" | "labels">): Mode {
  if (typeof setting !== "object") return setting ?? "deny";
  const byLabel = Object.entries(setting).find(([reference]) => refersTo(reference, cluster))?.[1];
  return own(setting, cluster.name) ?? byLabel ?? setting.default ?? "deny";
}
