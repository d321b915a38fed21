import type * as k8s from "@kubernetes/client-node";
import type { KindModels } from "./generated/kind-models.ts";

/** A client model as it travels: times are strings, and `from` and `default` keep their names. */
export type Wire<T> = T extends Date
  ? string
  : T extends readonly (infer Item)[]
    ? Wire<Item>[]
    : T extends object
      ? Fields<T>
      : T;

/** It has a name so that a type error gives that, and not every field of a pod. */
export type Fields<Model> = {
  [Key in keyof Model as Key extends `_${infer Name}` ? Name : Key]: Wire<Model[Key]>;
};

export type ObjectMeta = Wire<k8s.V1ObjectMeta>;
export type PodSpec = Wire<k8s.V1PodSpec>;
export type PodTemplate = Wire<k8s.V1PodTemplateSpec>;
export type Container = Wire<k8s.V1Container>;
export type Volume = Wire<k8s.V1Volume>;
export type LabelSelector = Wire<k8s.V1LabelSelector>;
export type Labels = Record<string, string>;

export type KubernetesObject = {
  apiVersion: string;
  kind: string;
  metadata: ObjectMeta;
};

/** An object of a kind that has no type. */
export type UnknownObject = KubernetesObject & Record<string, unknown>;

/** What `kubectl exec` and `kubectl attach` send in place of an object. */
export interface StreamOptions {
  container?: string;
  command?: string[];
  stdin?: boolean;
  stdout?: boolean;
  stderr?: boolean;
  tty?: boolean;
}

export type KindName = keyof KindModels;

type KindField<Name> = Name extends `${string}/${string}` ? string : Name;

/** The API server always sends `metadata`, and `spec` where a kind has one. */
type Admitted<Model, Name> = Omit<Model, "apiVersion" | "kind" | "metadata" | "spec"> &
  Required<Pick<Model, "spec" & keyof Model>> &
  KubernetesObject & { kind: KindField<Name> };

/** The type of a built-in kind's objects. A union of kinds is told apart by `kind`. */
export type BuiltIn<Name extends KindName> = Name extends "Pod/exec" | "Pod/attach"
  ? StreamOptions
  : Name extends `${string}/${"proxy" | "portforward"}`
    ? Record<string, unknown>
    : Admitted<Wire<KindModels[Name]>, Name>;

export type Pod = BuiltIn<"Pod">;

export function groupOf(apiVersion: string): { group: string; version: string } {
  const slash = apiVersion.indexOf("/");
  return { group: apiVersion.slice(0, Math.max(slash, 0)), version: apiVersion.slice(slash + 1) };
}

export function apiVersionOf({ group, version }: { group: string; version: string }): string {
  return group === "" ? version : `${group}/${version}`;
}

export function controllerOf(metadata: ObjectMeta | undefined): Wire<k8s.V1OwnerReference> | undefined {
  return metadata?.ownerReferences?.find(({ controller }) => controller);
}
