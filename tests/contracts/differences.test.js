// What docs/contracts.md says of the testnet, and of the differences from Ethereum.

import assert from "node:assert/strict";
import { test } from "node:test";

import { BN, bytes, Long, toBech32Address, Zilliqa } from "@zilliqa-js/zilliqa";
import {
  concat,
  dataLength,
  getCreate2Address,
  getCreateAddress,
  keccak256,
  parseEther,
  toBeHex,
  toQuantity,
  Wallet,
  ZeroAddress,
  ZeroHash,
} from "ethers";

import { call, testnet } from "../sdk/testnet.js";
import { compiled, confirm, CREATE2_FACTORY, deploy, phraseWallet, provider } from "./chain.js";

const wallet = phraseWallet(7);
const witness = await deploy(wallet, compiled("Witness"));
const gasPrice = BigInt(await call("eth_gasPrice"));

/** @param {import("ethers").TransactionReceipt} receipt */
const logged = (receipt) => witness.interface.parseLog(receipt.logs[0])?.args.toObject();

/**
 * Signs with the next nonces, and sends in one batch.
 * @param {...import("ethers").TransactionRequest} requests
 */
async function sendTogether(...requests) {
  const [nonce, chainId] = [await wallet.getNonce(), testnet.eth_chain_id];
  const signing = requests.map((it, at) =>
    wallet.signTransaction({ type: 0, chainId, gasPrice, nonce: nonce + at, ...it }),
  );
  const hashes = await Promise.all(
    (await Promise.all(signing)).map((it) => provider.send("eth_sendRawTransaction", [it])),
  );
  return Promise.all(hashes.map(async (hash) => (await provider.waitForTransaction(hash, 1, 60_000)) ?? assert.fail()));
}

test("the ten accounts of the phrase start with coins", async () => {
  for (let index = 0; index < 10; index++) {
    assert.equal(await provider.getBalance(phraseWallet(index), 0), parseEther("100000000"));
  }
});

test("the CREATE2 factory passes on coins and reverts, and refuses a repeat or a short input", async () => {
  const [empty, reverting] = ["0x00", "0x602a5f5260205ffd"];
  const request = { to: CREATE2_FACTORY, data: concat([ZeroHash, empty]), value: 5 };
  const address = getCreate2Address(CREATE2_FACTORY, ZeroHash, keccak256(empty));
  assert.equal(await wallet.call(request), address.toLowerCase());
  await confirm(wallet.sendTransaction(request));
  assert.equal(await provider.getBalance(address), 5n);

  await assert.rejects(wallet.call(request), { data: "0x" });
  await assert.rejects(wallet.call({ ...request, data: toBeHex(1, 31) }), { data: "0x" });
  await assert.rejects(wallet.call({ ...request, data: concat([ZeroHash, reverting]) }), { data: toBeHex(42, 32) });
});

test("a call sees its block as JSON-RPC shows it", async () => {
  const receipt = await confirm(witness.logBlock());
  const block = await receipt.getBlock();
  assert.deepEqual(logged(receipt), {
    number: BigInt(block.number),
    timestamp: BigInt(block.timestamp),
    parent: block.parentHash,
    prevrandao: block.prevRandao,
    coinbase: block.miner,
    gaslimit: 2_601_254_912n,
    basefee: gasPrice,
    blobbasefee: 1n,
  });
  assert.deepEqual([block.gasLimit, block.baseFeePerGas], [2_601_254_912n, gasPrice]);
});

test("a call sees the later transfers and debits of its block", async () => {
  for (let tries = 0; tries < 20; tries++) {
    const [payee, before] = [Wallet.createRandom().address, await provider.getBalance(wallet)];
    const look = { ...(await witness.logBalances.populateTransaction(payee)), gasLimit: 100_000 };
    const [first, , last] = await sendTogether(look, { to: payee, value: 9, gasLimit: 21_000 }, look);
    if (first.blockNumber !== last.blockNumber) continue;
    assert.deepEqual(logged(first), { sender: before - 221_000n * gasPrice - 9n, other: 9n });
    return;
  }
  assert.fail("the three never shared a block");
});

test("coins sent to a final contract run its code, which 21,000 gas cannot pay for", async () => {
  const [short] = await sendTogether({ to: witness.target, value: 1, gasLimit: 21_000 });
  const estimated = await confirm(wallet.sendTransaction({ to: witness, value: 1 }));
  assert.deepEqual([short.status, estimated.logs.length, await provider.getBalance(witness)], [0, 1, 1n]);
});

test("unsupported transactions are refused, with the cause", async () => {
  const plain = { to: wallet.address, gasLimit: 3_000_000 };
  const typed = { ...plain, gasPrice: null, maxFeePerGas: gasPrice };
  const blobVersionedHashes = [`0x01${"00".repeat(31)}`];
  const authorizationList = [await wallet.authorize({ address: witness.target })];
  await assert.rejects(
    sendTogether({ ...typed, type: 3, maxFeePerBlobGas: 1, blobVersionedHashes }),
    /type not supported/,
  );
  await assert.rejects(sendTogether({ ...typed, type: 4, authorizationList }), /type not supported/);
  await assert.rejects(sendTogether({ ...plain, chainId: 0 }), { code: "UNSUPPORTED_OPERATION" });
  await assert.rejects(sendTogether({ ...plain, to: ZeroAddress }), /zero address/);
  await assert.rejects(sendTogether({ ...plain, gasLimit: 2 ** 24 + 1 }), /gas limit too high/);
});

test("a transaction may have 65,438 bytes and no more", async () => {
  const request = { type: 0, chainId: testnet.eth_chain_id, gasPrice, to: wallet.address, gasLimit: 3_000_000 };
  const nonce = await wallet.getNonce();
  /** @param {number} size */
  async function ofSize(size) {
    // A signature's length varies, so a try can miss.
    for (let [tries, length] = [0, size - 100]; tries < 20; tries++) {
      const signed = await wallet.signTransaction({
        ...request,
        nonce,
        data: `0x${"01".repeat(length)}`,
        value: tries,
      });
      if (dataLength(signed) === size) return signed;
      length += size - dataLength(signed);
    }
    return assert.fail(`no transaction came to ${size} bytes`);
  }
  await assert.rejects(provider.broadcastTransaction(await ofSize(65_439)), /oversized data/);
  await confirm(provider.broadcastTransaction(await ofSize(65_438)));
});

test("fees and the coins of a contract that destroys itself go to the reward, not to the proposer", async () => {
  const [value, destroysItself] = [parseEther("1000"), "0x30ff"];
  for (let tries = 0; tries < 5; tries++) {
    const before = await call("sherd_status");
    const [receipt] = await sendTogether({ data: destroysItself, value, gasLimit: 100_000, gasPrice: 2n * gasPrice });
    const [after, { miner, number }] = [await call("sherd_status"), await receipt.getBlock()];
    // A hand-over pays the pot out.
    if (after.epoch !== before.epoch) continue;
    assert.ok(BigInt(after.pot) - BigInt(before.pot) >= value + receipt.fee);
    assert.equal(after.supply, before.supply);
    assert.equal(await provider.getBalance(miner, number), await provider.getBalance(miner, number - 1));
    return;
  }
  assert.fail("every try met a hand-over");
});

test("a plain transfer that is ordered before its contract is final runs no code", async () => {
  for (let tries = 0; tries < 20; tries++) {
    const to = getCreateAddress({ from: wallet.address, nonce: await wallet.getNonce() });
    const creation = { data: compiled("Witness").bytecode, gasLimit: 1_000_000 };
    const [created, paid] = await sendTogether(creation, { to, value: 1, gasLimit: 21_000 });
    if (created.blockNumber !== paid.blockNumber) continue;
    assert.deepEqual([created.status, paid.status, paid.logs, await provider.getBalance(to)], [1, 1, [], 1n]);
    return;
  }
  assert.fail("the two never shared a block");
});

test("Zilliqa's form cannot pay a contract, but a contract can pay a Zilliqa address", async () => {
  const { private_key, address } = testnet.accounts[1];
  const zilliqa = new Zilliqa(testnet.rpc);
  zilliqa.wallet.addByPrivateKey(private_key);
  const payment = zilliqa.transactions.new({
    version: bytes.pack(testnet.chain_id, 1),
    toAddr: toBech32Address(`${witness.target}`),
    amount: new BN(1),
    gasPrice: new BN(2_000_000_000),
    gasLimit: Long.fromNumber(50),
  });
  await assert.rejects(zilliqa.blockchain.createTransactionWithoutConfirm(payment), { message: /contract/ });
  await confirm(witness.pay(address, { value: parseEther("1") }));
  assert.equal((await call("GetBalance", address)).balance, "100000001000000000000");
});

test("there are no system contracts, proofs, keys or test methods", async () => {
  for (const system of ["0x0000F90827F1C53a10cb7A02335B175320002935", "0x000F3df6D732807Ef1319fB7B8bB8522d0Beac02"]) {
    assert.equal(await provider.getCode(system), "0x");
  }
  for (const method of ["eth_getProof", "anvil_setBalance", "evm_mine"]) {
    await assert.rejects(provider.send(method, []), /"code": -32601/);
  }
  assert.deepEqual(await call("eth_accounts"), []);
});

test("the zero address holds block hashes", async () => {
  const { number, parentHash } = await (await confirm(witness.logBlock())).getBlock();
  assert.equal(
    await call("eth_getStorageAt", ZeroAddress, toQuantity((number - 1) % 256), toQuantity(number)),
    parentHash,
  );
});
