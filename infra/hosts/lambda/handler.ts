import type { Config } from "../../../shared/admission/config.ts";
import { reviewRouteOf } from "../../../shared/http/addresses.ts";
import { createApp } from "../../../shared/http/app.ts";
import type { Build, Host, Reply } from "../../../shared/http/host.ts";
import { Reporter } from "../../../shared/http/points.ts";
import { keysIn, type Credentials } from "../aws/client.ts";
import { s3Store } from "../aws/s3-store.ts";
import { surviveBackgroundErrors } from "../common/background.ts";
import { replyOf, requestOf, resultOf, targetOf, textOf, type UrlEvent, type UrlResult } from "./events.ts";
import { metricFormat } from "./metrics.ts";
import { Variables } from "./secrets.ts";

/** Lambda freezes the process once it has answered, so the age of facts is read before that, or goes unreported. */
const FACT_AGES_WAIT_MS = 100;

/** The `handler` of the `lambda/index.mjs` that `postern build` writes. An instance takes one event at a time. */
export async function createHandler(
  config: Config,
  build: Build,
): Promise<(event: UrlEvent) => Promise<UrlResult>> {
  const environment = { ...process.env };
  const credentials = async (): Promise<Credentials> =>
    keysIn(environment) ?? Promise.reject(new Error("the function has no AWS credentials"));
  const store = s3Store(environment, credentials);

  let lines = "";
  let factAges: Promise<void> | undefined;
  const log = (line: string): void => void (lines += `${line}\n`);
  const variables = new Variables(environment, credentials, log);
  const measure = environment.POSTERN_METRICS ? measureInto(environment.POSTERN_METRICS) : undefined;
  const app = createApp(config, { ...build, log, measure, factStore: () => store });
  surviveBackgroundErrors(log);
  await variables.refresh();

  function measureInto(namespace: string): Host["measure"] {
    const reporter = new Reporter();
    const format = metricFormat(namespace);
    return (measurement) => {
      let isLate = false;
      const rest = reporter.report(
        measurement,
        (point) => isLate || log(format(measurement.cluster.name, point)),
      );
      const late = (): Promise<void> => new Promise((resolve) => setTimeout(resolve, FACT_AGES_WAIT_MS));
      factAges = rest && Promise.race([rest, late()]).then(() => void (isLate = true));
    };
  }

  async function serve(event: UrlEvent): Promise<Reply> {
    const { method, sourceIp } = event.requestContext.http;
    const bindings = variables.current;
    const route = method === "POST" ? reviewRouteOf(targetOf(event)) : undefined;
    if (!route) return replyOf(await app.fetch(requestOf(event), bindings));
    // Reviews do without a Web request, whose code would have to be loaded in a cold start.
    return app.reviews.answer(route, {
      bindings,
      authorization: () => event.headers.authorization,
      sourceAddress: () => sourceIp,
      readBody: async () => textOf(event),
    });
  }

  return async (event) => {
    await variables.refresh();
    const reply = await serve(event);
    await factAges;
    // Not through the console, to which the runtime adds a prefix that is not JSON.
    if (lines !== "") process.stdout.write(lines);
    lines = "";
    return resultOf(reply);
  };
}
