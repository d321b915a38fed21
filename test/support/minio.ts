import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { AwsClient } from "aws4fetch";
import { waitFor } from "../../infra/base/wait.ts";
import { startDaemon } from "../../infra/tools/sandbox/daemon.ts";
import { freePort } from "../../infra/tools/sandbox/ports.ts";
import { DUMMY_AWS } from "./lambda.ts";

/** A real MinIO with one bucket. `env` points a function at it. */
export async function startMinio() {
  const { AWS_ACCESS_KEY_ID: accessKeyId, AWS_SECRET_ACCESS_KEY: secretAccessKey } = DUMMY_AWS;
  const folder = mkdtempSync(join(tmpdir(), "postern-minio-"));
  const address = `127.0.0.1:${await freePort()}`;
  const daemon = startDaemon("minio", ["server", "--quiet", `--address=${address}`, join(folder, "data")], {
    logFile: join(folder, "log"),
    env: {
      PATH: process.env.PATH,
      HOME: folder,
      MINIO_ROOT_USER: accessKeyId,
      MINIO_ROOT_PASSWORD: secretAccessKey,
      MINIO_BROWSER: "off",
      MINIO_UPDATE: "off",
    },
  });
  const client = new AwsClient({ accessKeyId, secretAccessKey, service: "s3", retries: 0 });
  const createBucket = () =>
    client.fetch(`http://${address}/facts`, { method: "PUT" }).then(
      ({ ok }) => ok,
      () => false,
    );
  if (!(await waitFor(createBucket, { timeoutMs: 30_000 }))) throw new Error(daemon.lastWords());
  return {
    env: { ...DUMMY_AWS, AWS_ENDPOINT_URL_S3: `http://${address}`, POSTERN_FACTS_BUCKET: "facts" },
    async stop() {
      await daemon.stop();
      rmSync(folder, { recursive: true, force: true });
    },
  };
}
