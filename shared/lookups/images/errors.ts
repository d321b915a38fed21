import { HandlerError } from "../../values/errors.ts";

/** Only `unreachable` is an outage. The others are about the image, and its author may have caused them. */
export type RegistryFault = "unreachable" | "denied" | "absent" | "invalid";

export class RegistryError extends HandlerError {
  readonly fault: RegistryFault;

  constructor(fault: RegistryFault, summary: string, detail?: string) {
    super(summary, detail);
    this.fault = fault;
  }
}

/** Goes by the field, since a command and a project's bundle each have a copy of the class. */
export function registryFaultOf(error: unknown): RegistryFault | undefined {
  return (error as Partial<RegistryError> | undefined)?.fault;
}

export function unreachable(registry: string, cause: string): RegistryError {
  return new RegistryError("unreachable", `the registry ${registry} is unreachable: ${cause}`);
}

export function invalid(registry: string, cause: string): RegistryError {
  return new RegistryError("invalid", `the registry ${registry} gave an unusable answer: ${cause}`);
}
