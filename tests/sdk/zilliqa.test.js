import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { randomBytes } from "node:crypto";
import { readFileSync, writeFileSync } from "node:fs";
import { test } from "node:test";

import { BN, bytes, Long, MessageType, toBech32Address, Zilliqa } from "@zilliqa-js/zilliqa";
import { JsonRpcProvider, Wallet } from "ethers";

import { call, socketUrl, testnet, untilAnnounced } from "./testnet.js";

const [account] = testnet.accounts;
const zilliqa = new Zilliqa(testnet.rpc);
const chain = zilliqa.blockchain;
zilliqa.wallet.addByPrivateKey(account.private_key);

const stranger = () => toBech32Address(randomBytes(20).toString("hex"));

/**
 * @param {Zilliqa} client
 * @param {string} toAddr
 * @param {string} qa
 */
async function send(client, toAddr, qa) {
  const transfer = client.transactions.new({
    version: bytes.pack(testnet.chain_id, 1),
    toAddr,
    amount: new BN(qa),
    gasPrice: new BN((await chain.getMinimumGasPrice()).result ?? assert.fail("no gas price")),
    gasLimit: Long.fromNumber(50),
  });
  const sent = await client.blockchain.createTransaction(transfer, 60, 50);
  assert.ok(sent.isConfirmed());
  return { id: String(sent.id), height: Number(sent.getReceipt()?.epoch_num) };
}

const shards = Math.max(1, testnet.layout.shards);

for (const within of shards > 1 ? [true, false] : [true]) {
  test(`zilliqa-js pays ${within ? "within a shard" : "across shards"}, and amounts past 2^53 survive`, async () => {
    assert.equal((await chain.getShardingStructure()).result?.NumPeers.length, shards);
    const home = await call("sherd_getShardOf", account.address);
    let payee = stranger();
    while (((await call("sherd_getShardOf", payee)) === home) !== within) payee = stranger();

    const amount = String(2n ** 53n + 1n);
    const { id, height } = await send(zilliqa, payee, amount);
    assert.deepEqual((await chain.getBalance(payee)).result, { balance: amount, nonce: 0 });
    const { txParams } = await chain.getTransaction(id);
    assert.deepEqual([toBech32Address(txParams.toAddr), String(txParams.amount)], [payee, amount]);
    assert.equal((await chain.getTransactionStatus(id)).statusMessage, "Confirmed");
    assert.ok((await chain.getTransactionsForTxBlock(height)).result?.[home].includes(id));
  });
}

test("every other query that zilliqa-js wraps gives a result, unless it is about contracts", async () => {
  const { id, height } = await send(zilliqa, stranger(), "1");
  const { epoch } = await call("sherd_status");
  /** @type {Record<string, unknown>} */
  const argument = {
    getBalance: account.bech32,
    getDSBlock: epoch,
    getDSBlockListing: 1,
    getMinerInfo: String(epoch),
    getTxBlockListing: 1,
  };
  const methods = /** @type {Record<string, (argument: unknown) => Promise<{ result?: unknown }>>} */ (
    /** @type {unknown} */ (chain)
  );
  const names = Object.getOwnPropertyNames(Object.getPrototypeOf(chain));
  const queries = names.filter((name) => /^get(?!Transaction(Status)?$)/.test(name) && !/Contract|Proof/.test(name));
  assert.equal(queries.length, 29);
  for (const name of queries) {
    const reply = await methods[name](argument[name] ?? height);
    assert.notEqual(reply.result, undefined, `${name}: ${JSON.stringify(reply)}`);
  }
  assert.ok((await chain.getRecentTransactions()).result?.TxnHashes.includes(id));
  assert.equal((await zilliqa.network.GetNetworkId()).result, String(testnet.chain_id));
  assert.match((await zilliqa.network.getClientVersion()).result, /^sherd/);
  assert.equal((await zilliqa.network.GetProtocolVersion(0)).result, "2");
  assert.match(String((await chain.getSmartContractState(account.address)).error?.message), /not supported/);
});

test("zilliqa-js sends without confirming, and as raw JSON", async () => {
  const fields = {
    version: bytes.pack(testnet.chain_id, 1),
    toAddr: stranger(),
    amount: new BN(1),
    gasPrice: new BN(2_000_000_000),
    gasLimit: Long.fromNumber(50),
  };
  const sent = await chain.createTransactionWithoutConfirm(zilliqa.transactions.new(fields));
  assert.equal(await chain.createTransactionRaw(JSON.stringify(sent.payload)), sent.id);
  assert.ok((await sent.blockConfirm(String(sent.id), 60, 50)).isConfirmed());
});

test("zilliqa-js receives a block by subscription", async () => {
  const subscription = zilliqa.subscriptionBuilder.buildNewBlockSubscriptions(socketUrl);
  const received = new Promise((resolve) => subscription.emitter.on(MessageType.NEW_BLOCK, resolve));
  await subscription.start();
  await untilAnnounced(received, () => send(zilliqa, stranger(), "1"));
  const { TxBlock } = (await received).value;
  await subscription.stop();
  subscription.websocket.close();
  assert.deepEqual(TxBlock, (await chain.getTxBlock(TxBlock.header.BlockNum)).result);
});

test("zilliqa-js opens a file from sherd wallet new, and spends from it", async () => {
  const passwordFile = `${process.env.TESTNET}.password`;
  writeFileSync(passwordFile, "correct shard battery\n");
  const command = ["wallet", "new", "sdk", "--json", "--password-file", passwordFile];
  const wallet = JSON.parse(execFileSync(String(process.env.SHERD), command, { encoding: "utf8" }));

  const owner = new Zilliqa(testnet.rpc);
  const address = await owner.wallet.addByKeystore(readFileSync(wallet.file, "utf8"), "correct shard battery");
  assert.equal(toBech32Address(address), wallet.bech32);
  await send(zilliqa, wallet.bech32, "1000000000000");
  await send(owner, account.bech32, "1");
  assert.deepEqual((await chain.getBalance(address)).result, { balance: "899999999999", nonce: 1 });
});

test("zilliqa-js and ethers each read what the other sent", async () => {
  const provider = new JsonRpcProvider(testnet.rpc, undefined, { pollingInterval: 100 });
  // Several, since a Schnorr signature's s is as often high as low, and Ethereum's never is.
  for (let round = 0; round < 4; round++) {
    const { id, height } = await send(zilliqa, stranger(), "7");
    const shown = (await provider.getBlock(height, true))?.getPrefetchedTransaction(`0x${id}`);
    assert.deepEqual([shown?.from.toLowerCase(), shown?.value], [account.address, 7_000_000n]);
    assert.equal((await provider.getTransactionReceipt(`0x${id}`))?.status, 1);
  }
  const sent = await new Wallet(account.private_key, provider).sendTransaction({
    to: account.address,
    value: 10n ** 6n,
  });
  await sent.wait();
  const shown = await chain.getTransaction(sent.hash);
  assert.ok(shown.isConfirmed());
  assert.equal(String(shown.txParams.amount), "1");
  provider.destroy();
});
