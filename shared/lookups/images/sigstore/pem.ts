import { Buffer } from "node:buffer";

export interface PemBlock {
  label: string;
  der: Buffer<ArrayBuffer>;
}

/** Whatever indentation and line endings a file or a YAML string has left in them. */
export function pemBlocks(text: string): PemBlock[] {
  return [...text.matchAll(/-----BEGIN ([A-Z ]+)-----([^-]*)-----END \1-----/g)].map(
    ([, label = "", body = ""]) => ({
      label,
      der: Buffer.from(body, "base64"),
    }),
  );
}
