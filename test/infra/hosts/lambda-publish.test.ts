import { readFileSync } from "node:fs";
import { unzipSync } from "fflate";
import { afterAll, afterEach, beforeAll, beforeEach, expect, test, vi } from "vitest";
import { HOSTS } from "../../../infra/hosts/index.ts";
import { startAws } from "../../support/aws.ts";
import { createProject, SECRET } from "../../support/project.ts";

const URL = "https://abc123.lambda-url.ap-south-1.on.aws";
const secrets = { POSTERN_SECRET: SECRET, POSTERN_SECRET_PREVIOUS: "" };
let aws, project, target;

beforeAll(async () => {
  project = await createProject({
    "postern.config.ts": `export default { endpoints: { prod: { url: "${URL}", host: "lambda" } }, clusters: { a: {} } };`,
  });
  await project.must(["build"]);
});
afterAll(() => project.remove());
beforeEach(async () => {
  aws = await startAws();
  for (const [name, value] of Object.entries(aws.env)) vi.stubEnv(name, value);
  target = aws.functions["postern-shop-prod"] = { url: `${URL}/`, variables: { OTHER: "kept" } };
});
afterEach(() => {
  aws.stop();
  vi.unstubAllEnvs();
});

const publish = (endpoint = {}) =>
  HOSTS.lambda.publish({
    root: project.root,
    project: "shop",
    endpoint: { name: "prod", url: URL, ...endpoint },
    secrets,
  });
const changes = () => aws.calls.map(({ name }) => name).filter((name) => /^put/i.test(name));

test("the secrets join the function's variables, and then the code follows, in the URL's region", async () => {
  await publish();
  expect(changes()).toEqual(["PUT configuration", "PUT code"]);
  expect(target).toMatchObject({ status: "Successful", variables: { OTHER: "kept", ...secrets } });
  expect(Buffer.from(unzipSync(target.zip)["index.mjs"])).toEqual(
    readFileSync(project.path(".postern/lambda/index.mjs")),
  );
  expect(new Set(aws.calls.map(({ region }) => region))).toEqual(new Set(["ap-south-1"]));
  await publish();
  expect(changes()).toEqual(["PUT configuration", "PUT code", "PUT code"]);
});

test("a secret that has no value yet gets one, and the variables get none", async () => {
  target.variables = { POSTERN_SECRETS_ID: "postern" };
  aws.secrets.postern = undefined;
  await publish();
  expect(changes()).toEqual(["PutSecretValue", "PUT code"]);
  expect(JSON.parse(aws.secrets.postern)).toEqual(secrets);
});

test("an ARN names the function and its region, and an update in progress is waited for", async () => {
  const other = (aws.functions.other = { variables: secrets, status: "InProgress" });
  setTimeout(() => (other.status = "Successful"), 300);
  await publish({
    url: "https://admission.example.com",
    function: "arn:aws:lambda:us-west-2:123456789012:function:other",
  });
  expect([other.zip.length > 0, aws.calls[0].region]).toEqual([true, "us-west-2"]);
});

test.each([
  [
    { url: "https://xyz.lambda-url.ap-south-1.on.aws/" },
    `its URL is https://xyz.lambda-url.ap-south-1.on.aws/, and`,
  ],
  [{ isEncrypted: true }, "its variables cannot be read: KMS access was denied"],
  [{ variables: { POSTERN_SECRETS_ID: "plain" } }, "the secret plain: it must be a JSON object"],
])("a function with %j is left as it is", async (fields, message) => {
  aws.secrets.plain = "somebody's password";
  Object.assign(target, fields);
  await expect(publish()).rejects.toThrow(message);
  expect(changes()).toEqual([]);
});

test("a missing function and a failed update are errors", async () => {
  await expect(publish({ name: "canary" })).rejects.toThrow(
    /postern-shop-canary: .*set endpoints.canary.function/,
  );
  target.fails = true;
  await expect(publish()).rejects.toThrow("the update failed: the code is too large");
});
