import { Command, Option } from "commander";
import { VERSION } from "../base/installation.ts";
import { SERVE_FLAGS, type Flag } from "../hosts/node/flags.ts";
import { SEVERITIES } from "../tools/doctor/checks.ts";

/** 0: fine. 1: a finding. 2: could not run. */
export type ExitCode = 0 | 1 | 2;

export interface ProjectOptions {
  config?: string;
}

/** Each command is loaded when it runs, so that none pays for another's libraries. */
function lazily(
  load: () => Promise<{ run: (...args: never[]) => Promise<ExitCode> }>,
): (...args: unknown[]) => Promise<void> {
  return async (...args) => {
    process.exitCode = await (await load()).run(...(args as never[]));
  };
}

function output(...formats: string[]): Option {
  return new Option("-o, --output <format>", "the output format").choices(formats).default(formats[0]);
}

function collect(value: string, earlier: string[] = []): string[] {
  return [...earlier, value];
}

export function createProgram(): Command {
  const program = new Command("postern")
    .description("Kubernetes admission control for a fleet of clusters, from one stateless function")
    .version(VERSION)
    .showHelpAfterError("(add --help for usage)")
    .exitOverride();
  const projectCommand = (usage: string, description: string): Command =>
    program
      .command(usage)
      .description(description)
      .option("-c, --config <file>", "the config (default: postern.config.ts)");

  program
    .command("init [folder]")
    .description("create a small working project")
    .addOption(
      new Option("--host <host>", "where the function will run")
        .choices(["workers", "node", "lambda"])
        .default("workers"),
    )
    .action(lazily(() => import("./init.ts")));

  projectCommand("dev", "run the function under wrangler dev, and reload it on save")
    .option("--sandbox", "also start a throwaway API server that admits through it")
    .option("--cluster <name>", "the cluster to stand in for (default: the first)")
    .option("--host <address>", "the address to listen on", "127.0.0.1")
    .option("--port <number>", "the port to listen on", "8443")
    .option("--url <url>", "where kind, minikube or a tunnel reaches the function")
    .action(lazily(() => import("./dev.ts")));

  projectCommand("build", "write the function, for each host, to .postern/").action(
    lazily(() => import("./build.ts")),
  );

  const serve = projectCommand("serve", "run the function on Node").action(
    lazily(() => import("./serve.ts")),
  );
  for (const [name, flag] of Object.entries<Flag>(SERVE_FLAGS)) {
    serve.option(`--${name} <${flag.value}>`, flag.description, flag.default);
  }

  projectCommand("manifests", "print a cluster's webhook configurations, or write them as Helm charts")
    .option("--cluster <name>", "the cluster (needed when the config has several, except with --helm)")
    .option("--policy <path>", "a policy file or folder, besides the config's; repeatable", collect)
    .option(
      "--admission-config <folder>",
      "for bearer authentication: write the API server's files there instead",
    )
    .addOption(
      new Option("--helm <folder>", "write a chart for each cluster there, without tokens").conflicts([
        "admissionConfig",
        "output",
      ]),
    )
    .option("--check", "with --helm: write nothing, and exit with 1 unless the charts are current")
    .addOption(output("yaml", "json"))
    .action(lazily(() => import("./manifests.ts")));

  projectCommand("tokens", "print the clusters' tokens, as values for their Helm charts")
    .option("--cluster <name>", "a cluster; repeatable (default: all)", collect)
    .addOption(output("yaml", "json"))
    .action(lazily(() => import("./tokens.ts")));

  projectCommand("check [files...]", "show what a cluster would do with manifests, without one")
    .option("--cluster <name>", "the cluster to judge them for (default: the first)")
    .option("-n, --namespace <name>", "the namespace of objects that name none", "default")
    .option("--policy <path>", "a policy file or folder; repeatable. With it no config is needed", collect)
    .option("--facts <path>", "objects for handlers to look up; repeatable", collect)
    .option("--namespace-labels <labels>", "labels of the objects' namespaces, as a=b,c=d")
    .option("--old <path>", "the stored objects; a namesake is judged as an update; repeatable", collect)
    .option("--as <user>", "the user who makes the requests")
    .option("--as-group <group>", "a group of that user; repeatable", collect)
    .option("--explain", "say for each handler why it did or did not apply")
    .addOption(output("text", "json", "sarif"))
    .action(lazily(() => import("./check.ts")));

  projectCommand("test [paths...]", "run the test suites in or below the paths")
    .option("--junit <file>", "also write the results there as JUnit XML")
    .option("-v, --verbose", "list the cases that pass too")
    .action(lazily(() => import("./test.ts")));

  const examiningCommand = (usage: string, description: string): Command =>
    projectCommand(usage, description)
      .option("--cluster <name>", "without files: the project's cluster (default: the first)")
      .option(
        "--policy <path>",
        "without files: a policy file or folder, besides the config's; repeatable",
        collect,
      );

  examiningCommand("doctor [files...]", "find deadlocks and other risks in anybody's webhook configurations")
    .option("--context <name>", "examine the cluster of this kubeconfig context")
    .option("--kubeconfig <file>", "examine a cluster of this kubeconfig")
    .addOption(
      new Option("--fail-on <severity>", "the least that exits with 1")
        .choices(SEVERITIES)
        .default("deadlock"),
    )
    .option("--fix", "print the smallest patch that removes each deadlock")
    .option("--whole", "with --fix: print the patched configurations instead")
    .addOption(output("text", "json", "sarif"))
    .action(lazily(() => import("./doctor.ts")));

  examiningCommand("drill [files...]", "restart a throwaway control plane with the webhooks unreachable")
    .option("--timeout <seconds>", "how long each stage may take", "30")
    .option("--audit-log <file>", "keep the API server's audit log of writes there")
    .addOption(output("text", "json"))
    .action(lazily(() => import("./drill.ts")));

  const fleetCommand = (usage: string, description: string): Command =>
    projectCommand(usage, description)
      .option("--cluster <name>", "a cluster to work on; repeatable (default: all)", collect)
      .option("--endpoint <name>", "the clusters of this endpoint; repeatable", collect)
      .option("-l, --selector <labels>", "the clusters with these labels, such as env=prod")
      .option("--context <name>", "the kubeconfig context of one cluster")
      .option("--kubeconfig <file>", "the kubeconfig, for clusters that name none");

  fleetCommand("plan", "show what apply would change, and what an outage would refuse")
    .option("--impact", "also list the stored workloads that the new build would refuse")
    .addOption(output("text", "json"))
    .action(lazily(() => import("./plan.ts")));

  const changingCommand = (usage: string, description: string): Command =>
    fleetCommand(usage, description)
      .option("-y, --yes", "do not ask before changes marked action required")
      .addOption(output("text", "json"));
  const takeOver = (): Option =>
    new Option(
      "--take-over <url-or-name>",
      "replace webhooks that call this URL, or have this cluster name; repeatable",
    ).argParser(collect);

  changingCommand("apply", "make the clusters' webhook configurations the generated ones")
    .addOption(takeOver())
    .action(lazily(() => import("./apply.ts")));

  const rolloutCommand = (usage: string, description: string): Command =>
    changingCommand(usage, description)
      .option("--command <shell>", "run this to publish the function, instead of the endpoint's own way")
      .option("--force", "go on even though some cluster is not ready, or fares worse")
      .option("--settle <seconds>", "how long only the new version must answer before narrowing", "5")
      .option("--timeout <seconds>", "how long to wait for the new version", "120");

  rolloutCommand("deploy", "change the function and the clusters together, one endpoint after another")
    .option(
      "--watch <seconds>",
      "how long to watch each endpoint for errors (default: 30, and 10 for the last)",
    )
    .addOption(takeOver())
    .action(lazily(() => import("./deploy.ts")));

  rolloutCommand("rollback", "return an endpoint and its clusters to the release before")
    .option("--drop <handler>", "a fail-closed handler that may stop being enforced; repeatable", collect)
    .action(lazily(() => import("./rollback.ts")));

  fleetCommand("failover", "point the clusters' webhooks at their standby")
    .option("--back", "point them at their own endpoint again")
    .option("--force", "move even to an endpoint that is at another release, or has no facts")
    .addOption(output("text", "json"))
    .action(lazily(() => import("./failover.ts")));

  fleetCommand("status", "show each cluster's state, latency and failed calls")
    .addOption(output("text", "json"))
    .action(lazily(() => import("./status.ts")));

  fleetCommand("audit", "run the handlers over the objects that the clusters already hold")
    .option("-n, --namespace <name>", "only this namespace; repeatable", collect)
    .option("--handler <name>", "only this handler; repeatable", collect)
    .option("--compare", "list where Postern disagrees with Kyverno's reports and Gatekeeper's audit")
    .addOption(output("table", "json", "sarif", "policyreport", "html"))
    .action(lazily(() => import("./audit.ts")));

  fleetCommand("sync", "push the cluster objects that handlers look up to the function")
    .option("--watch", "keep them current until stopped")
    .option("--rbac", "print the role and Deployment that run --watch inside a cluster")
    .option("-n, --namespace <name>", "with --rbac: an exempt namespace to run in", "kube-system")
    .option("--image <image>", "with --rbac: an image built from infra/Dockerfile")
    .option("--url <url>", "run without a project, on POSTERN_FACTS_TOKEN, for the function at this URL")
    .addOption(output("text", "json"))
    .action(lazily(() => import("./sync.ts")));

  const breakGlassCommand = (
    usage: string,
    description: string,
    name: "runSuspend" | "runResume" | "runRemove",
  ): Command =>
    fleetCommand(usage, description)
      .option("--all", "every cluster; with --context, every project in that cluster")
      .option("--project <name>", "the project, where a cluster has several")
      .addOption(output("text", "json"))
      .action(lazily(async () => ({ run: (await import("./break-glass.ts"))[name] })));
  breakGlassCommand("suspend", "stop API servers from calling the function", "runSuspend").requiredOption(
    "--reason <text>",
    "why; it is recorded in the cluster",
  );
  breakGlassCommand("resume", "end a suspension", "runResume");
  breakGlassCommand("remove", "delete the project's webhook configurations", "runRemove");

  return program;
}
