import type { Duty, Role } from "../admission/contract.ts";
import type { Phase } from "../admission/engine.ts";
import { shortHash } from "../values/hash.ts";

/**
 * A webhook's URL is stored in clusters, so its format is a promise to every later version:
 *
 *     BASE/v1/CLUSTER/TOKEN/PHASE/ID.ID.ID
 *
 * Each ID is a hash of a handler's name, with a letter for its role. Because the URL lists handlers
 * and not a position in some config, any version of the function that has them can serve it.
 */
export const URL_FORMAT = "v1";

/** Stands where the token would, for a cluster that sends its credential in a header. */
export const NO_TOKEN = "-";

/** Stands there in such a cluster's fail-closed webhooks, so that the function knows how they fail. */
export const NO_TOKEN_CLOSED = "closed";

/** In a list of IDs, those after this word may be missing from the function. Only a deploy writes it. */
const OPTIONAL = "optional";

interface WebhookAddress {
  cluster: string;
  token: string;
  phase: Phase;
  ids: readonly string[];
  /** Those of `ids` that one of the two versions in a deploy does not have. */
  optional?: readonly string[];
}

const ROLE_LETTERS: Record<Role, string> = { kinds: "", pods: "p", templates: "t" };

export function dutyId({ handler, role }: Duty): string {
  return shortHash(handler.name) + ROLE_LETTERS[role];
}

/** The part of an ID that stands for the handler's name. */
export function nameHashIn(id: string): string {
  return id.slice(0, shortHash("").length);
}

/** A handler whose name is no longer known can be retired by its ID. */
export function isRetired(id: string, retired: readonly string[] = []): boolean {
  return retired.some((name) => [shortHash(name), name].includes(nameHashIn(id)));
}

export function formatAddress(base: string, address: WebhookAddress): string {
  const { cluster, token, phase, ids } = address;
  const optional = ids.filter((id) => address.optional?.includes(id));
  const required = ids.filter((id) => !optional.includes(id));
  const list = optional.length === 0 ? ids : [...required, OPTIONAL, ...optional];
  return [base.replace(/\/+$/, ""), URL_FORMAT, cluster, token, phase, list.join(".")].join("/");
}

export function parseIds(list: string): { ids: string[]; optional: string[] } {
  const words = list.split(".");
  const at = words.indexOf(OPTIONAL);
  return { ids: words.filter((word) => word !== OPTIONAL), optional: at === -1 ? [] : words.slice(at + 1) };
}

export function parseAddress(url: string): (WebhookAddress & { base: string }) | undefined {
  const parts = /^(.*?)\/v1\/([^/]+)\/([^/]+)\/(mutate|validate)\/([^/]+)$/.exec(url);
  if (!parts) return undefined;
  const [, base = "", cluster = "", token = "", phase, ids = ""] = parts;
  return { base, cluster, token, phase: phase as Phase, ...parseIds(ids) };
}

/** What the URL of a review says. */
export interface ReviewRoute {
  cluster: string;
  token: string;
  phase: Phase;
  /** As the URL has them. */
  ids: string;
  timeoutSeconds: number;
}

const REVIEW_URL = /\/v1\/([^/?]+)\/([^/?]+)\/(mutate|validate)\/([^/?]+)(?:$|\?(?:timeout=([\d.]+))?)/;
const LONGEST_TIMEOUT_SECONDS = 30;

/** The API server says how long it will wait. Without that, each handler has its own timeout. */
export function reviewRouteOf(url: string): ReviewRoute | undefined {
  const parts = REVIEW_URL.exec(url);
  if (!parts) return undefined;
  const [, cluster = "", token = "", phase, ids = "", timeout] = parts;
  const timeoutSeconds = Math.min(Number(timeout) || LONGEST_TIMEOUT_SECONDS, LONGEST_TIMEOUT_SECONDS);
  return { cluster, token, phase: phase as Phase, ids, timeoutSeconds };
}
