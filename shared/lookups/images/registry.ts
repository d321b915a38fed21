import type { Call, Context } from "../../admission/context.ts";
import type { Descriptor, ImageDescription } from "../../admission/images.ts";
import { formatImage, type ImageReference } from "../../kubernetes/images.ts";
import { describeError } from "../../values/errors.ts";
import { withValue, type Path } from "../../values/json.ts";
import { declaredReference } from "./declared.ts";
import { invalid } from "./errors.ts";
import { parseDocument, sessionOf, type Session } from "./session.ts";

const USUAL_PLATFORM = "linux/amd64";

/**
 * The digest that an image names now. Its registry must be in the handler's `needs.registries`.
 *
 * @example
 * container.image += `@${await resolveImage(context, container.image)}`;
 */
export async function resolveImage(context: Context<unknown>, image: string): Promise<string> {
  const call = context as Call;
  const reference = declaredReference(image, call.needs);
  if (reference.digest !== undefined) return reference.digest;
  return call.lookups.images?.describe(reference).digest ?? digestOf(sessionOf(call), reference);
}

/**
 * A copy of an object, with a digest added to the tagged image at each of some paths. One that cannot be resolved
 * is noted in the audit log and does not cost the others their digests. It rejects if none can.
 *
 * @example
 * pinImages(context, pod, imagesOf(pod).filter(({ image }) => !image?.includes("@")));
 */
export async function pinImages<T>(
  context: Context<unknown>,
  object: T,
  tagged: readonly { image: string | undefined; path: Path }[],
): Promise<T> {
  const digests = await Promise.allSettled(tagged.map(({ image = "" }) => resolveImage(context, image)));
  let pinned = object;
  for (const [index, { image, path }] of tagged.entries()) {
    const digest = digests[index];
    if (digest?.status === "fulfilled") pinned = withValue(pinned, path, `${image}@${digest.value}`);
  }
  const failure = digests.find((digest) => digest.status === "rejected");
  if (failure && pinned === object) throw failure.reason;
  if (failure) context.annotate("unpinned", describeError(failure.reason));
  return pinned;
}

/**
 * An image's manifest and config, and its index if it has one. Of an index, `platform` picks the image. Unless it
 * is given, that is the one for linux/amd64, or else the first.
 *
 * @example
 * const { config } = await describeImage(context, "ghcr.io/acme/web:1.4");
 */
export async function describeImage(
  context: Context<unknown>,
  image: string,
  platform?: string,
): Promise<ImageDescription> {
  const call = context as Call;
  const reference = declaredReference(image, call.needs);
  if (call.lookups.images) return call.lookups.images.describe(reference);
  const session = sessionOf(call);
  return session.once(`describe ${formatImage(reference)} ${platform}`, () =>
    describe(session, reference, platform),
  );
}

function digestOf(session: Session, reference: ImageReference): Promise<string> {
  return session.once(`resolve ${formatImage(reference)}`, () => session.digestOfTag(reference));
}

async function describe(
  session: Session,
  reference: ImageReference,
  platform?: string,
): Promise<ImageDescription> {
  const digest = reference.digest ?? (await digestOf(session, reference));
  const top = await session.manifest(reference, digest);
  // A runtime might take the other half of such a document than the one that was judged.
  if (top.manifests && top.config)
    throw invalid(reference.registry, "a document is both an index and a manifest");
  const index = top.manifests && top;
  const chosen = top.manifests && choose(top.manifests, platform);
  if (index && !chosen)
    throw invalid(reference.registry, `an index has no image for ${platform ?? "any platform"}`);
  const manifest = chosen ? await session.manifest(reference, chosen.digest) : top;
  if (!manifest.config) throw invalid(reference.registry, "a manifest has no config");
  return {
    digest,
    index,
    manifest,
    config: parseDocument(reference, await session.blob(reference, manifest.config)),
  };
}

function choose(manifests: readonly Descriptor[], wanted: string | undefined): Descriptor | undefined {
  const isWanted = ({ platform }: Descriptor): boolean =>
    `${platform?.os}/${platform?.architecture}/${platform?.variant}/`.startsWith(
      `${wanted ?? USUAL_PLATFORM}/`,
    );
  // BuildKit lists its attestations as images of an unknown platform.
  const isImage = ({ platform }: Descriptor): boolean => platform?.os !== "unknown";
  return manifests.find(isWanted) ?? (wanted === undefined ? manifests.find(isImage) : undefined);
}
