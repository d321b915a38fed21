import { execFileSync } from "node:child_process";
import { chmodSync, rmSync, writeFileSync } from "node:fs";
import { fileURLToPath } from "node:url";
// Builds dist/. Plain JavaScript, because npm runs it with whichever Node installs the package.
import { build } from "esbuild";

process.chdir(fileURLToPath(new URL("../..", import.meta.url)));
rmSync("dist", { recursive: true, force: true });

const common = {
  bundle: true,
  splitting: true,
  format: "esm",
  target: "node20.19",
  platform: "node",
  logLevel: "warning",
};

await build({
  ...common,
  entryPoints: {
    index: "shared/index.ts",
    handlers: "functions/index.ts",
    testing: "infra/offline/testing.ts",
  },
  outdir: "dist",
  packages: "external",
});

// Small libraries are bundled, because resolving their hundreds of files would double a command's run time.
await build({
  ...common,
  entryPoints: ["infra/cli/main.ts"],
  outdir: "dist/cli",
  mainFields: ["module", "main"],
  external: [
    "esbuild",
    "wrangler",
    "@aws-sdk/*",
    "@kubernetes/client-node",
    "@peculiar/x509",
    "reflect-metadata",
  ],
  banner: { js: "const require = process.getBuiltinModule;" },
  minifyWhitespace: true,
  minifySyntax: true,
});

// For the container image, which has no node_modules.
await build({
  ...common,
  entryPoints: ["infra/cli/image-main.ts"],
  outfile: "dist/sync.mjs",
  splitting: false,
  mainFields: ["module", "main"],
  banner: { js: "#!/usr/bin/env node\nconst require = process.getBuiltinModule;" },
  minify: true,
});

writeFileSync(
  "dist/postern.js",
  `#!/usr/bin/env node
process.getBuiltinModule("node:module").enableCompileCache?.();
await import("./cli/main.js");
`,
);
chmodSync("dist/postern.js", 0o755);

if (!process.argv.includes("--no-types")) {
  const flags = [
    "--noEmit",
    "false",
    "--declaration",
    "--emitDeclarationOnly",
    "--noCheck",
    "--outDir",
    "dist/types",
  ];
  execFileSync(process.execPath, ["node_modules/typescript/bin/tsc", ...flags], { stdio: "inherit" });
}
