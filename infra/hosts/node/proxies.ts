import type { IncomingMessage } from "node:http";
import { sourceFilter } from "../../../shared/http/sources.ts";
import { parseRange } from "../../../shared/values/ip.ts";
import { Failure } from "../../base/failure.ts";

/** Some load balancers add the caller's port. */
const WITH_PORT = /^\[(.*)\](?::\d+)?$|^([\d.]+):\d+$/;

/** Finds who is calling: the peer, or whoever the last trusted proxy says called it. */
export function sourceFinder(trusted: string | undefined): (incoming: IncomingMessage) => string | undefined {
  const ranges = trusted?.split(/[\s,]+/).filter(Boolean) ?? [];
  const mistake = ranges.find((range) => !parseRange(range));
  if (mistake !== undefined) throw new Failure(`--trust-proxy: "${mistake}" is not an IP address or a CIDR`);
  if (ranges.length === 0) return ({ socket }) => socket.remoteAddress;

  const isProxy = sourceFilter(ranges);
  return ({ socket, headersDistinct }) => {
    // Each proxy adds its own peer at the end. Whatever comes before the first stranger is that stranger's word.
    const hops = headersDistinct["x-forwarded-for"]?.flatMap((line) => line.split(",")) ?? [];
    let address = socket.remoteAddress;
    while (hops.length > 0 && isProxy(address)) address = hops.pop()!.trim().replace(WITH_PORT, "$1$2");
    return address;
  };
}
