import { expect, test } from "vitest";
import { isExhaustion, withOwnBudget } from "../../../shared/values/budget.ts";
import { decodeX509 } from "../../../shared/values/x509/decode.ts";
import { describeKyverno, kyvernoApply } from "../../support/kyverno-cli.ts";
import { denyIf, widget, widgetApp, widgetPolicy } from "../../support/kyverno-widgets.ts";
import { addLabel, clusterPolicy, readPolicies } from "../../support/policies.ts";
import { certificate, request } from "../../support/x509.ts";

const DECODED = "x509_decode(request.object.spec.pem)";

test("a rule reads a certificate request's groups, and fails on other text", async () => {
  const app = widgetApp(widgetPolicy(denyIf(`{{ ${DECODED}.Subject.Organization }}`, "AnyIn", ["system:*"])));
  expect((await app.validate(widget({ pem: request }))).message).toContain("denied");
  expect((await app.validate(widget({ pem: "text" }))).message).toContain("not a certificate");
});

test("a certificate has Go's fields", () => {
  expect(decodeX509(certificate)).toMatchObject({
    SerialNumber: 258n,
    NotAfter: "2051-01-01T00:00:00Z",
    Subject: { CommonName: "web", Locality: null },
    DNSNames: ["shop.example"],
    PublicKey: { E: 65_537 },
    IsCA: true,
    KeyUsage: 32,
    ExtKeyUsage: [2],
  });
});

test("the parser's own limit is a limit", () => {
  const nested = Buffer.from(`${"3080".repeat(150)}0500${"0000".repeat(150)}`, "hex").toString("base64");
  expect(() =>
    withOwnBudget(() => decodeX509(`-----BEGIN CERTIFICATE-----\n${nested}\n-----END CERTIFICATE-----`)),
  ).toThrow(expect.toSatisfy(isExhaustion));
});

test("only a policy that calls it asks for the decoder", () => {
  const modulesFor = (text) => readPolicies([clusterPolicy(addLabel("a", text))]).policies[0]!.modules;
  expect(modulesFor(`{{ ${DECODED}.NotAfter }}`)).toContain("decodeX509");
  expect(modulesFor("{{ request.namespace }}")).not.toContain("decodeX509");
});

describeKyverno("beside the kyverno CLI", () => {
  test("every field but the policy constraints is the same", async () => {
    const policy = widgetPolicy({ validate: { message: `{{ to_string(${DECODED}) }}`, deny: {} } });
    const widgets = [widget({ pem: certificate }, "certificate"), widget({ pem: request }, "request")];
    const kyverno = await kyvernoApply([policy], widgets);
    for (const subject of widgets) {
      const fields = Object.entries(JSON.parse(kyverno.resultOf(policy, "rule", subject).message!));
      const expected = fields.filter(([name]) => !/^(?:Inhibit|RequireExplicit|PolicyMappings)/.test(name));
      const { message } = await widgetApp(policy).validate(subject);
      expect(JSON.parse(message.slice(message.indexOf("{")))).toEqual(Object.fromEntries(expected));
    }
  });
});
