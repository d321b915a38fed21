const REVISION = /^[1-9]\d*$/;

/**
 * Orders two resource versions of one kind in one cluster. They are etcd's revisions, except on some
 * aggregated APIs, whose versions have no order and give undefined.
 */
export function compareResourceVersions(left = "", right = ""): number | undefined {
  if (!REVISION.test(left) || !REVISION.test(right)) return undefined;
  return Math.sign(Number(BigInt(left) - BigInt(right)));
}
