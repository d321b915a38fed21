import { spend } from "../../values/budget.ts";
import type { Conditions, ContextEntry } from "./body.ts";
import { compileConditions } from "./conditions.ts";
import { compileContext } from "./context.ts";
import type { Scope } from "./scope.ts";
import type { Fill, Templates } from "./templates.ts";

export interface Loop {
  /** Null items keep their place, so that an index is still right for a JSON patch. */
  itemsOf: Fill<readonly unknown[]>;
  enter: (outer: Scope, item: unknown, index: number) => Scope;
  applies: Fill;
}

export function compileLoop(
  { list, context, preconditions }: { list: string; context?: ContextEntry[]; preconditions?: Conditions },
  nesting: number,
  templates: Templates,
): Loop {
  const search = templates.query(list);
  const withContext = compileContext(context, templates);
  return {
    itemsOf(scope) {
      const found = search(scope);
      const items: unknown[] = Array.isArray(found) ? found : [found];
      spend(items.length * (10 + 3 * (context?.length ?? 0)));
      return items;
    },
    enter: (outer, item, index) =>
      withContext(outer.withElement(item, index, nesting, () => templates.sourcesOfQuery(list, outer))),
    applies: compileConditions(preconditions, templates),
  };
}
