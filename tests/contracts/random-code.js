// Random contracts, as hex without `0x`. They read nothing that differs between chains, such as a block's fields.

import { createHash } from "node:crypto";

/** The storage slots that they write. */
export const SLOTS = 3;
/** A contract has this many functions, picked by the first word of its input. Each calls only later ones. */
export const FUNCTIONS = 3;

// prettier-ignore
const OP = {
  ADD: "01", SUB: "03", XOR: "18", CLZ: "1e", KECCAK256: "20", ADDRESS: "30", BALANCE: "31", ORIGIN: "32", CALLER: "33",
  CALLVALUE: "34", CALLDATALOAD: "35", GASPRICE: "3a", EXTCODESIZE: "3b", RETURNDATASIZE: "3d", EXTCODEHASH: "3f",
  CHAINID: "46", SELFBALANCE: "47", MLOAD: "51", MSTORE: "52", SLOAD: "54", SSTORE: "55", JUMP: "56", JUMPI: "57",
  PC: "58", GAS: "5a", JUMPDEST: "5b", TLOAD: "5c", TSTORE: "5d", SWAP1: "90", CREATE: "f0", CALL: "f1", CALLCODE: "f2",
  RETURN: "f3", DELEGATECALL: "f4", CREATE2: "f5", STATICCALL: "fa", REVERT: "fd", INVALID: "fe", SELFDESTRUCT: "ff",
};

/** @param {number | bigint | string} value */
function push(value) {
  const digits = BigInt(value).toString(16);
  const bytes = Math.ceil(digits.length / 2);
  return (0x5f + bytes).toString(16) + digits.padStart(2 * bytes, "0");
}

/**
 * An instruction after the code for its operands, which are in the order of Solidity's assembly.
 * @param {string} opcode
 * @param {...(string | number)} operands
 */
function op(opcode, ...operands) {
  return operands.map((it) => (typeof it === "number" ? push(it) : it)).reduceRight((all, it) => all + it, "") + opcode;
}

/**
 * Code that puts `bytes` at the start of memory.
 * @param {string} bytes
 */
function inMemory(bytes) {
  const words = bytes.match(/.{1,64}/g) ?? [];
  return words.map((word, at) => op(OP.MSTORE, 32 * at, `7f${word.padEnd(64, "0")}`)).join("");
}

/**
 * Code that runs `body` only if the input names function `index`.
 * @param {number} index
 * @param {string} body
 */
function ifCalled(index, body) {
  const end = op(OP.ADD, OP.PC, body.length / 2 + 3);
  return op(OP.JUMPI, end, op(OP.XOR, index, op(OP.CALLDATALOAD, 0))) + body + OP.JUMPDEST;
}

export class Generator {
  #draws = 0;
  /**
   * Addresses that the code may call, pay or inspect.
   * @type {string[]}
   */
  known = [];

  /** @param {string} seed */
  constructor(seed) {
    this.seed = seed;
  }

  /** @param {number} bound */
  below(bound) {
    return createHash("sha256").update(`${this.seed} ${this.#draws++}`).digest().readUInt32BE() % bound;
  }

  /**
   * @template T
   * @param {T[]} choices
   */
  pick(choices) {
    return choices[this.below(choices.length)];
  }

  /**
   * Creation code, whose contracts create others up to `depth` levels down.
   * @param {number} depth
   * @returns {string}
   */
  creation(depth) {
    const functions = Array.from({ length: FUNCTIONS }, (_, at) =>
      ifCalled(at, this.#body(at, depth) + this.#ending()),
    );
    const [runtime, early] = [functions.join(""), this.below(6) === 0 ? this.#ending() : ""];
    return this.#body(0, depth) + early + inMemory(runtime) + op(OP.RETURN, 0, runtime.length / 2);
  }

  /** One that is no sender, since a sender's balance during a call is one of the documented differences. */
  #address() {
    const [precompile, unused] = [
      1 + this.below(9),
      `0x${createHash("sha1")
        .update(`${this.seed} ${this.below(20)}`)
        .digest("hex")}`,
    ];
    const contract = this.known.length > 0 ? push(this.pick(this.known)) : OP.ADDRESS;
    return this.pick([contract, contract, contract, OP.ADDRESS, push(precompile), push(unused)]);
  }

  #value() {
    const slot = this.below(SLOTS);
    return this.pick([
      push(0),
      push(this.below(1000)),
      this.pick([
        OP.GAS,
        OP.CALLER,
        OP.ORIGIN,
        OP.CALLVALUE,
        OP.SELFBALANCE,
        OP.GASPRICE,
        OP.CHAINID,
        OP.RETURNDATASIZE,
      ]),
      op(this.pick([OP.BALANCE, OP.EXTCODEHASH, OP.EXTCODESIZE]), this.#address()),
      op(this.pick([OP.SLOAD, OP.TLOAD]), slot),
      op(OP.ADD, 1, op(OP.SLOAD, slot)),
      op(OP.CLZ, op(OP.KECCAK256, 0, 64)),
    ]);
  }

  /**
   * @param {number} index of the function
   * @param {number} depth
   */
  #body(index, depth) {
    const store = (/** @type {string} */ value) => op(OP.SSTORE, this.below(SLOTS), value);
    const statements = [
      () => store(this.#value()),
      () => op(OP.TSTORE, this.below(SLOTS), this.#value()),
      () => this.#log(),
      () => store(this.#call(index, this.#address())),
      () => store(this.#call(index, this.#address())),
    ];
    // The new address stays in memory, where the call finds it.
    const created = () => op(OP.MSTORE, 64, this.#create(depth - 1)) + store(this.#call(index, op(OP.MLOAD, 64)));
    if (depth > 0) statements.push(created, created);
    return Array.from({ length: 1 + this.below(3) }, () => this.pick(statements)()).join("");
  }

  #log() {
    const topics = Array.from({ length: this.below(5) }, () => this.#value());
    return op(OP.MSTORE, 0, this.#value()) + op(`a${topics.length}`, 0, this.below(70), ...topics);
  }

  /**
   * @param {number} index of the calling function
   * @param {string} address
   */
  #call(index, address) {
    const kind = this.pick([OP.CALL, OP.CALL, OP.CALL, OP.CALLCODE, OP.DELEGATECALL, OP.STATICCALL]);
    const value = kind === OP.CALL || kind === OP.CALLCODE ? [this.pick([0, 1, 500])] : [];
    const gas = this.pick([OP.GAS, 0, 30_000, 200_000]);
    return op(OP.MSTORE, 0, index + 1 + this.below(2)) + op(kind, gas, address, ...value, 0, 32, 32, 32);
  }

  /** @param {number} depth */
  #create(depth) {
    const [code, value] = [this.creation(depth), this.pick([0, 0, 3])];
    const [opcode, ...salt] = this.pick([[OP.CREATE], [OP.CREATE2, push(this.below(2))]]);
    return inMemory(code) + op(opcode, value, 0, code.length / 2, ...salt);
  }

  #ending() {
    const output = (/** @type {string} */ opcode) => op(OP.MSTORE, 0, this.#value()) + op(opcode, 0, this.below(65));
    const endlessLoop = OP.JUMPDEST + OP.PC + push(1) + OP.SWAP1 + OP.SUB + OP.JUMP;
    const destruction = op(OP.SELFDESTRUCT, this.pick([OP.ADDRESS, OP.CALLER, this.#address()]));
    const unusual = [output(OP.REVERT), destruction, destruction, endlessLoop, OP.INVALID];
    return this.below(5) < 3 ? output(OP.RETURN) : this.pick(unusual);
  }
}
