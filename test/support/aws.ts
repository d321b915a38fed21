// Stands in for the calls of Lambda's and Secrets Manager's APIs that Postern makes, as their references give them.

import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { createServer } from "node:http";
import { text } from "node:stream/consumers";
import { DUMMY_AWS } from "./lambda.ts";

const UPDATE_MS = 200;

const refuse = (status, type, message) => Promise.reject({ status, type, message });

/** `functions` and `secrets` are by name, for the test to fill. A function's `onUpdate` hears of each change. */
export async function startAws() {
  const aws = { functions: {}, secrets: {}, calls: [] };

  const configurationOf = ({ revision, variables, status = "Successful", isEncrypted }) => ({
    State: "Active",
    LastUpdateStatus: status,
    LastUpdateStatusReason: status === "Failed" ? "the code is too large" : undefined,
    RevisionId: revision ?? "first",
    Environment: isEncrypted ? { Error: { Message: "KMS access was denied" } } : { Variables: variables },
  });

  function update(one, { RevisionId }, change) {
    if (one.status === "InProgress")
      return refuse(409, "ResourceConflictException", "An update is in progress");
    if (RevisionId !== undefined && RevisionId !== (one.revision ?? "first"))
      return refuse(412, "PreconditionFailedException", "The Revision Id provided does not match");
    Object.assign(one, { status: "InProgress", revision: randomUUID() });
    setTimeout(() => {
      if (!one.fails) Object.assign(one, change).onUpdate?.(one);
      Object.assign(one, { status: one.fails ? "Failed" : "Successful", revision: randomUUID() });
    }, UPDATE_MS);
    return configurationOf(one);
  }

  function lambda(method, url, input) {
    const [, date, name, part] = /^\/([\d-]+)\/functions\/([^/]+)\/(\w+)$/.exec(url);
    const one = aws.functions[decodeURIComponent(name).replace(/^arn:.*:function:/, "")];
    if (!one) return refuse(404, "ResourceNotFoundException", `Function not found: ${name}`);
    switch (`${method} ${date} ${part}`) {
      case "GET 2015-03-31 configuration":
        return configurationOf(one);
      case "GET 2021-10-31 url":
        return { FunctionUrl: one.url, AuthType: "NONE" };
      case "PUT 2015-03-31 configuration":
        return update(one, input, { variables: input.Environment.Variables });
      case "PUT 2015-03-31 code":
        return update(one, input, { zip: Buffer.from(input.ZipFile, "base64") });
      default:
        return refuse(403, "AccessDeniedException", `no such call: ${method} ${url}`);
    }
  }

  function secretsManager(action, { SecretId, SecretString }) {
    if (action === "PutSecretValue" && SecretId in aws.secrets) aws.secrets[SecretId] = SecretString;
    if (aws.secrets[SecretId] === undefined)
      return refuse(400, "ResourceNotFoundException", "Secrets Manager can't find the specified secret");
    return action === "GetSecretValue"
      ? { SecretString: aws.secrets[SecretId] }
      : { VersionId: randomUUID() };
  }

  const server = createServer(async (request, response) => {
    const { method, url, headers } = request;
    const input = JSON.parse((await text(request)) || "{}");
    const action = headers["x-amz-target"]?.replace("secretsmanager.", "");
    const [, region, service] = /Credential=dummy-key\/\d+\/(.*?)\/(.*?)\//.exec(headers.authorization) ?? [];
    aws.calls.push({ name: action ?? `${method} ${url.split("/").at(-1)}`, region });
    try {
      if (service !== (action ? "secretsmanager" : "lambda"))
        await refuse(403, "InvalidSignatureException", "unsigned");
      response.end(
        JSON.stringify(await (action ? secretsManager(action, input) : lambda(method, url, input))),
      );
    } catch ({ status = 500, type, message }) {
      response
        .writeHead(status, { "x-amzn-errortype": String(type) })
        .end(JSON.stringify({ __type: type, message }));
    }
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  const url = `http://127.0.0.1:${server.address().port}`;
  const stop = () => server.close().closeAllConnections();
  return Object.assign(aws, { env: { ...DUMMY_AWS, AWS_ENDPOINT_URL: url }, stop, [Symbol.dispose]: stop });
}
