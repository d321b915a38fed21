import { join } from "node:path";
import { unique } from "../../shared/values/collections.ts";

/** What `--admission-control-config-file` needs for the API server to send `token` to the function at each of `urls`. */
export function bearerFiles(urls: readonly string[], token: string, folder: string): Record<string, object> {
  const apiVersion = "apiserver.config.k8s.io/v1";
  const configuration = {
    apiVersion,
    kind: "WebhookAdmissionConfiguration",
    kubeConfigFile: join(folder, "postern.kubeconfig"),
  };
  // The API server looks the user up by `host:port`, and for the default port by the bare host too.
  const names = urls
    .map((url) => new URL(url))
    .flatMap(({ hostname, port }) => (port === "" ? [`${hostname}:443`, hostname] : [`${hostname}:${port}`]));
  return {
    "admission.yaml": {
      apiVersion,
      kind: "AdmissionConfiguration",
      plugins: ["MutatingAdmissionWebhook", "ValidatingAdmissionWebhook"].map((name) => ({
        name,
        configuration,
      })),
    },
    "postern.kubeconfig": {
      apiVersion: "v1",
      kind: "Config",
      users: unique(names).map((name) => ({ name, user: { token } })),
    },
  };
}
