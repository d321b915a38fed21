// `configure`, for the built-ins that read a Pod and nothing else.

import { configure } from "postern";
import type {
  Build,
  Kind,
  Match,
  Mutator,
  MutatorSettings,
  OptionsSchema,
  Validator,
  ValidatorSettings,
} from "postern";
import { inspectOperations, requireKinds, withKinds } from "./match.ts";

const DEBUGGING = "Pod/ephemeralcontainers";
const FOR_VALIDATORS =
  'it checks Pods, so leave match.kinds out, and set controllers: "deny" to refuse the workloads that would create them';
const FOR_MUTATORS =
  "it edits Pods, also those that controllers create for workloads, so leave match.kinds out";

export function configurePodValidator(
  handler: Validator,
  options: ValidatorSettings,
  schema: OptionsSchema,
): Validator {
  return configure(handler, options, schema, inspectPodValidator);
}

export function inspectPodValidator(match: Match, build: Build): void {
  requireKinds(match, build, ["Pod", DEBUGGING, "Pod/resize"], FOR_VALIDATORS);
  inspectOperations(match, build);
}

export function configurePodMutator(
  handler: Mutator,
  options: MutatorSettings,
  schema: OptionsSchema,
  known: readonly Kind[] = ["Pod"],
): Mutator {
  return configure(handler, options, schema, (match, build) =>
    requireKinds(match, build, known, FOR_MUTATORS),
  );
}

/** The mutator also edits the containers that `kubectl debug` adds, which a validator would otherwise refuse. */
export function configureContainerMutator(
  handler: Mutator,
  options: MutatorSettings,
  schema: OptionsSchema,
): Mutator {
  const mutator = configurePodMutator(handler, options, schema, ["Pod", DEBUGGING]);
  const match = { ...mutator.match, kinds: withKinds(mutator.match.kinds, [DEBUGGING]) };
  // Debugging creates a container, but the API server calls it an update.
  if (String(match.operations) === "CREATE") match.operations = ["CREATE", "UPDATE"];
  return { ...mutator, match };
}
