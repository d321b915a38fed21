// Makes a module from `opa build` trap at its limits. Rego has no recursion, so counting the turns of every loop
// bounds the rules, the built-ins and the reading of their input alike.

import { TICKS_A_STEP, TICKS_EXPORT } from "../../../shared/formats/gatekeeper/machine.ts";
import { own } from "../../../shared/values/json.ts";
import { Failure } from "../../base/failure.ts";
import { loopStartsOf } from "./instructions.ts";

const ITERATOR = "opa_value_iter";
/** What a call costs besides its loops. Each turn of a loop that is written in Rego calls the iterator. */
const TICKS_A_CALL: Record<string, number> = {
  [ITERATOR]: TICKS_A_STEP,
  opa_value_get: TICKS_A_STEP / 2,
  opa_malloc: TICKS_A_STEP / 2,
};
/** Gives null for a pattern past RE2's limits, which `glob.match` and the like would turn into undefined or false. */
const REGEX_COMPILER = "re2::Compiler::Compile(re2::Regexp*, bool, long long)";
const HEADER_BYTES = 8;
const SECTION = { custom: 0, functions: 3, globals: 6, exports: 7, code: 10 };
const FUNCTION_NAMES = 1;

type Bytes = Uint8Array | readonly number[];

class Reader {
  rest: Buffer;

  constructor(bytes: Buffer) {
    this.rest = bytes;
  }

  /** Unsigned LEB128. */
  number(): number {
    for (let value = 0, scale = 1; ; scale *= 128) {
      const byte = this.take(1).readUint8();
      value += (byte & 127) * scale;
      if (byte < 128) return value;
    }
  }

  take(length: number = this.number()): Buffer {
    const taken = this.rest.subarray(0, length);
    this.rest = this.rest.subarray(length);
    return taken;
  }

  list<T>(item: () => T): T[] {
    return Array.from({ length: this.number() }, item);
  }
}

const encode = (value: number): number[] =>
  value < 128 ? [value] : [(value & 127) | 128, ...encode(value >>> 7)];
const join = (...parts: Bytes[]): Buffer =>
  Buffer.concat(parts.map((part) => (part instanceof Uint8Array ? part : Uint8Array.from(part))));
const sized = (bytes: Bytes): Buffer => join(encode(bytes.length), bytes);

function sectionsOf(bytes: Buffer): { id: number; content: Buffer }[] {
  const sections = [];
  for (const reader = new Reader(bytes); reader.rest.length > 0;)
    sections.push({ id: reader.number(), content: reader.take() });
  return sections;
}

/** By index. The name section lists every function, the imported ones first. */
function functionNames(sections: ReturnType<typeof sectionsOf>): string[] {
  const names: string[] = [];
  for (const { id, content } of sections) {
    const section = new Reader(content);
    if (id !== SECTION.custom || section.take().toString() !== "name") continue;
    const reader = new Reader(sectionsOf(section.rest).find((one) => one.id === FUNCTION_NAMES)!.content);
    reader.list(() => (names[reader.number()] = reader.take().toString()));
  }
  if (!names.includes(ITERATOR))
    throw new Failure(`this version of opa writes no ${ITERATOR}, so the steps of Rego cannot be bounded`);
  return names;
}

/** The body of a function that hands its three arguments to another, and traps if that returns zero. */
function trappingOnNull(callee: number): Buffer {
  const noLocals = [0x00];
  const call = [0x20, 0, 0x20, 1, 0x20, 2, 0x10, ...encode(callee)];
  // The first argument, a pointer, holds the result: if (result == 0) trap; return result
  return join(noLocals, call, [0x22, 0, 0x45, 0x04, 0x40, 0x00, 0x0b], [0x20, 0, 0x0b]);
}

/** Takes at most 63 from a counter, and traps if that leaves it below zero. */
function charging(ticks: number, global: number): Buffer {
  const get = [0x23, ...encode(global)];
  const set = [0x24, ...encode(global)];
  return join(get, [0x41, ticks, 0x6b], set, get, [0x41, 0x00, 0x48], [0x04, 0x40, 0x00, 0x0b]);
}

function withCharges(body: Buffer, onEntry: Bytes, onTurn: Bytes): Buffer {
  const reader = new Reader(body);
  reader.list(() => [reader.number(), reader.take(1)]);
  const code = reader.rest;
  const starts = [0, ...loopStartsOf(code)];
  const parts = starts.flatMap((start, index) => [
    index === 0 ? onEntry : onTurn,
    code.subarray(start, starts[index + 1]),
  ]);
  return join(body.subarray(0, body.length - code.length), ...parts);
}

export function metered(module: Uint8Array): Uint8Array<ArrayBuffer> {
  const sections = sectionsOf(Buffer.from(module.subarray(HEADER_BYTES)));
  const edit = (id: number, change: (reader: Reader) => Buffer): void => {
    for (const section of sections)
      if (section.id === id) section.content = change(new Reader(section.content));
  };
  // What is appended moves no index.
  let global = 0;
  edit(SECTION.globals, (reader) => {
    global = reader.number();
    // A mutable i32 that starts at 2^31 - 1.
    return join(encode(global + 1), reader.rest, [0x7f, 0x01, 0x41, 0xff, 0xff, 0xff, 0xff, 0x07, 0x0b]);
  });
  edit(SECTION.exports, (reader) =>
    join(encode(reader.number() + 1), reader.rest, sized(Buffer.from(TICKS_EXPORT)), [0x03], encode(global)),
  );
  const names = functionNames(sections);
  // Imported functions have neither a body nor a place in these two sections, so count from the end.
  const fromEnd = (name: string): number => names.indexOf(name) - names.length;
  // opa leaves RE2 out of a module that does not use it.
  const hasRegexes = names.includes(REGEX_COMPILER);
  edit(SECTION.functions, (reader) => {
    const types = reader.list(() => encode(reader.number()));
    if (hasRegexes) types.push(types.at(fromEnd(REGEX_COMPILER))!);
    return join(encode(types.length), ...types);
  });
  edit(SECTION.code, (reader) => {
    const original = reader.list(() => reader.take());
    const onTurn = charging(1, global);
    let bodies = original.map((body, index) => {
      const ticks = own(TICKS_A_CALL, names.at(index - original.length) ?? "");
      return withCharges(body, ticks ? charging(ticks, global) : [], onTurn);
    });
    if (hasRegexes) {
      const moved = bodies.at(fromEnd(REGEX_COMPILER))!;
      bodies = [...bodies.with(fromEnd(REGEX_COMPILER), trappingOnNull(names.length)), moved];
    }
    return join(encode(bodies.length), ...bodies.map(sized));
  });
  return new Uint8Array(
    join(module.subarray(0, HEADER_BYTES), ...sections.map(({ id, content }) => join([id], sized(content)))),
  );
}
