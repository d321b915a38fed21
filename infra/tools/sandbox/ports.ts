// Loopback ports for servers that start later, or that stop and start again.

import { randomInt } from "node:crypto";
import { createSocket } from "node:dgram";
import { once } from "node:events";
import { createServer } from "node:net";
import { Failure } from "../../base/failure.ts";

/** Below the ports that systems hand out by themselves, any of which may be taken while its server is down. */
const FIRST = 20_000;
const LAST = 29_999;
const ATTEMPTS = 100;

/** A TCP port that is free, and that no other caller in any process is given while this process runs. */
export async function freePort(): Promise<number> {
  for (let attempt = 0; attempt < ATTEMPTS; attempt++) {
    const port = randomInt(FIRST, LAST + 1);
    if (await claim(port)) return port;
  }
  throw new Failure(`cannot listen on any loopback port from ${FIRST} to ${LAST}`);
}

/** The UDP port of the same number serves as a lock, which the system releases when this process ends. */
async function claim(port: number): Promise<boolean> {
  const lock = createSocket("udp4").unref();
  try {
    await once(lock.bind(port, "127.0.0.1"), "listening");
    const probe = createServer().listen(port, "127.0.0.1");
    await once(probe, "listening");
    await once(probe.close(), "close");
    return true;
  } catch {
    lock.close();
    return false;
  }
}
