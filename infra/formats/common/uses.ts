import type { FactNeed, Needs } from "../../../shared/admission/lookups.ts";
import type { Path } from "../../../shared/values/json.ts";
import type { Reading } from "./reading.ts";

/** What one policy looks up, and which modules it needs bundled. */
export class Uses {
  readonly modules = new Set<string>();
  readonly hosts = new Set<string>();
  readonly kinds: FactNeed[] = [];
  readonly registries = new Set<string>();
  /** Also if only the config names the registries. */
  readsImages = false;

  get needs(): Needs | undefined {
    if (this.hosts.size + this.kinds.length + this.registries.size === 0) return undefined;
    const registries = this.registries.size > 0 ? [...this.registries] : undefined;
    return { hosts: [...this.hosts], kinds: this.kinds, ...(registries && { registries }) };
  }

  /** A fail-open handler's usual two seconds are too few for a first request to a registry. */
  get timeoutSeconds(): number | undefined {
    return this.readsImages ? 5 : undefined;
  }

  /** Undefined for a registry that the policy does not spell out. */
  addRegistry(reading: Reading, path: Path, registry: string | undefined): void {
    this.readsImages = true;
    if (registry !== undefined) this.registries.add(registry);
    else if (!reading.needs.registries?.length && reading.isServed) {
      reading.report(
        "unserved",
        path,
        "the registry of an image is not spelled out; list those that may be called in the config, as { path, needs: { registries } }",
      );
    }
  }

  /** `start` is as much of a URL as the policy spells out; `isWhole` when that is all of it. */
  addUrl(reading: Reading, path: Path, start: string, isWhole: boolean): void {
    const origin = (isWhole ? /^https?:\/\/[^/?#]+/ : /^https?:\/\/[^/?#]+(?=[/?])/).exec(start)?.[0];
    if (origin !== undefined && URL.canParse(origin)) this.hosts.add(new URL(origin).origin);
    else if (!reading.needs.hosts?.length) {
      reading.report(
        "unserved",
        path,
        "the host of a lookup is not spelled out; list it in the config, as { path, needs: { hosts } }",
      );
    }
  }
}
