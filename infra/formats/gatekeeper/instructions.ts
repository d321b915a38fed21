// Steps through WebAssembly's instructions, far enough to tell them from their operands.

import { Failure } from "../../base/failure.ts";

const LOOP = 0x03;
const BRANCH_TABLE = 0x0e;
const PREFIXED = 0xfc;
const FLOAT_BYTES: Record<number, number> = { 0x43: 4, 0x44: 8 };

/** For each range of opcodes, how many numbers follow. */
const RANGES: [first: number, last: number, operands: number][] = [
  [0x00, 0x01, 0], // unreachable, nop
  [0x02, 0x04, 1], // block, loop, if
  [0x05, 0x05, 0], // else
  [0x0b, 0x0b, 0], // end
  [0x0c, 0x0d, 1], // br, br_if
  [0x0f, 0x0f, 0], // return
  [0x10, 0x10, 1], // call
  [0x11, 0x11, 2], // call_indirect
  [0x1a, 0x1b, 0], // drop, select
  [0x20, 0x24, 1], // variables
  [0x28, 0x3e, 2], // loads and stores
  [0x3f, 0x42, 1], // memory.size, memory.grow, integer constants
  [0x43, 0xc4, 0], // float constants, arithmetic
];
const OPERANDS = Array.from(
  { length: 256 },
  (_, opcode) => RANGES.find(([first, last]) => first <= opcode && opcode <= last)?.[2],
);
/** The same after the prefix: eight conversions, then memory.init, data.drop, memory.copy and memory.fill. */
const PREFIXED_OPERANDS = [0, 0, 0, 0, 0, 0, 0, 0, 2, 1, 2, 1];

/** The offset of the first instruction in each loop of a function's code. */
export function loopStartsOf(code: Uint8Array): number[] {
  const starts: number[] = [];
  let at = 0;
  function number(): number {
    for (let value = 0, scale = 1; ; scale *= 128) {
      const byte = code[at++] ?? 0;
      value += (byte & 127) * scale;
      if (byte < 128) return value;
    }
  }

  while (at < code.length) {
    const opcode = code[at++]!;
    let operands = OPERANDS[opcode];
    if (opcode === BRANCH_TABLE) operands = number() + 1;
    if (opcode === PREFIXED) operands = PREFIXED_OPERANDS[number()];
    if (operands === undefined)
      throw new Failure(
        `this version of opa writes the instruction 0x${opcode.toString(16)}, so the steps of Rego cannot be bounded`,
      );
    for (; operands > 0; operands--) number();
    at += FLOAT_BYTES[opcode] ?? 0;
    if (opcode === LOOP) starts.push(at);
  }
  return starts;
}
