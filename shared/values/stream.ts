/** A stream's bytes, or undefined once they pass `maxBytes`. The caller decides whether to cancel the rest. */
export async function readBlob(stream: ReadableStream | null, maxBytes: number): Promise<Blob | undefined> {
  const chunks: Uint8Array<ArrayBuffer>[] = [];
  let bytes = 0;
  for await (const chunk of stream?.values({ preventCancel: true }) ?? []) {
    chunks.push(chunk);
    bytes += chunk.length;
    if (bytes > maxBytes) return undefined;
  }
  return new Blob(chunks);
}

/** The same, as text. */
export async function readLimited(
  stream: ReadableStream | null,
  maxBytes: number,
): Promise<string | undefined> {
  return (await readBlob(stream, maxBytes))?.text();
}
