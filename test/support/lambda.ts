// Stands in for a function URL and for the Runtime API behind it. Each instance is AWS's real runtime client.

import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { appendFileSync, readFileSync } from "node:fs";
import { createServer } from "node:http";
import { createServer as createTlsServer } from "node:https";
import { join } from "node:path";
import { buffer, text } from "node:stream/consumers";
import { PACKAGE_ROOT } from "../../infra/base/installation.ts";
import { startDaemon } from "../../infra/tools/sandbox/daemon.ts";

/** `npm run test:hosts` installs it. */
const RUNTIME_CLIENT = join(PACKAGE_ROOT, ".tools/lambda/node_modules/aws-lambda-ric/index.mjs");
const MAX_PAYLOAD_BYTES = 6 * 1024 * 1024;

export const DUMMY_AWS = {
  AWS_REGION: "eu-west-1",
  AWS_ACCESS_KEY_ID: "dummy-key",
  AWS_SECRET_ACCESS_KEY: "dummy-secret",
  AWS_EC2_METADATA_DISABLED: "true",
};

/** The event's text. It escapes as Go does, which is the largest that it can be. */
export function eventFor({ method, url, headers }, body, sourceIp = "127.0.0.1") {
  const [rawPath, rawQueryString = ""] = url.split("?");
  const isText = /^(application\/json|text\/)/.test(headers["content-type"] ?? "");
  const event = {
    version: "2.0",
    routeKey: "$default",
    rawPath,
    rawQueryString,
    headers,
    requestContext: {
      http: { method, path: rawPath, protocol: "HTTP/1.1", sourceIp },
      timeEpoch: Date.now(),
    },
    body: body.length > 0 ? body.toString(isText ? "utf8" : "base64") : undefined,
    isBase64Encoded: body.length > 0 && !isText,
  };
  return JSON.stringify(event).replace(/[<>&]/g, (one) => `\\u00${one.charCodeAt(0).toString(16)}`);
}

/** One process, which takes one event at a time. `invoke` gives the result's text, or undefined for an error. */
export async function startInstance(folder, env, logFile) {
  let asking = Promise.withResolvers();
  let answer;
  const api = createServer({ noDelay: true, keepAliveTimeout: 0 }, async (request, response) => {
    if (request.url.endsWith("/next")) return asking.resolve(response);
    const body = await text(request);
    response.writeHead(202, { "content-length": 0 }).end();
    if (request.url.endsWith("/error")) appendFileSync(logFile, `${body}\n`);
    answer?.resolve(request.url.endsWith("/response") ? body : undefined);
  });
  await once(api.listen(0, "127.0.0.1"), "listening");
  const daemon = startDaemon(process.execPath, [RUNTIME_CLIENT], {
    logFile,
    env: {
      ...DUMMY_AWS,
      ...env,
      AWS_LAMBDA_RUNTIME_API: `127.0.0.1:${api.address().port}`,
      LAMBDA_TASK_ROOT: folder,
      _HANDLER: "index.handler",
      AWS_LAMBDA_FUNCTION_NAME: "test",
      AWS_LAMBDA_FUNCTION_VERSION: "$LATEST",
      AWS_LAMBDA_FUNCTION_MEMORY_SIZE: "1769",
      AWS_LAMBDA_LOG_GROUP_NAME: "/aws/lambda/test",
      AWS_LAMBDA_LOG_STREAM_NAME: "test",
    },
  });
  void daemon.exited.then(() => {
    answer?.resolve(undefined);
    api.close().closeAllConnections();
  });

  function invoke(event) {
    answer = Promise.withResolvers();
    void asking.promise.then((response) => {
      asking = Promise.withResolvers();
      response.writeHead(200, {
        "content-type": "application/json",
        "content-length": Buffer.byteLength(event),
        "lambda-runtime-aws-request-id": randomUUID(),
        "lambda-runtime-deadline-ms": Date.now() + 30_000,
        "lambda-runtime-invoked-function-arn": "arn:aws:lambda:eu-west-1:123456789012:function:test",
      });
      response.end(event);
    });
    return answer.promise;
  }
  return { daemon, invoke, [Symbol.asyncDispose]: () => daemon.stop() };
}

/** Starts instances as they are needed. `load` gives later events to other code or variables. */
export async function startFunctionUrl(
  project,
  port,
  env,
  { folder = project.path(".postern/lambda") } = {},
) {
  const logFile = project.path(`lambda-${randomUUID()}.log`);
  appendFileSync(logFile, "");
  const all = [];
  let version = { folder, env, idle: [] };

  async function invoke(event) {
    const { folder, env, idle } = version;
    const instance = idle.pop() ?? (await startInstance(folder, env, logFile));
    if (!all.includes(instance)) all.push(instance);
    const result = await instance.invoke(event);
    if (result !== undefined) idle.push(instance);
    return result;
  }

  const server = createTlsServer({ cert: project.cert, key: project.key }, async (request, response) => {
    const body = await buffer(request).catch(() => Buffer.alloc(0));
    const event = eventFor(request, body, request.socket.remoteAddress);
    if (Buffer.byteLength(event) > MAX_PAYLOAD_BYTES) return response.writeHead(413).end("Request too long");
    const result = await invoke(event);
    if (result === undefined || Buffer.byteLength(result) > MAX_PAYLOAD_BYTES)
      return response.writeHead(502).end("Internal Server Error");
    const { statusCode, headers, body: answer } = JSON.parse(result);
    // The connection is AWS's own.
    delete headers.connection;
    response.writeHead(statusCode, headers).end(answer);
  });
  server.keepAliveTimeout = 120_000;
  await once(server.listen(port, "127.0.0.1"), "listening");
  return {
    output: () => readFileSync(logFile, "utf8"),
    load: (folder, env) => void (version = { folder, env, idle: [] }),
    instances: all,
    async stop() {
      server.close().closeAllConnections();
      await Promise.all(all.map(({ daemon }) => daemon.stop()));
    },
  };
}
