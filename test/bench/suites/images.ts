// Pinning and verifying, with the registry 20 ms away. A creation is its two reviews, one after the other.

import assert from "node:assert/strict";
import { setTimeout as sleep } from "node:timers/promises";
import { reviewOf } from "../../support/app.ts";
import { ISSUER, LAYOUTS, startCosign } from "../../support/cosign.ts";
import { pod } from "../../support/objects.ts";
import { startFront, startRegistry } from "../../support/registry.ts";
import { askOnce, compareCpu, encodeRequest } from "../load.ts";
import { figure, ratio, table } from "../report.ts";
import { buildFloor, buildProject, configSource, RUNTIMES, startServer } from "../servers.ts";
import { capturedReviews, SMALL } from "../workloads.ts";

const SUBJECT = "https://ci.example.com/release";
const SIGNERS = { key: { key: "ours" }, keyless: { subject: SUBJECT } };
const ROUNDS = 7;

const median = (times) => times.sort((left, right) => left - right)[times.length >> 1];

async function timed(work) {
  const startedAt = performance.now();
  await work();
  return performance.now() - startedAt;
}

async function create(server, paths, images) {
  const ask = async (path, all) => {
    const containers = all.map((image, at) => ({ name: `c${at}`, image }));
    const body = JSON.stringify(reviewOf(pod({ spec: { containers } })));
    return (await askOnce(server, encodeRequest(path, body))).response;
  };
  const pinned = JSON.parse(atob((await ask(paths.mutate, images)).patch)).map(({ value }) => value);
  const { allowed, status } = await ask(paths.validate, pinned);
  assert.ok(allowed, status?.message);
  return pinned;
}

export async function run() {
  const [registry, cosign] = await Promise.all([startRegistry(), startCosign()]);
  using front = await startFront(registry);
  const key = await cosign.generateKey("ours");
  const cases = Object.keys(SIGNERS).flatMap((signer) => LAYOUTS.map((layout) => ({ signer, layout })));
  const repositoryOf = ({ signer, layout }, number) => `${signer}/${layout}-${number}`;
  const publish = async (one) => {
    for (let number = 0; number < ROUNDS * 9; number++) {
      const repository = repositoryOf(one, number);
      const { digest } = await registry.push(repository);
      await cosign.sign(`${front.host}/${repository}@${digest}`, {
        layout: one.layout,
        ...SIGNERS[one.signer],
      });
    }
  };
  await Promise.all(cases.map(publish));
  front.intercept = () => sleep(20);
  const common = (name) => ({ name, images: [`${front.host}/${name}`], screen: false });
  const options = [
    { ...common("key"), keys: [key] },
    {
      ...common("keyless"),
      keyless: [{ issuer: ISSUER, subject: SUBJECT }],
      trustedRoot: cosign.trustedRoot,
    },
  ];
  const project = await buildProject(
    configSource(options.map((one) => `handlers.verifyImages(${JSON.stringify(one)})`).join()),
  );

  const imagesOf = (one, first, count) =>
    Array.from({ length: count }, (_, at) => `${front.host}/${repositoryOf(one, first + at)}:1`);
  const cosignVerifies = ({ signer, layout }) =>
    cosign.run(
      "verify",
      ...(signer === "key"
        ? ["--key", "ours.pub", "--insecure-ignore-tlog"]
        : ["--certificate-identity", SUBJECT, "--certificate-oidc-issuer", ISSUER]),
      ...(layout === "bundle"
        ? ["--trusted-root", "root.json"]
        : ["--new-bundle-format=false", "--rekor-url", cosign.url]),
      ...imagesOf({ signer, layout }, 0, 1),
    );

  const cold = [];
  const warm = [];
  for (const runtime of RUNTIMES) {
    await using server = await startServer(runtime, project);
    for (const one of cases) {
      const times = { single: [], eight: [], cosign: [] };
      for (let round = 0; round < ROUNDS; round++) {
        times.single.push(await timed(() => create(server, project.paths, imagesOf(one, round * 9, 1))));
        times.eight.push(await timed(() => create(server, project.paths, imagesOf(one, round * 9 + 1, 8))));
        if (round < 3) times.cosign.push(await timed(() => cosignVerifies(one)));
      }
      const [single, eight, byCosign] = Object.values(times).map(median);
      const figures = [single, eight, byCosign].map(figure);
      cold.push([
        runtime,
        `${one.signer}, ${one.layout}`,
        ...figures,
        ratio(eight, single),
        ratio(single, byCosign),
      ]);
    }

    const [verified] = await create(server, project.paths, imagesOf(cases.at(-1), 0, 1));
    const body = String((await capturedReviews())[SMALL]).replace(
      /"image":"[^"]*"/g,
      `"image":"${verified}"`,
    );
    await using floor = await startServer(runtime, await buildFloor());
    const requests = [encodeRequest(project.paths.validate, body)];
    assert.ok((await askOnce(server, requests[0])).response.allowed);
    front.requests.length = 0;
    const [base, cpu] = await compareCpu([
      { server: floor, requests: [encodeRequest("/", body)] },
      { server, requests },
    ]);
    warm.push([runtime, figure(cpu), figure(base), ratio(cpu, base), front.requests.length]);
  }
  table(
    "Images that have not been seen, ms",
    ["Runtime", "Signed", "One", "Eight", "cosign verify", "Eight ÷ one", "One ÷ cosign"],
    cold,
  );
  table("A verified digest", ["Runtime", "CPU µs", "Floor µs", "× floor", "Registry requests"], warm);
  cosign.stop();
  await registry.stop();
}
