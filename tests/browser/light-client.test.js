// `--verify` against a real chain, directly and through a mock node that alters one answer.

import assert from "node:assert/strict";
import { once } from "node:events";
import { createServer } from "node:http";
import { json } from "node:stream/consumers";
import { test } from "node:test";

import { deploy, send } from "./contract.js";
import { call, network, sherd, until } from "./testnet.js";

const HOLDER = network.accounts[5].address;
const NOBODY = `0x${"12".repeat(20)}`;
const HASH = `0x${"34".repeat(32)}`;

/** @param {string[]} args */
const verify = (...args) => sherd("balance", "--verify", "--genesis", network.genesis, ...args);

/**
 * @param {string} method
 * @param {(result: any) => unknown} alter Changes that method's true result in place.
 * @param {string[]} args
 */
const verifyThroughMock = (method, alter, ...args) =>
  throughMock(method, alter, (url) => verify(HOLDER, "--rpc", url, ...args));

/**
 * @param {string} method
 * @param {(result: any) => unknown} alter
 * @param {(url: string) => ReturnType<typeof sherd>} run
 */
async function throughMock(method, alter, run) {
  const mock = createServer(async (request, response) => {
    const asked = /** @type {{ id: number, method: string, params: unknown[] }} */ (await json(request));
    const result = await call(asked.method, ...asked.params);
    if (asked.method === method) await alter(result);
    response.end(JSON.stringify({ jsonrpc: "2.0", id: asked.id, result }));
  });
  await once(mock.listen(0, "127.0.0.1"), "listening");
  const { port } = /** @type {import("node:net").AddressInfo} */ (mock.address());
  return run(`http://127.0.0.1:${port}`).finally(() => mock.close());
}

const early = await until("a header past the first hand-over", 30, async () => {
  const proof = await call("sherd_getProof", HOLDER);
  return proof.header.block.epoch > 0 && proof;
});
const checkpoint = await until("a later block", 30, async () => {
  const { height, hash } = await call("sherd_getBlock");
  return height > early.header.block.height && hash;
});

const { address: contract } = await deploy();
const unset = await call("sherd_getProof", contract, "0x0");
await send({ to: contract, value: 7 });

test("a balance is proven from genesis, with the header's age", async () => {
  const { stdout, stderr } = await verify(HOLDER);
  assert.match(stdout, /^100000000 coins\nVerified from genesis at block \d+, whose header is \d+s old\n$/, stderr);
});

test("an account's absence is proven", async () => {
  const { exists, wei, verified } = JSON.parse((await verify(NOBODY, "--json")).stdout);
  assert.deepEqual({ exists, wei, verified }, { exists: false, wei: "0", verified: true });
});

test("a checkpoint needs no earlier epoch", async () => {
  const { stdout, stderr } = await verifyThroughMock(
    "sherd_getEpochProofs",
    (it) => it.splice(0),
    "--checkpoint",
    checkpoint,
  );
  assert.match(stdout, /^100000000 coins\nVerified from the checkpoint/, stderr);
});

test("a mock that alters nothing is believed", async () => {
  assert.ok((await verifyThroughMock("sherd_getProof", () => {})).ok);
});

const [PROOF, EPOCHS, CHECKPOINT] = ["sherd_getProof", "sherd_getEpochProofs", "sherd_getCheckpoint"];

/** @param {any} claimed */
function enrich(claimed) {
  claimed.account.balance += "0";
  claimed.proof.bucket.find((/** @type {any[]} */ [address]) => address === claimed.address)[1] = claimed.account;
}

/** A true proof from another bucket, which shows no account of the holder's. */
const stranger = await Promise.all(network.accounts.map(({ address }) => call(PROOF, address))).then(
  (proofs) => proofs.find(({ proof }) => !JSON.stringify(proof.bucket).includes(early.address)).address,
);

/** @type {[lie: string, method: string, alter: (result: any) => unknown, cause: RegExp, ...args: string[]][]} */
const LIES = [
  ["a balance", PROOF, (it) => (it.account.balance += "0"), /its own proof contradicts/],
  ["an absence", PROOF, (it) => (it.account = null), /its own proof contradicts/],
  ["a proof", PROOF, enrich, /proof is false: .*does not lead/],
  [
    "the address of a proof",
    PROOF,
    async (it) => Object.assign(it, await call(PROOF, stranger), { address: HOLDER, account: null }),
    /proof is false: .*does not lead/,
  ],
  ["a state root", PROOF, (it) => (it.header.block.state_root = HASH), /header is false: .*certificate is invalid/],
  [
    "a certificate",
    PROOF,
    (it) => (it.header.certificate = early.header.certificate),
    /header is false: .*certificate is invalid/,
  ],
  ["its network", PROOF, (it) => (it.genesis_hash = HASH), /follows the network with genesis 0x3434/],
  ["a committee", EPOCHS, ([it]) => (it.directory[0].seats += 9), /epoch 0 ended is false: the committee/],
  ["a hand-over", EPOCHS, ([it]) => (it.header.block.next_directory = HASH), /epoch 0 ended is false: .*certificate/],
  ["having hand-overs", EPOCHS, (it) => it.splice(0), /no proof of how epoch 0 ended/],
  [
    "a checkpoint's header",
    CHECKPOINT,
    (it) => (it.header = early.header),
    /not the checkpoint's/,
    "--checkpoint",
    checkpoint,
  ],
  [
    "a checkpoint's committee",
    CHECKPOINT,
    (it) => it.directory.pop(),
    /checkpoint is false: the committee/,
    "--checkpoint",
    checkpoint,
  ],
  [
    "having passed a checkpoint",
    PROOF,
    (it) => Object.assign(it, early),
    /older than the trusted block/,
    "--checkpoint",
    checkpoint,
  ],
];

for (const [lie, method, alter, cause, ...args] of LIES) {
  test(`a node that lies about ${lie} is rejected`, async () => {
    const { ok, stdout, stderr } = await verifyThroughMock(method, alter, ...args);
    assert.deepEqual({ ok, stdout }, { ok: false, stdout: "" });
    assert.match(stderr, cause);
  });
}

/** @param {string[]} args */
const verifySlot = (...args) => sherd("storage", "--verify", "--genesis", network.genesis, contract, ...args);
const ZERO = `0x${"0".repeat(64)}`;

test("a storage slot is proven, and so is one that was never set", async () => {
  const { stdout, stderr } = await throughMock(
    PROOF,
    () => {},
    (url) => verifySlot("0", "--rpc", url),
  );
  assert.match(stdout, /^0x0{63}7\nVerified from genesis at block \d+/, stderr);
  const { value, verified } = JSON.parse((await verifySlot("0x1", "--json")).stdout);
  assert.deepEqual({ value, verified }, { value: ZERO, verified: true });
});

/** @type {[lie: string, alter: (result: any) => unknown, cause: RegExp][]} */
const SLOT_LIES = [
  ["a slot's value", (it) => (it.slot.value = HASH), /its own proof contradicts/],
  ["a slot being unset", (it) => (it.slot.value = ZERO), /its own proof contradicts/],
  [
    "a slot's proof",
    (it) => (it.slot = JSON.parse(JSON.stringify(it.slot).replaceAll(it.slot.value, HASH))),
    /proof is false: .*does not lead/,
  ],
  ["the block of a slot's proof", (it) => (it.slot = unset.slot), /proof is false: .*does not lead/],
  [
    "the state root above a slot",
    (it) => ((it.slot = unset.slot), (it.header.block.state_root = unset.header.block.state_root)),
    /header is false/,
  ],
  ["having a slot's proof", (it) => delete it.slot, /no proof of the slot/],
];

for (const [lie, alter, cause] of SLOT_LIES) {
  test(`a node that lies about ${lie} is rejected`, async () => {
    const { ok, stdout, stderr } = await throughMock(PROOF, alter, (url) => verifySlot("0", "--rpc", url));
    assert.deepEqual({ ok, stdout }, { ok: false, stdout: "" });
    assert.match(stderr, cause);
  });
}
