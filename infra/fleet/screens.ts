// Checks a cluster's screens against what only the cluster and the function can show.

import { nameHashIn } from "../../shared/http/addresses.ts";
import type { ClusterRules, HandlerSummary } from "../../shared/http/rules.ts";
import { shortHash } from "../../shared/values/hash.ts";
import type { Api } from "../kube/api.ts";
import { anyRuleOverlaps } from "../kube/rules.ts";
import { CONFIGURATION_KINDS, webhooksOf, type Configuration, type Webhook } from "../kube/webhook.ts";
import { idsIn } from "../manifests/addresses.ts";
import { PROBE_LABEL } from "../manifests/exemptions.ts";
import { screenDigestsIn, withoutExceptions } from "../manifests/screen-digests.ts";
import { isScreened, isTwin, twinName, withoutScreen } from "../manifests/screening.ts";
import { configurationName } from "../manifests/webhooks.ts";
import { collectionPath } from "./configurations.ts";

/** One of our mutating webhooks, and the other people's that may edit a request after it. */
export interface Followed {
  webhook: Webhook;
  /** The names of their configurations. */
  by: string[];
}

/**
 * The API server calls a mutating webhook again only if it has called it before. So one that its screen
 * has spared would never see what a later webhook adds, such as a sidecar.
 */
export async function findFollowed(
  api: Api,
  project: string,
  desired: readonly Configuration[],
): Promise<Followed[]> {
  const screened = webhooksOf(desired)
    .map(({ webhook }) => webhook)
    .filter((one) => one.reinvocationPolicy === "IfNeeded" && isScreened(one) && !isTwin(one));
  if (screened.length === 0) return [];
  const path = `${collectionPath(CONFIGURATION_KINDS.mutate)}?labelSelector=${encodeURIComponent(`!${PROBE_LABEL}`)}`;
  const { items } = await api.call<{ items: Configuration[] }>({ path });
  // Configurations take their turns in the order of their names.
  const later = items.filter(({ metadata }) => metadata.name > configurationName(project));
  return screened.flatMap((webhook) => {
    const overlaps = ({ rules = [] }: Webhook): boolean =>
      rules.some((rule) => anyRuleOverlaps(webhook.rules ?? [], rule));
    const by = later.filter(({ webhooks }) => webhooks?.some(overlaps)).map(({ metadata }) => metadata.name);
    return by.length === 0 ? [] : { webhook, by };
  });
}

export function withoutScreensOf(
  followed: readonly Followed[],
  configurations: readonly Configuration[],
): Configuration[] {
  const names = followed.map(({ webhook }) => webhook.name);
  return configurations.map((configuration) => ({
    ...configuration,
    webhooks: configuration.webhooks
      ?.filter(({ name }) => !names.map(twinName).includes(name))
      .map((webhook) => (names.includes(webhook.name) ? withoutScreen(webhook) : webhook)),
  }));
}

/** Says nothing once the webhook is live without its screen. */
export function describeFollowed(
  { webhook, by }: Followed,
  handlers: readonly string[],
  live: readonly Configuration[],
): string[] {
  const now = webhooksOf(live).find((one) => one.webhook.name === webhook.name)?.webhook;
  const others = by.join(", ");
  const names = handlers.join(", ");
  if (!now) return [`${names} will not be screened here, so as to see what ${others} may add afterwards`];
  if (!isScreened(now)) return [];
  return [
    `a screen hides from ${names} what ${others} may add afterwards. \`postern apply\` and \`postern deploy\` ` +
      "take the screen off; where Helm or kubectl installs the webhooks, set screen: false on those handlers",
  ];
}

/** The digests of the handlers that a screened webhook calls, by the hashes of their names. */
function screensOf(configurations: readonly Configuration[]): Map<string, string> {
  const screened = webhooksOf(configurations).filter(({ webhook }) => isScreened(webhook));
  const hashes = new Set(screened.flatMap(({ webhook }) => idsIn(webhook).map(nameHashIn)));
  return new Map([...screenDigestsIn(configurations)].filter(([hash]) => hashes.has(hash)));
}

/** The function's handlers whose screens were derived from another version of them. */
export function findStaleScreens(live: readonly Configuration[], { handlers }: ClusterRules): string[] {
  const screens = screensOf(live);
  const isStale = ({ name, screen }: HandlerSummary): boolean =>
    screens.has(shortHash(name)) && screens.get(shortHash(name)) !== screen;
  return handlers.filter(isStale).map(({ name }) => name);
}

/**
 * The function's fail-closed handlers that would get a new screen which is not their own. Exceptions are
 * left out of it: the function still sees what they excuse, and one may be the way out of an outage.
 */
export function findStrayScreens(
  live: readonly Configuration[],
  desired: readonly Configuration[],
  { handlers }: ClusterRules,
): string[] {
  const before = screensOf(live);
  const after = screensOf(desired);
  const isStray = ({ name, failsClosed, screen }: HandlerSummary): boolean => {
    const hash = shortHash(name);
    const known = [screen, before.get(hash), undefined].map(withoutExceptions);
    return failsClosed && !known.includes(withoutExceptions(after.get(hash)));
  };
  return handlers.filter(isStray).map(({ name }) => name);
}
