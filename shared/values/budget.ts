/**
 * Evaluation is bounded by steps, since a Worker's clock stands still while it computes. A step is about as
 * much work as one turn of a CEL macro, and whatever costs more pays several.
 */
export const MAX_STEPS = 10_000_000;

const STEPS_BETWEEN_CLOCK_READS = 100_000;

/** Any limit was passed: that of the steps, unless the summary names another. */
export class BudgetExceeded extends Error {
  readonly summary: string;

  constructor(summary: string = `the review passed its budget of ${MAX_STEPS} steps`) {
    super(summary);
    this.summary = summary;
  }
}

/**
 * Whoever sends an object can cause these at will, so no default or fallback may absorb them. The runtime
 * reports its own limits as a RangeError: the stack, and the sizes of strings, arrays, maps and integers.
 */
export function isExhaustion(error: unknown): boolean {
  return (
    error instanceof BudgetExceeded ||
    error instanceof RangeError ||
    (error instanceof SyntaxError && /: (?:Regular expression too large|Stack overflow)$/.test(error.message))
  );
}

/** Too long a text is not an invalid one: another reader would take it. */
export function limitLength(text: string, most: number, what: string): void {
  if (text.length > most) throw new BudgetExceeded(`${what} is longer than ${most} characters`);
}

/** Steps for many pieces of work to draw on. Each piece is synchronous, so one budget pays at a time. */
export class Budget {
  #left: number;
  /** What the present work may not touch. */
  #floor = 0;
  /** The next point at which there is more to do than to count. */
  #checkpoint = 0;
  readonly #uselessAt: number;

  /** After `uselessAt`, a time of `performance.now()`, nobody waits for the result. */
  constructor(steps: number = MAX_STEPS, uselessAt: number = Infinity) {
    this.#left = steps;
    this.#uselessAt = uselessAt;
  }

  get left(): number {
    return this.#left;
  }

  /** What the present work may still spend. */
  get available(): number {
    return this.#left - this.#floor;
  }

  /** Pays at most `most` for what `work` spends until it returns. What it does after an `await` is not counted. */
  pay<T>(work: () => T, most: number = this.#left): T {
    if (payer === this) return work();
    if (this.#left < 1) throw new BudgetExceeded(`the review had used up its budget of ${MAX_STEPS} steps`);
    this.#floor = most < this.#left ? this.#left - most : 0;
    this.#check();
    const outer = payer;
    // oxlint-disable-next-line typescript/no-this-alias
    payer = this;
    try {
      return work();
    } finally {
      payer = outer;
    }
  }

  spend(steps: number): void {
    if ((this.#left -= steps) < this.#checkpoint) this.#check();
  }

  #check(): void {
    if (this.#left < this.#floor) {
      // Work is paid for in advance, so what was overdrawn is never done.
      this.#left = this.#checkpoint = this.#floor;
      throw this.#floor === 0
        ? new BudgetExceeded()
        : new BudgetExceeded(`it passed its share of the review's budget of ${MAX_STEPS} steps`);
    }
    if (this.#uselessAt !== Infinity && performance.now() > this.#uselessAt)
      throw new BudgetExceeded("the API server has stopped waiting");
    this.#checkpoint = Math.max(this.#floor, this.#left - STEPS_BETWEEN_CLOCK_READS);
  }
}

/** Outside `pay` nothing is counted, so that no work is ever charged to another review. */
let payer = new Budget(Infinity);

/** Bounds work that is no part of a review. */
export function withOwnBudget<T>(work: () => T): T {
  return new Budget().pay(work);
}

/** For an evaluator that counts for itself, and then spends what it used. Infinite where nothing is counted. */
export function stepsLeft(): number {
  return payer.available;
}

/** Pays for work before it is done. No operator absorbs running out. */
export function spend(steps: number): void {
  payer.spend(steps);
}

/** Characters are copied and compared many to a step. */
export function spendOnText(characters: number): void {
  spend(characters / 8);
}

/** Pays a step for each item or character, and hands the value on. */
export function paid<T extends { length: number }>(value: T): T {
  spend(value.length);
  return value;
}

/** The same, at the price of text that is only copied or compared. */
export function paidText(text: string): string {
  spendOnText(text.length);
  return text;
}
