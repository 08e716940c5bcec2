import assert from "node:assert/strict";
import { test } from "node:test";

import { createWalletClient, defineChain, http, parseEther, publicActions } from "viem";
import { generatePrivateKey, privateKeyToAccount, privateKeyToAddress } from "viem/accounts";

import { testnet } from "./testnet.js";

const chain = defineChain({
  id: testnet.eth_chain_id,
  name: "sherd",
  nativeCurrency: { name: "coin", symbol: "COIN", decimals: 18 },
  rpcUrls: { default: { http: [testnet.rpc] } },
});
const account = privateKeyToAccount(testnet.accounts[2].private_key);
const client = createWalletClient({ account, chain, transport: http(), pollingInterval: 100 }).extend(publicActions);

for (const type of /** @type {const} */ (["legacy", "eip1559"])) {
  test(`viem sends, confirms and reads back a transfer of type ${type}`, async () => {
    const [to, value] = [privateKeyToAddress(generatePrivateKey()), parseEther("1.5")];
    const hash = await client.sendTransaction({ to, value, type });
    const receipt = await client.waitForTransactionReceipt({ hash });
    assert.deepEqual([receipt.status, receipt.type, receipt.gasUsed], ["success", type, 21_000n]);

    assert.equal(await client.getBalance({ address: to }), value);
    const block = await client.getBlock({ blockHash: receipt.blockHash, includeTransactions: true });
    assert.deepEqual(block.transactions[receipt.transactionIndex], await client.getTransaction({ hash }));
  });
}
