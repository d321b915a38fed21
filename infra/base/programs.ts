import { existsSync } from "node:fs";
import { delimiter, join } from "node:path";
import { Failure } from "./failure.ts";
import { PACKAGE_ROOT } from "./installation.ts";

const CONDA_PACKAGES = {
  cosign: "cosign",
  crane: "crane",
  etcd: "etcd",
  "kube-apiserver": "kubernetes-server",
  "kube-controller-manager": "kubernetes-server",
  "kube-scheduler": "kubernetes-server",
  kubectl: "kubernetes-client",
  opa: "opa",
};

export type Program = keyof typeof CONDA_PACKAGES;

/** Looks on PATH, then in the folder that `npm start` fills in a checkout. */
export function findProgram(name: Program): string | undefined {
  const folders = [...(process.env.PATH ?? "").split(delimiter), join(PACKAGE_ROOT, ".tools", "bin")];
  return folders
    .filter((folder) => folder !== "")
    .map((folder) => join(folder, name))
    .find((path) => existsSync(path));
}

export function requireProgram(name: Program): string {
  const path = findProgram(name);
  if (path !== undefined) return path;
  throw new Failure(
    `${name} is not on PATH; install it, for example with: micromamba install -c conda-forge ${CONDA_PACKAGES[name]}`,
  );
}
