import { Failure } from "./failure.ts";

/** wrangler and the Kubernetes client both crash obscurely on an older Node. */
export function requireCurrentNode(purpose: string): void {
  const [major = 0, minor = 0] = process.versions.node.split(".").map(Number);
  if (major > 22 || (major === 22 && minor >= 19)) return;
  throw new Failure(`${purpose} needs Node 22.19 or later; this is Node ${process.versions.node}`);
}
