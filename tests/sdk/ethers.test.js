import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { readFileSync, writeFileSync } from "node:fs";
import { after, test } from "node:test";

import { JsonRpcProvider, parseEther, Transaction, Wallet, WebSocketProvider } from "ethers";

import { socketUrl, testnet, untilAnnounced } from "./testnet.js";

// By default ethers reuses an answer for 250 ms, which is longer than a transfer takes.
const provider = new JsonRpcProvider(testnet.rpc, undefined, { pollingInterval: 100, cacheTimeout: -1 });
const wallet = new Wallet(testnet.accounts[1].private_key, provider);
after(() => provider.destroy());

for (const type of [0, 1, 2]) {
  test(`ethers sends, confirms and reads back a transfer of type ${type}`, async () => {
    const [to, value] = [Wallet.createRandom().address, parseEther("1.5") + 1n];
    const accessList = type === 1 ? [{ address: to, storageKeys: [] }] : null;
    const before = await provider.getBalance(wallet);
    const sent = await wallet.sendTransaction({ to, value, type, accessList });
    const receipt = (await sent.wait()) ?? assert.fail("no receipt");

    assert.equal(await provider.getBalance(to), value);
    assert.equal(await provider.getBalance(wallet), before - value - receipt.fee);
    // The hash comes out the same only if every signed field does.
    assert.equal(Transaction.from(await receipt.getTransaction()).hash, sent.hash);
    assert.equal((await receipt.getBlock()).transactions[receipt.index], sent.hash);
  });
}

test("ethers recognises the refusals", async () => {
  const to = wallet.address;
  await assert.rejects(wallet.sendTransaction({ to, nonce: 0 }), { code: "NONCE_EXPIRED" });
  await assert.rejects(wallet.sendTransaction({ to, value: parseEther("1000000000") }), { code: "INSUFFICIENT_FUNDS" });
});

test("ethers receives a block by subscription", async () => {
  const socket = new WebSocketProvider(socketUrl);
  const received = new Promise((resolve) => void socket.on("block", resolve));
  await untilAnnounced(received, async () => (await wallet.sendTransaction({ to: wallet.address })).wait());
  const height = await received;
  assert.equal((await socket.getBlock(height))?.number, height);
  await socket.destroy();
});

test("ethers opens an exported wallet", async () => {
  const [passwordFile, out] = [`${process.env.TESTNET}/password`, `${process.env.TESTNET}/exported.json`];
  writeFileSync(passwordFile, "mañana");
  const [sherd, flags] = [process.env.SHERD ?? "sherd", ["--password-file", passwordFile]];
  execFileSync(sherd, ["wallet", "import", "exported", ...flags], { input: wallet.privateKey });
  execFileSync(sherd, ["wallet", "export", "exported", "--out", out, ...flags]);
  const opened = await Wallet.fromEncryptedJson(readFileSync(out, "utf8"), "mañana");
  assert.equal(opened.privateKey, wallet.privateKey);
});
