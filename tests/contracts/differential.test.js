// The same signed transactions go to sherd and to anvil, and must end alike. SEED and STEPS pick another run.

import assert from "node:assert/strict";
import { after, test } from "node:test";
import { setTimeout } from "node:timers/promises";

import { getCreateAddress, id, Interface, parseEther, toBeHex, toQuantity, Wallet, ZeroAddress } from "ethers";

import { testnet } from "../sdk/testnet.js";
import { compiled, confirm, connect, phraseWallet, provider } from "./chain.js";
import { startAnvil } from "./programs.js";
import { FUNCTIONS, Generator, SLOTS } from "./random-code.js";

/** @typedef {import("ethers").JsonRpcProvider} Chain */
/** @typedef {import("ethers").TransactionRequest} Request */
/** @typedef {{ type: string, gas?: string, gasUsed?: string, to?: string, value?: string, error?: string, logs?: object[], calls?: Frame[] }} Frame */

const [SEED, STEPS] = [process.env.SEED ?? "1", Number(process.env.STEPS ?? 300)];
const FUNDS = parseEther("100000");
const TRACER = { tracer: "callTracer", tracerConfig: { withLog: true } };

/**
 * Where anvil's traces have the name that revm gives an error.
 * @type {Record<string, string>}
 */
const GETHS_WORDS = {
  StateChangeDuringStaticCall: "write protection",
  CallNotAllowedInsideStatic: "write protection",
  CreateCollision: "contract address collision",
  StackUnderflow: "stack underflow",
};

const anvil = connect(await startAnvil("--chain-id", `${testnet.eth_chain_id}`));
after(() => anvil.destroy());
// By default it is the zero address, which a failed creation's caller goes on to call.
await anvil.send("anvil_setCoinbase", [Wallet.createRandom().address]);
const price = BigInt(await provider.send("eth_gasPrice", []));
const senders = [0, 1, 2, 3].map((at) => new Wallet(id(`sender ${at} of ${SEED}`)));
for (const { address } of senders) {
  await confirm(phraseWallet(6).sendTransaction({ to: address, value: FUNDS }));
  await anvil.send("anvil_setBalance", [address, toQuantity(FUNDS)]);
}

/**
 * What sherd answers, once anvil has answered the same.
 * @template T
 * @param {string} what
 * @param {(chain: Chain) => Promise<T>} ask
 * @param {(answer: T) => unknown} compared
 */
async function agreed(what, ask, compared = (whole) => whole) {
  const [actual, expected] = await Promise.all([ask(provider), ask(anvil)]);
  try {
    assert.deepEqual(compared(actual), compared(expected));
  } catch (cause) {
    throw new Error(`sherd (+) and anvil (-) differ on ${what}, with SEED=${SEED}`, { cause });
  }
  return actual;
}

/**
 * A result, or the error as the node worded it.
 * @param {Chain} chain
 * @param {string} method
 * @param {...unknown} params
 */
async function answer(chain, method, ...params) {
  const [reply] = await chain._send({ jsonrpc: "2.0", id: 1, method, params });
  return /** @type {{ result?: string, error?: { code: number, message: string, data?: string } }} */ (reply);
}

/**
 * @param {Wallet} sender
 * @param {Request} request
 */
function sign(sender, request) {
  // With the whole price as its tip, a transaction pays the same under any base fee.
  const fees = request.type === 2 ? { maxFeePerGas: price, maxPriorityFeePerGas: price } : { gasPrice: price };
  return sender.signTransaction({ chainId: testnet.eth_chain_id, type: 0, ...fees, ...request });
}

/**
 * A trace without what anvil gives differently from geth. In the top frame, it takes the intrinsic gas off the limit and
 * counts the block's earlier transactions as used. It can show another transfer's fields for a self-destruction.
 * @param {Frame} frame
 * @returns {Frame}
 */
function comparable(frame, isTop = true) {
  if (frame.type === "SELFDESTRUCT") return { type: frame.type };
  const error = frame.error && (GETHS_WORDS[frame.error] ?? frame.error);
  const calls = frame.calls?.map((inner) => comparable(inner, false));
  // anvil keeps the logs of a top frame that failed, and its indices count reverted logs.
  const logs = error ? undefined : frame.logs?.map((log) => ({ ...log, index: undefined }));
  return { ...frame, error, calls, logs, ...(isTop && { gas: undefined, gasUsed: undefined }) };
}

/**
 * @param {Chain} chain
 * @param {string} hash
 */
async function outcome(chain, hash) {
  for (let tries = 0; tries < 6000; tries++) {
    const receipt = await chain.getTransactionReceipt(hash);
    if (receipt) {
      const { status, gasUsed, gasPrice, contractAddress, logsBloom } = receipt;
      const logs = receipt.logs.map(({ address, topics, data }) => ({ address, topics, data }));
      /** @type {Frame} */
      const trace = await chain.send("debug_traceTransaction", [hash, TRACER]);
      if (chain === provider) {
        assert.equal(BigInt(trace.gasUsed ?? 0), gasUsed);
        for (const { error = "" } of frames(trace)) assert.ok(!(error in GETHS_WORDS), error);
      }
      return { status, gasUsed, gasPrice, contractAddress, logsBloom, logs, trace };
    }
    await setTimeout(10);
  }
  return assert.fail(`${hash} has no receipt`);
}

/**
 * Sends transactions together, and compares their receipts and traces. A trace holds each call's return data.
 * @param {string} what
 * @param {string[]} signed
 */
function send(what, signed) {
  const submit = async (/** @type {Chain} */ chain) => {
    const hashes = await Promise.all(signed.map((bytes) => chain.send("eth_sendRawTransaction", [bytes])));
    return Promise.all(hashes.map((hash) => outcome(chain, hash)));
  };
  return agreed(what, submit, (outcomes) => outcomes.map((it) => ({ ...it, trace: comparable(it.trace) })));
}

/** @param {string} address */
async function compareAccount(address) {
  // Its storage holds sherd's block hashes.
  if (address === ZeroAddress) return false;
  const { code } = await agreed(`the account ${address}`, async (chain) => {
    const slots = Array.from({ length: SLOTS }, (_, slot) => chain.getStorage(address, slot));
    const fields = [chain.getCode(address), chain.getBalance(address), chain.getTransactionCount(address)];
    const [code, balance, nonce, ...storage] = await Promise.all([...fields, ...slots]);
    return { code, balance, nonce, storage };
  });
  return code !== "0x";
}

/**
 * @param {Frame} frame
 * @returns {Frame[]}
 */
function frames(frame) {
  return [frame, ...(frame.calls ?? []).flatMap(frames)];
}

test(`${STEPS} random steps of seed ${SEED} end as they do on anvil`, async (context) => {
  const random = new Generator(SEED);
  const seen = { paid: 0, nested: 0, destroyed: 0, exhausted: 0, reverted: 0, logged: 0, together: 0 };
  const terms = () => {
    const type = random.below(3);
    const listed = random.known.slice(-2).map((address) => ({ address, storageKeys: [toBeHex(0, 32)] }));
    return { type, value: random.pick([0, 1, 10_000]), accessList: type > 0 && random.below(2) ? listed : null };
  };
  const calling = (/** @type {string} */ to) => {
    const data = random.below(6) ? toBeHex(random.below(FUNCTIONS), 32) : "0x";
    return { ...terms(), to, data, gasLimit: random.pick([30_000 + random.below(60_000), 500_000, 3_000_000]) };
  };

  for (let step = 0; step < STEPS; step++) {
    const sender = random.pick(senders);
    const nonce = await anvil.getTransactionCount(sender);
    /** @type {Request[]} */
    const requests = [];
    if (random.known.length === 0 || random.below(4) === 0) {
      const data = `0x${random.creation(random.below(3))}`;
      requests.push({ ...terms(), data, gasLimit: 70_000 + 20 * data.length + random.pick([0, 6_000_000, 6_000_000]) });
      if (random.below(2)) requests.push(calling(getCreateAddress({ from: sender.address, nonce })));
    } else {
      requests.push(calling(random.pick(random.known)));
    }
    const signed = await Promise.all(requests.map((request, at) => sign(sender, { ...request, nonce: nonce + at })));
    const outcomes = await send(`step ${step}`, signed);

    const all = outcomes.flatMap(({ trace }) => frames(trace));
    const touched = [...new Set([sender.address, ...all.flatMap((frame) => frame.to ?? [])])];
    const hasCode = await Promise.all(touched.map(compareAccount));
    random.known.push(...touched.filter((address, at) => hasCode[at] && !random.known.includes(address)));

    const [{ status, logs, trace }] = outcomes;
    if (status === 1) {
      seen.paid += Number(trace.type === "CALL" && trace.value !== "0x0");
      seen.nested += Number(
        frames(trace)
          .slice(1)
          .some(({ type, error }) => type.startsWith("CREATE") && !error),
      );
      seen.destroyed += Number(frames(trace).some(({ type }) => type === "SELFDESTRUCT"));
      seen.logged += Number(logs.length > 0);
      seen.together += Number(outcomes[1]?.status === 1);
    }
    seen.exhausted += Number(trace.error === "out of gas");
    seen.reverted += Number(trace.error === "execution reverted");
  }
  context.diagnostic(JSON.stringify(seen));
  for (const [kind, count] of Object.entries(seen)) assert.ok(count > 0, `no step covered "${kind}"`);
});

test("reverts and refusals have the shapes that anvil gives them", async () => {
  const [[sender], { abi, bytecode }] = [senders, compiled("Counter")];
  const nonce = await anvil.getTransactionCount(sender);
  const creation = { data: bytecode + "ff".repeat(32), gasLimit: 1_000_000, nonce };
  const [{ contractAddress: to }] = await send("a deployment", [await sign(sender, creation)]);

  // A message, a custom error, and a panic since the counter is at its greatest.
  for (const amount of [0, 101, 1]) {
    const request = { from: sender.address, to, data: new Interface(abi).encodeFunctionData("add", [amount]) };
    for (const method of ["eth_call", "eth_estimateGas"]) {
      const { code } = await agreed(`${method} of add(${amount})`, async (chain) => {
        const { code, message, data } = (await answer(chain, method, request, "latest")).error ?? assert.fail();
        // anvil spells out more than geth, which words only a message as it does.
        return { code, data, message: amount === 0 ? message : message.split(":")[0] };
      });
      assert.equal(code, 3);
    }
    const traced = [{ ...request, gas: "0x20000" }, "latest", TRACER];
    await agreed(`the trace of add(${amount})`, (chain) => chain.send("debug_traceCall", traced), comparable);
  }

  const refusals = {
    "nonce too low": { nonce },
    "insufficient funds for gas * price + value": { value: FUNDS },
    "intrinsic gas too low": { gasLimit: 20_000 },
  };
  for (const [words, fault] of Object.entries(refusals)) {
    const signed = await sign(sender, { to, data: "0x01", gasLimit: 50_000, nonce: nonce + 1, ...fault });
    for (const chain of [provider, anvil]) {
      const { error } = await answer(chain, "eth_sendRawTransaction", signed);
      assert.ok(error?.message.toLowerCase().startsWith(words), `${error?.message} is not "${words}"`);
    }
  }
});
