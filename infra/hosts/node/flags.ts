import { Failure } from "../../base/failure.ts";

/** The flags of `postern serve`, which the built `server.mjs` takes too. */
export const SERVE_FLAGS = {
  host: { value: "address", description: "the address to listen on", default: "127.0.0.1" },
  port: { value: "number", description: "the port to listen on (default: PORT, or else 8443)" },
  "tls-cert": {
    value: "file",
    description: "a PEM certificate; without one, plain HTTP for a proxy that ends TLS",
  },
  "tls-key": { value: "file", description: "the certificate's private key" },
  "trust-proxy": {
    value: "addresses",
    description:
      "proxies whose X-Forwarded-For is believed, as addresses or CIDRs (default: POSTERN_TRUST_PROXY)",
  },
  "facts-dir": { value: "folder", description: "where synced facts are kept", default: ".postern/facts" },
  "metrics-port": { value: "number", description: "serve Prometheus metrics on this port, at /metrics" },
  "metrics-host": { value: "address", description: "the address to serve metrics on", default: "127.0.0.1" },
} satisfies Record<string, Flag>;

export interface Flag {
  value: string;
  description: string;
  default?: string;
}

/** A flag with a default always has a value. */
export type ServeFlags = Record<"host" | "facts-dir" | "metrics-host", string> &
  Partial<Record<keyof typeof SERVE_FLAGS, string>>;

export function portOf(flag: string, text: string): number {
  if (/^\d+$/.test(text) && Number(text) <= 65_535) return Number(text);
  throw new Failure(`${flag} must be a port number, not "${text}"`);
}
