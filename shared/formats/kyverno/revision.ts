// The object as a rule's patches leave it. A loop makes a patch for each element, and copying the object for each
// would be quadratic. So patches are only noted, and applied together when the object is read.

import type { ReviewedObject } from "../../kubernetes/review.ts";

/** Applies patches in order. It leaves the given object as it is. */
export type ApplyAll<Patch> = (object: ReviewedObject, patches: Patch[]) => ReviewedObject;

interface Change {
  previous: Revision;
  patch: unknown;
  applyAll: ApplyAll<never>;
}

export class Revision {
  #object: ReviewedObject | undefined;
  #change: Change | undefined;

  static of(object: ReviewedObject): Revision {
    const revision = new Revision();
    revision.#object = object;
    return revision;
  }

  with<Patch>(patch: Patch, applyAll: ApplyAll<Patch>): Revision {
    const revision = new Revision();
    revision.#change = { previous: this, patch, applyAll };
    return revision;
  }

  get object(): ReviewedObject {
    return (this.#object ??= Revision.#catchUp(this));
  }

  static #catchUp(latest: Revision): ReviewedObject {
    const changes: Change[] = [];
    let known = latest;
    for (; !known.#object; known = known.#change!.previous) changes.push(known.#change!);
    changes.reverse();

    let object = known.#object;
    let patches: unknown[] = [];
    for (const [index, { patch, applyAll }] of changes.entries()) {
      patches.push(patch);
      if (changes[index + 1]?.applyAll === applyAll) continue;
      object = applyAll(object, patches as never[]);
      patches = [];
    }
    return object;
  }
}
