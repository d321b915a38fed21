import pMap from "p-map";
import type { UnknownObject } from "../../../shared/kubernetes/objects.ts";
import type { Progress } from "../../base/progress.ts";
import type { Listing } from "./listings.ts";
import { pagesIn } from "./reader.ts";
import { CONCURRENCY, type Replay } from "./replay.ts";

interface Walk {
  /** The cluster's. */
  name: string;
  namespaces: readonly string[] | undefined;
  progress: Progress;
}

/** Visits each stored object of a replay's kinds, holding one page at a time. What cannot be listed becomes a gap. */
export async function walk(
  replay: Replay,
  { name, namespaces: chosen, progress }: Walk,
  visit: (object: UnknownObject, listing: Listing) => Promise<void>,
): Promise<void> {
  async function list(listing: Listing, namespaces?: readonly string[]): Promise<void> {
    let expected = 0;
    for await (const { items, metadata } of pagesIn(replay.api, listing.kind, namespaces)) {
      const remaining = metadata.remainingItemCount ?? 0;
      progress.grow(items.length + remaining - expected);
      expected = remaining;
      await pMap(items, (object) => visit(object, listing), { concurrency: CONCURRENCY });
      progress.advance(`${name}: ${listing.kind.resource}`, items.length);
    }
  }

  for (const listing of replay.listings) {
    if (chosen && listing.kind.scope === "Cluster") continue;
    // One at a time, so that a forbidden namespace does not hide the next.
    for (const namespaces of chosen?.map((one) => [one]) ?? [undefined])
      await list(listing, namespaces).catch((error: unknown) =>
        replay.missListing(listing, error, namespaces),
      );
  }
}
