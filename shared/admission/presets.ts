import type * as zod from "zod";
import type { Kind } from "../kubernetes/kinds.ts";
import type { Path } from "../values/json.ts";
import type { Enforcement, Handler, HandlerOptions, Match } from "./handler.ts";
import type { Authority } from "./images.ts";
import type { Needs } from "./lookups.ts";

/** What every ready-made mutator takes besides its own options. */
export interface MutatorSettings extends Partial<Omit<HandlerOptions, "match">> {
  /** Laid over the handler's own `match`, field by field. */
  match?: Partial<Match>;
}

/** What every ready-made validator takes besides its own options. */
export interface ValidatorSettings extends MutatorSettings, Enforcement {}

/**
 * Is handed zod by the build, so that the function neither bundles nor runs it. `podPart` gives the
 * schema of a type that occurs in a Pod, such as `Container`.
 */
export type OptionsSchema = (z: typeof zod, podPart: (name: string) => zod.ZodObject) => zod.ZodObject;

/** What the build lends a ready-made handler. */
export interface Build {
  /** Fails the build. */
  refuse(mistake: string): void;
  /** Tells whoever builds about something that will not be enforced. */
  notice(text: string): void;
  /** Why objects of a kind never have a value at a path, if that is known. */
  findPathMistake(kind: Kind, path: Path): string | undefined;
  /** Why a key or a trusted root cannot be used, if it cannot. */
  findAuthorityMistake(authority: Authority): string | undefined;
}

/** Says whether a handler can do its job under its final `match`. It runs once the options have passed their schema. */
export type Inspection = (match: Match, build: Build) => void;

const SETTINGS = new Set([
  "name",
  "match",
  "failurePolicy",
  "timeoutSeconds",
  "needs",
  "screen",
  "mode",
  "controllers",
]);

/**
 * Finishes a ready-made handler: applies the settings that all handlers take, and has the build check
 * the remaining options against `schema` and then call `inspect`.
 *
 * @example
 * export function maxContainers(options: ValidatorSettings & { max: number }): Validator {
 *   const handler = validator({ name: "max-containers", match: { kinds: ["Pod"] }, validate });
 *   return configure(handler, options, (z) => z.strictObject({ max: z.int().positive() }));
 * }
 */
export function configure<H extends Handler>(
  handler: H,
  options: ValidatorSettings,
  schema: OptionsSchema,
  inspect?: Inspection,
): H {
  const given = definedEntries(options);
  return {
    ...handler,
    ...Object.fromEntries(given.filter(([key]) => SETTINGS.has(key))),
    match: { ...handler.match, ...Object.fromEntries(definedEntries(options.match ?? {})) },
    ...(options.needs && { needs: joinNeeds(handler.needs, options.needs) }),
    options: { schema, inspect, values: Object.fromEntries(given.filter(([key]) => !SETTINGS.has(key))) },
  };
}

/** A setting that is `undefined` is absent, and must not erase the handler's own. */
function definedEntries(settings: object): [string, unknown][] {
  return Object.entries(settings).filter(([, value]) => value !== undefined);
}

/** The user's come first, so that their `maxAgeSeconds` is the one that is found. */
export function joinNeeds(own: Needs | undefined, added: Needs): Needs {
  return {
    ...added,
    hosts: [...(added.hosts ?? []), ...(own?.hosts ?? [])],
    kinds: [...(added.kinds ?? []), ...(own?.kinds ?? [])],
    registries: [...(added.registries ?? []), ...(own?.registries ?? [])],
    secrets: [...(added.secrets ?? []), ...(own?.secrets ?? [])],
  };
}

export interface Configured {
  options?: { schema: OptionsSchema; inspect?: Inspection; values: object };
}
