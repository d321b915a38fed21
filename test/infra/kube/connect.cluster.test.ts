import { execFile } from "node:child_process";
import { once } from "node:events";
import { mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { createServer } from "node:http";
import { connect as connectTcp } from "node:net";
import { delimiter, join } from "node:path";
import { pipeline } from "node:stream";
import { promisify } from "node:util";
import { afterAll, afterEach, beforeAll, describe, expect, onTestFinished, test, vi } from "vitest";
import { findProgram } from "../../../infra/base/programs.ts";
import { connect } from "../../../infra/kube/connect.ts";
import { startControlPlane } from "../../../infra/tools/sandbox/control-plane.ts";

const path = "/apis/authentication.k8s.io/v1/selfsubjectreviews";
const body = { apiVersion: "authentication.k8s.io/v1", kind: "SelfSubjectReview" };

describe.skipIf(!["etcd", "kube-apiserver", "kubectl"].every((name) => findProgram(name)))(
  "kubeconfigs",
  () => {
    let plane, folder;
    beforeAll(async () => {
      plane = await startControlPlane({ users: { ann: [], bob: [] } });
      folder = join(plane.directory, "kubeconfigs");
      mkdirSync(folder);
      write("ca.crt", readFileSync(plane.tls.cert, "utf8"));
      write("review.json", body);
    });
    afterEach(() => vi.unstubAllEnvs());
    afterAll(() => plane.stop());

    function write(name, content) {
      const text = typeof content === "string" ? content : JSON.stringify(content);
      writeFileSync(join(folder, name), text, { mode: 0o700 });
      return join(folder, name);
    }
    const tokenOf = (name) => JSON.parse(readFileSync(plane.kubeconfigOf(name), "utf8")).users[0].user.token;
    const configOf = (user, { name = "main", cluster = {} } = {}) => ({
      clusters: [{ name, cluster: { server: plane.url, "certificate-authority": "ca.crt", ...cluster } }],
      users: [{ name, user }],
      contexts: [{ name, context: { cluster: name, user: name } }],
      "current-context": name,
    });
    const userOf = async (api) => (await api.call({ method: "POST", path, body })).status.userInfo.username;

    /** Both Postern and kubectl must be taken for this user. */
    async function expectUser(name, ...files) {
      vi.stubEnv("KUBECONFIG", files.join(delimiter));
      const args = ["create", "--raw", path, "-f", join(folder, "review.json")];
      const { stdout } = await promisify(execFile)("kubectl", args);
      expect([JSON.parse(stdout).status.userInfo.username, await userOf(await connect({}))]).toEqual([
        name,
        name,
      ]);
    }

    test("the first file wins, and missing or empty ones are skipped", async () => {
      const ann = write("ann", configOf({ token: tokenOf("ann") }));
      const bob = write("bob", configOf({ token: tokenOf("bob") }));
      const other = write("other", configOf({ token: tokenOf("bob") }, { name: "other" }));
      await expectUser("ann", join(folder, "missing"), "", write("empty", ""), ann, bob, ann, other);
      await expectUser(
        "bob",
        write("choice", "current-context: other\nclusters: [{ name: unused }]"),
        ann,
        other,
      );
    });

    test("a tokenFile is beside its kubeconfig, wins over a token, and may be rotated", async () => {
      write("token", `${tokenOf("ann")}\n`);
      await expectUser("ann", write("both", configOf({ tokenFile: "token", token: tokenOf("bob") })));
      await expectUser("ann", write("file", configOf({ tokenFile: "token" })));
      const api = await connect({});
      await userOf(api);
      write("token", tokenOf("bob"));
      expect(await userOf(api)).toBe("bob");
    });

    test("a tokenFile that is missing is an error, and not an anonymous request", async () => {
      const api = await connect({ kubeconfig: write("lost", configOf({ tokenFile: "nowhere" })) });
      await expect(userOf(api)).rejects.toThrow(/cannot read .*nowhere/);
    });

    test("a plugin's path is relative to its kubeconfig", async () => {
      const apiVersion = "client.authentication.k8s.io/v1";
      const credential = { apiVersion, kind: "ExecCredential", status: { token: tokenOf("bob") } };
      write("login", `#!/bin/sh\necho '${JSON.stringify(credential)}'\n`);
      const exec = { apiVersion, command: "./login", interactiveMode: "Never" };
      await expectUser("bob", write("plugin", configOf({ exec })));
    });

    test("after a 401, the kubeconfig is read again, but its credentials go to no other server", async () => {
      const api = await connect({ kubeconfig: write("rotated", configOf({ token: "revoked" })) });
      await expect(userOf(api)).rejects.toThrow("Unauthorized");
      write("rotated", configOf({ token: tokenOf("ann") }, { cluster: { server: `${plane.url}/other` } }));
      await expect(userOf(api)).rejects.toThrow("now names another server");
      write("rotated", configOf({ token: tokenOf("bob") }));
      expect(await userOf(api)).toBe("bob");
    });

    test("a plugin that once printed nonsense is run again", async () => {
      const apiVersion = "client.authentication.k8s.io/v1";
      const prints = (value) => write("moody", `#!/bin/sh\necho '${JSON.stringify(value)}'\n`);
      const exec = { apiVersion, command: prints({}), interactiveMode: "Never" };
      const api = await connect({ kubeconfig: write("moods", configOf({ exec })) });
      await expect(userOf(api)).rejects.toThrow("no credentials");
      prints({ apiVersion, kind: "ExecCredential", status: { token: tokenOf("bob") } });
      expect(await userOf(api)).toBe("bob");
    });

    test("a pod without a kubeconfig uses its service account, whose token is rotated", async () => {
      vi.stubEnv("KUBECONFIG", join(folder, "missing"));
      vi.stubEnv("KUBERNETES_SERVICE_HOST", "127.0.0.1");
      vi.stubEnv("KUBERNETES_SERVICE_PORT", new URL(plane.url).port);
      write("token", tokenOf("ann"));
      const api = await connect({}, folder);
      expect([api.context, await userOf(api)]).toEqual(["inClusterContext", "ann"]);
      write("token", tokenOf("bob"));
      expect(await userOf(api)).toBe("bob");
      await expect(connect({ context: "prod" }, folder)).rejects.toThrow('no context "prod"');
      vi.stubEnv("KUBECONFIG", write("own", configOf({ token: tokenOf("ann") })));
      expect(await userOf(await connect({}, folder))).toBe("ann");
    });

    test("a file that cannot be parsed is not quoted", async () => {
      const kubeconfig = write("broken", "users: [{ user: { token: hunter2 }\n");
      const { message } = await connect({ kubeconfig }).catch((error) => error);
      expect(message).toMatch(/broken:\d+/);
      expect(message).not.toContain("hunter2");
    });

    test("HTTPS_PROXY carries the requests", async () => {
      const tunnels = [];
      const proxy = createServer().on("connect", (request, socket) => {
        tunnels.push(request.url);
        socket.write("HTTP/1.1 200 OK\r\n\r\n");
        pipeline(socket, connectTcp(Number(new URL(plane.url).port), "127.0.0.1"), socket, () => {});
      });
      await once(proxy.listen(0, "127.0.0.1"), "listening");
      onTestFinished(() => void proxy.close());
      vi.stubEnv("HTTPS_PROXY", `127.0.0.1:${proxy.address().port}`);
      vi.stubEnv("NO_PROXY", "other.test");
      // Only the proxy is told this name.
      const cluster = { server: "https://cluster.test:6443", "tls-server-name": "localhost" };
      await expectUser("ann", write("proxied", configOf({ token: tokenOf("ann") }, { cluster })));
      expect(new Set(tunnels)).toEqual(new Set(["cluster.test:6443"]));
    });
  },
);
