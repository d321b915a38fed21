import { existsSync } from "node:fs";
import { delimiter, join } from "node:path";
import { pathToFileURL } from "node:url";
import { stripVTControlCharacters } from "node:util";
import { chromium } from "playwright-core";
import { afterAll, afterEach, beforeAll, describe, expect, test } from "vitest";
import { renderAuditPage } from "../../../infra/cli/output/audit-html.ts";
import { auditJson, auditPolicyReports, auditSarif } from "../../../infra/cli/output/audit-records.ts";
import { renderAudit } from "../../../infra/cli/output/audit.ts";
import { terminalWidth } from "../../../infra/cli/output/table.ts";
import { createProject } from "../../support/project.ts";

const ODD = `"'></script><img src=x onerror="document.title='ran'">\u001b[2J\u009b\u202e`;
const finding = (handler, outcome, message, more = {}) => ({
  handler,
  outcome,
  message,
  apiVersion: "v1",
  kind: "Pod",
  names: ["web-a", "web-b"],
  ...more,
});
const workload = (cluster, namespace, name, ...findings) => ({
  cluster,
  namespace,
  apiVersion: "apps/v1",
  kind: "Deployment",
  name,
  findings,
});
const handlers = ["tags", "sidecar"];
const REPORT = {
  auditedAt: "2027-01-01T00:00:00.000Z",
  complete: false,
  handlers,
  clusters: [
    { name: "eu", objects: 10, withoutCall: 7, handlers, gaps: [] },
    {
      name: "us",
      objects: 10,
      withoutCall: 7,
      handlers,
      gaps: [{ message: `cannot list pods: ${ODD}`, handlers: ["sidecar"] }],
    },
    { name: "lab", objects: 10, withoutCall: 7, handlers: ["tags"], gaps: [] },
  ],
  workloads: [
    workload(
      "eu",
      "shop",
      "web",
      finding("tags", "refused", "pin it", { path: "spec.containers[0].image" }),
      finding("sidecar", "unmutated", "would change spec.containers"),
    ),
    workload("us", ODD, ODD, finding("tags", "warned", ODD, { path: ODD, names: [ODD] })),
    workload(
      "us",
      "shop",
      "legacy",
      finding("tags", "excused", "pin it", { exception: { index: 0, reason: ODD, expires: "2027-03-01" } }),
    ),
  ],
  exceptions: [{ index: 1, state: "expired", text: `left over ${ODD}` }],
};

const placeOf = () => ({ file: "postern.config.ts", line: 1, column: 1 });

test.each([renderAudit, auditJson, auditSarif, auditPolicyReports, renderAuditPage])(
  "output %# holds the gaps and the exceptions, and no control character",
  (render) => {
    const output = render(REPORT, placeOf);
    expect(output.replaceAll("\n", "")).not.toMatch(/[\p{Cc}\p{Bidi_Control}]/u);
    expect(output).toContain("cannot list pods");
    expect(output).toContain("left over");
  },
);

test("JSON gives back the exact text", () => {
  expect(JSON.parse(auditJson(REPORT))).toEqual(REPORT);
  expect(
    JSON.parse(auditSarif(REPORT, placeOf))
      .runs[0].results.map(({ level }) => level)
      .join(),
  ).toBe("error,warning,warning,note,error,note");
});

test("a PolicyReport counts an excused finding as skipped and a gap as an error", () => {
  const reports = JSON.parse(auditPolicyReports(REPORT)).items.filter(
    ({ metadata }) => metadata.name === "postern-us",
  );
  expect(reports).toMatchObject([
    { apiVersion: "wgpolicyk8s.io/v1alpha2", kind: "ClusterPolicyReport", summary: { error: 1 } },
    { kind: "PolicyReport", summary: { warn: 1 } },
    { kind: "PolicyReport", metadata: { namespace: "shop" }, summary: { fail: 0, skip: 1 } },
  ]);
});

test("the table fits a terminal, whatever the names and messages", () => {
  const long = workload(
    "eu",
    "n".repeat(63),
    "w".repeat(253),
    finding("h".repeat(120), "refused", "word ".repeat(120)),
  );
  const lines = renderAudit({ ...REPORT, workloads: [...REPORT.workloads, long] }).split("\n");
  expect(Math.max(...lines.map((line) => stripVTControlCharacters(line).length))).toBeLessThanOrEqual(
    terminalWidth(),
  );
  expect(lines).toContain("  tags: 1 refused, 1 warned, 1 excused");
});

/** Each cluster has 40 workloads, and the last could not be read. */
function fleetOf(size) {
  const names = Array.from({ length: size }, (_, index) => `c${index}`);
  const forbidden = Array.from({ length: 9 }, (_, index) => ({
    message: `cannot list kind${index}: forbidden`,
    handlers,
  }));
  const many = { names: Array.from({ length: 30 }, (_, index) => `pod-${index}`) };
  const workloadsIn = (cluster) =>
    Array.from({ length: 40 }, (_, index) =>
      workload(
        cluster,
        index < 10 ? "shop" : "other",
        `app-${index}`,
        index % 4 ? finding("sidecar", "refused", "add it") : finding("tags", "warned", "pin it", many),
      ),
    );
  return {
    ...REPORT,
    exceptions: [],
    clusters: names.map((name, at) => ({
      name,
      handlers,
      withoutCall: 0,
      ...(at === size - 1 ? { objects: 0, gaps: forbidden } : { objects: 900, gaps: [] }),
    })),
    workloads: names.slice(0, -1).flatMap(workloadsIn),
  };
}

const executablePath = process.env.PATH.split(delimiter)
  .map((folder) => join(folder, "chromium"))
  .find((path) => existsSync(path));

describe.skipIf(!executablePath && !process.env.CI)("the page in Chromium", () => {
  let browser, folder, page, trouble;
  const shown = () => page.locator("article details:visible summary .badge").allTextContents();
  const count = () => page.locator("output").textContent();

  async function open(report, hash = "") {
    trouble = [];
    folder.write({ "audit.html": renderAuditPage(report) });
    page = await browser.newPage({ offline: true });
    for (const event of ["pageerror", "console"]) page.on(event, (what) => trouble.push(what));
    page.on("request", (request) => request.isNavigationRequest() || trouble.push(request));
    await page.goto(pathToFileURL(folder.path("audit.html")).href + hash);
  }

  beforeAll(async () => {
    [browser, folder] = await Promise.all([chromium.launch({ executablePath }), createProject()]);
  });
  afterEach(() => expect(trouble).toEqual([]));
  afterAll(() => Promise.all([browser?.close(), folder?.remove()]));

  test("loads nothing, and shows names and messages as text, in links too", async () => {
    await open(REPORT);
    expect(await page.locator("h3").nth(1).textContent()).toContain("</script><img src=x");
    await page.locator("h3 a").nth(1).click();
    expect([await page.locator("img").count(), await page.title(), await shown()]).toEqual([
      0,
      "Postern audit",
      ["warned"],
    ]);
  });

  test("sets clusters against rules, and a cell leads to its findings", async () => {
    await open(REPORT);
    expect(await page.locator("#matrix td").allTextContents()).toEqual([
      "1 refused",
      "1 unmutated",
      "1 warned 1 excused",
      "incomplete",
      "clean",
      "does not apply",
    ]);
    await page.locator("#matrix a").first().click();
    expect(await shown()).toEqual(["refused"]);
    await page.locator("article summary:visible").click();
    expect(await page.getByText("spec.containers[0].image").isVisible()).toBe(true);
  });

  test("finds a workload or a pod by kind and name, and shows an excuse's expiry", async () => {
    await open(REPORT);
    for (const query of ["Deployment/legacy", "pod/web-a LEGACY"]) {
      await page.getByLabel("search").fill(query);
      expect(await shown()).toEqual(["excused"]);
    }
    expect(await page.locator("article summary:visible").textContent()).toContain("until 2027-03-01");
    await page.getByText("Clear").click();
    expect(await count()).toBe("4 of 4 findings, in 3 workloads");
  });

  test("a link to what this report lacks shows nothing, and says what it asked for", async () => {
    await open(REPORT, "#cluster=retired");
    expect([await shown(), await page.getByLabel("cluster", { exact: true }).inputValue()]).toEqual([
      [],
      "retired",
    ]);
  });

  describe.each([3, 50])("of %i clusters", (size) => {
    const audited = size - 1;
    const view = async () => [
      await page.getByLabel("namespace").inputValue(),
      await page.getByLabel("outcome", { exact: true }).inputValue(),
      (await count()).split(" ")[0],
    ];

    test("leads with the rule that refuses most workloads, and gives a lost cluster one line", async () => {
      await open(fleetOf(size));
      expect(await page.locator("header p").textContent()).toContain(`in ${audited} of ${size} clusters`);
      expect(await page.locator("#rules th").allTextContents()).toEqual(["sidecar", "tags"]);
      expect(await page.locator("#clusters tr").last().textContent()).toContain("not audited");
      expect(await page.locator("#gaps li:visible").count()).toBe(1);
      expect((await page.locator("#sums").boundingBox()).y).toBeLessThan(400);
    });

    test("every view outlasts a reload, Back and Forward, and a tile keeps the namespace", async () => {
      await open(fleetOf(size));
      await page.getByLabel("namespace").selectOption("shop");
      await page.locator("#totals .warned").click();
      const [inShop, warned] = [
        ["shop", "", String(10 * audited)],
        ["shop", "warned", String(3 * audited)],
      ];
      expect(await view()).toEqual(warned);
      expect(await page.locator("#totals .warned").textContent()).toContain(
        `${3 * audited} workloads in this view`,
      );
      await page.reload();
      expect(await view()).toEqual(warned);
      await page.goBack();
      await expect.poll(view).toEqual(inShop);
      await page.goForward();
      await expect.poll(view).toEqual(warned);
    });

    test("the keyboard follows a tile to the list, and its focus is never under the bar", async () => {
      await open(fleetOf(size));
      await page.keyboard.press("Tab");
      await page.keyboard.press("Enter");
      expect([page.url().split("#")[1], await page.locator(":focus").getAttribute("id")]).toEqual([
        "outcome=refused",
        "list",
      ]);
      for (let step = 0; step < 40; step++) await page.keyboard.press("Tab");
      for (let step = 0; step < 25; step++) {
        await page.keyboard.press("Shift+Tab");
        const [bar, focus] = await Promise.all(
          ["#filters", ":focus"].map((one) => page.locator(one).boundingBox()),
        );
        expect(focus.y).toBeGreaterThanOrEqual(bar.y + bar.height);
      }
    });
  });
});
