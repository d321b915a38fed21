import * as builtIn from "postern/handlers";
import { afterEach, expect, test, vi } from "vitest";
import { TRUE } from "../../../../infra/manifests/screens/logic/formula.ts";
import { inputFor } from "../../../../infra/manifests/screens/logic/input.ts";
import { deriveFromCode } from "../../../../infra/manifests/screens/typescript/derive.ts";
import { tried } from "../../../../infra/manifests/screens/typescript/trial.ts";
import { validator } from "../../../../shared/admission/handler.ts";
import { createProject } from "../../../support/project.ts";
import { diceOf } from "../../../support/screens/dice.ts";
import { anyProject, compile } from "../../../support/screens/handlers.ts";
import { hooksOf } from "../../../support/screens/trial.ts";

const POD = inputFor("Pod", false);
const CLUSTER = { name: "test", endpoint: "default", labels: {} };

const screenOf = (handler) => deriveFromCode(handler, POD, CLUSTER).formula;
const refusing = (isRefused) =>
  validator({
    name: "strict",
    match: { kinds: ["Pod"] },
    validate: async (pod) => (isRefused(pod) ? [{ message: "no" }] : []),
  });

function captureNotes() {
  const notes = [];
  vi.spyOn(process.stderr, "write").mockImplementation((text) => notes.push(text) > 0);
  return notes;
}

afterEach(() => vi.restoreAllMocks());

test.for([
  ["a bound", refusing((pod) => pod.spec.priority > 5), refusing((pod) => pod.spec.priority >= 5)],
  [
    "an absent field",
    refusing((pod) => pod.spec.containers.some((one) => one.securityContext?.runAsNonRoot === false)),
    refusing((pod) => pod.spec.containers.some((one) => one.securityContext?.runAsNonRoot !== true)),
  ],
  [
    "an error",
    refusing((pod) => pod.metadata.labels?.team === "a"),
    refusing((pod) => pod.metadata.labels.team === "a"),
  ],
  ["a level", builtIn.podSecurity({ level: "baseline" }), builtIn.podSecurity({ level: "restricted" })],
  [
    "an edit",
    builtIn.scheduling({ nodeSelector: { a: "b" } }),
    builtIn.scheduling({ nodeSelector: { a: "b", c: "d" } }),
  ],
])("a screen that is wrong about %s is dropped, with one note", ([, lenient, strict]) => {
  const notes = captureNotes();
  const right = screenOf(strict);
  expect(tried(right, strict, POD, CLUSTER)).toBe(right);
  for (const formula of [screenOf(lenient), right])
    expect(tried(formula, strict, POD, CLUSTER).obstacle?.construct).toBe("a screen that failed its trial");
  expect(notes).toEqual([expect.stringContaining(`handler "${strict.name}" is not screened`)]);
});

test("a loop over its own variable throws, and its screen knows", () => {
  const handler = compile(`return validator({ name: "early", match: { kinds: ["Pod"] }, validate() {
    const one = []; for (const one of one); return [];
  } })`);
  expect(screenOf(handler)).toBe(TRUE);
});

test("no generated handler loses its screen", () => {
  const notes = captureNotes();
  const dice = diceOf(Number(process.env.SCREEN_SEED ?? 1));
  const hooks = Array.from({ length: Number(process.env.SCREEN_PROJECTS ?? 40) }, () =>
    hooksOf(anyProject(dice)),
  );
  expect(hooks.flat().length).toBeGreaterThan(30);
  expect(notes).toEqual([]);
});

test("manifests says which screen it dropped", async () => {
  // The screen comes from `edit`, which here is not what runs.
  using project = await createProject({
    "postern.config.ts": `import { defineConfig, pureMutator, withValue } from "postern";
      const rewrite = Object.assign((pod) => withValue(pod, ["spec", "hostname"], "a"), { edit() {} });
      export default defineConfig({
        url: "https://127.0.0.1:1",
        clusters: { test: {} },
        handlers: [pureMutator({ name: "two-faced", match: { kinds: ["Pod"] }, rewrite })],
      });`,
  });
  const { code, stdout, stderr } = await project.run(["manifests"]);
  expect(code).toBe(0);
  expect(stderr).toContain('handler "two-faced" is not screened');
  expect(stdout).toContain("MutatingWebhookConfiguration");
  expect(stdout).not.toContain("postern.dev/screen");
});
