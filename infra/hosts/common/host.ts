import { type Endpoint } from "../../project/endpoints.ts";
import type { Project } from "../../project/project.ts";

/** A place where the function can run. */
export interface HostDescriptor {
  /** Writes the function into a folder of the project. */
  build(project: Project, folder: string): Promise<Output[]>;
  /** Puts what was built into service. A host without it is published by the operator's own command. */
  publish?(publication: Publication): Promise<void>;
  /** The binding, variable or folder in which the function keeps synced facts. */
  factsAt: string;
  /** Built only for a project that has an endpoint there. */
  isBuiltOnDemand?: boolean;
}

/** The build in the project's output folder, on its way to one endpoint. */
export interface Publication {
  root: string;
  project: string;
  endpoint: Endpoint;
  version: string;
  secrets: Record<string, string>;
}

export interface Output {
  path: string;
  bytes: number;
}

export const OUTPUT_FOLDER = ".postern";
