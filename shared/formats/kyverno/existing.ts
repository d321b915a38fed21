// `allowExistingViolations`. Kyverno lets any update through once the old object breaks a rule. Here the
// update must also add nothing to what was wrong.

import type { ReviewedObject } from "../../kubernetes/review.ts";
import { isExpressionError } from "../../languages/jmespath/compile.ts";
import { unique } from "../../values/collections.ts";
import { stringifyJson } from "../../values/json-text.ts";
import { jsonEqual } from "../../values/json.ts";
import type { KyvernoRule, Validation } from "./body.ts";
import { Footprint, wordsIn } from "./footprint.ts";
import { namesAsker } from "./match.ts";
import { Pieces, type Piece } from "./pieces.ts";
import type { Evaluation, Scope } from "./scope.ts";
import type { Fill } from "./templates.ts";
import type { Judge } from "./validate.ts";

/** Whether an update breaks a rule only as the old object, whose creation is `before`, already did. */
export type AddsNothing = (update: Evaluation, before: Evaluation) => boolean;

type Subject = ReviewedObject | null | undefined;

/** One side of an update, and whether it passes a clause with only some of its pieces. */
interface Side {
  pieces: readonly Piece[];
  passesWith: (pieces: readonly Piece[]) => boolean;
}

const READS_ASKER = /\buserInfo\b|(?<![.\w])serviceAccountName(?:space)?\b|request\.(?:roles|clusterRoles)/;

/** A rule that refuses someone, and not something, says nothing about what is stored. */
export function refusesByAsker({ validate = {}, exclude, context, preconditions }: KyvernoRule): boolean {
  const { deny, cel, foreach } = validate;
  if (deny && deny.conditions === undefined && exclude?.filters.some(namesAsker)) return true;
  return Boolean(deny ?? cel ?? foreach) && READS_ASKER.test(textOf([validate, context, preconditions]));
}

/** The creation of the old object, to which no subresource applies. */
export function creationOfOld(update: Evaluation): Evaluation {
  const { request, call, isTemplate } = update;
  return {
    ...update,
    request: {
      ...request,
      operation: "CREATE",
      subResource: undefined,
      object: request.oldObject,
      oldObject: null,
      workload: isTemplate ? call.oldObject : undefined,
    },
  };
}

/** For a rule that can list all that is wrong with an object. */
export function byOffences(offencesOf: (evaluation: Evaluation) => string[]): AddsNothing {
  return (update, before) => !hasFresh(offencesOf(update), offencesOf(before));
}

/** For a rule of expressions, which only say yes or no: what changed must play no part in a failure. */
export function byFootprint(
  rule: KyvernoRule,
  judgeOf: (clause: Validation) => Judge,
  scopeOf: (evaluation: Evaluation) => Scope,
  applies: Fill,
): AddsNothing {
  const clauses = clausesOf(rule.validate ?? {}).map((clause): AddsNothing => {
    const judge = judgeOf(clause);
    const text = textOf([clause, rule.context, rule.preconditions]);
    const words = new Set(wordsIn(text));
    const readsWorkload = text.includes('request."object"');
    const wholePartOf = ({ request }: Evaluation): unknown => new Footprint(words).partOf(request.workload);
    // Preconditions may hold the whole test, before a `deny` without conditions.
    const isBareDeny = clause.deny !== undefined && clause.deny.conditions === undefined;
    const fails = (evaluation: Evaluation, object: Subject, heedsPreconditions = true): boolean => {
      try {
        const scope = scopeOf({ ...evaluation, request: { ...evaluation.request, object } });
        if (heedsPreconditions && !applies(scope)) return false;
        return Boolean(judge(scope, object)?.length);
      } catch (error) {
        if (isExpressionError(error)) return true;
        throw error;
      }
    };
    // A piece must not pass just because the one that met the preconditions was left out.
    const sideOf = (evaluation: Evaluation, pieces: Pieces<Subject>): Side => ({
      pieces: pieces.all,
      passesWith: (some) => !fails(evaluation, pieces.only(some), isBareDeny),
    });
    return (update, before) => {
      const { object, oldObject } = update.request;
      const footprint = new Footprint(words);
      if (!fails(update, footprint.watch(object))) return true;
      if (!fails(before, footprint.watch(oldObject))) return false;
      // Under autogen, `request."object"` reads the workload itself, which is not watched.
      if (readsWorkload && !jsonEqual(wholePartOf(update), wholePartOf(before))) return false;
      if (jsonEqual(footprint.partOf(object), footprint.partOf(oldObject))) return true;
      const now = new Pieces(object, footprint);
      const old = new Pieces(oldObject, footprint);
      return jsonEqual(now.frame, old.frame) && isHarmless(sideOf(update, now), sideOf(before, old));
    };
  });
  return (update, before) => clauses.every((addsNothing) => addsNothing(update, before));
}

/**
 * The change is made to selections of the old pieces that pass, and they must still pass. The largest shows a
 * bad new piece, a list that grew too long and the loss of a required item. A piece that it could not take
 * may still clash with a new one, as a volume does with a mount, so each of those is tried alone.
 */
function isHarmless(now: Side, old: Side): boolean {
  const { passing, others } = selectPassing(old);
  if (!old.passesWith(passing)) return looksTheSame(now.pieces, old.pieces);
  const fresh = without(now.pieces, old.pieces);
  if (!now.passesWith([...passing, ...fresh])) return false;
  const kept = without(others, without(old.pieces, now.pieces));
  return kept.every((piece) => !old.passesWith([piece]) || now.passesWith([piece, ...fresh]));
}

/**
 * Takes each piece in turn, if the selection still passes with it. Those that pass by themselves go first, all at
 * once. Runs then double after a success and halve after a failure.
 */
function selectPassing(side: Side): { passing: Piece[]; others: Piece[] } {
  const { passesWith } = side;
  const likely = passesWith([]) ? passingApart(side.pieces, passesWith) : [];
  const pieces = [...likely, ...without(side.pieces, likely)];
  let passing: Piece[] = [];
  const others: Piece[] = [];
  for (let at = 0, length = Math.max(likely.length, 1); at < pieces.length;) {
    const run = pieces.slice(at, at + length);
    const selection = passing.concat(run);
    if (passesWith(selection)) {
      passing = selection;
      at += run.length;
      length *= 2;
    } else if (run.length > 1) {
      length = run.length >> 1;
    } else {
      others.push(pieces[at++]!);
    }
  }
  return { passing, others };
}

function passingApart(pieces: readonly Piece[], passesWith: Side["passesWith"]): readonly Piece[] {
  if (pieces.length === 0 || passesWith(pieces)) return pieces;
  if (pieces.length === 1) return [];
  const half = pieces.length >> 1;
  return [pieces.slice(0, half), pieces.slice(half)].flatMap((part) => passingApart(part, passesWith));
}

/** Where no selection passes, the old failure would hide a new one. So an item may only go if its like stays. */
function looksTheSame(pieces: readonly Piece[], oldPieces: readonly Piece[]): boolean {
  const likenessesOf = (some: readonly Piece[]): string[] =>
    unique(some.filter((piece) => !piece.isIncidental).map((piece) => piece.likeness));
  return (
    without(pieces, oldPieces).every((piece) => piece.isIncidental) &&
    jsonEqual(likenessesOf(pieces), likenessesOf(oldPieces))
  );
}

function without(pieces: readonly Piece[], others: readonly Piece[]): Piece[] {
  const ids = new Set(others.map(({ id }) => id));
  return pieces.filter(({ id }) => !ids.has(id));
}

/** Parts that must all pass. They lose their messages, which read the object too. */
function clausesOf({ cel, deny, foreach = [] }: Validation): Validation[] {
  if (cel) {
    return (cel.validations ?? []).map(({ expression }) => ({
      cel: { ...cel, validations: [{ expression }], annotations: undefined },
    }));
  }
  if (!deny) return foreach.map((loop) => ({ foreach: [loop] }));
  const { conditions } = deny;
  if (!conditions || Array.isArray(conditions) || !conditions.any?.length) return [{ deny }];
  return conditions.any.map((one) => ({ deny: { conditions: { ...conditions, any: [one] } } }));
}

/** The expressions and patterns in a part of a rule, without the keys of its own structure. */
function textOf(value: unknown): string {
  if (typeof value === "string") return value;
  if (typeof value !== "object" || value === null) return "";
  const texts = Object.entries(value).map(([key, item]) => {
    if (key === "message" || key === "messageExpression" || key === "objects") return "";
    return key === "pattern" || key === "anyPattern" ? stringifyJson(item ?? null) : textOf(item);
  });
  return texts.join(" ");
}

/** Whether a text is new. An old text accounts for one equal text only. */
function hasFresh(texts: readonly string[], old: readonly string[]): boolean {
  const unused = new Map<string, number>();
  for (const text of old) unused.set(text, (unused.get(text) ?? 0) + 1);
  return texts.some((text) => {
    const count = unused.get(text) ?? 0;
    unused.set(text, count - 1);
    return count <= 0;
  });
}
