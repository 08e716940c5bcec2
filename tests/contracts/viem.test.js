import assert from "node:assert/strict";
import { test } from "node:test";

import { createWalletClient, http, publicActions } from "viem";
import { mnemonicToAccount } from "viem/accounts";

import { testnet } from "../sdk/testnet.js";
import { compiled, PHRASE } from "./chain.js";

const account = mnemonicToAccount(PHRASE, { addressIndex: 5 });
const client = createWalletClient({ account, transport: http(testnet.rpc), pollingInterval: 100 }).extend(
  publicActions,
);

test("viem deploys, simulates, writes, polls a filter and decodes a revert", async () => {
  const { abi, bytecode } = compiled("Counter");
  const deployed = await client.deployContract({ abi, bytecode, args: [7n], chain: null });
  const address = (await client.waitForTransactionReceipt({ hash: deployed })).contractAddress ?? assert.fail();
  const filter = await client.createContractEventFilter({ abi, address, eventName: "Added" });

  const add = { abi, address, functionName: "add" };
  const { request } = await client.simulateContract({ ...add, args: [35n] });
  const receipt = await client.waitForTransactionReceipt({ hash: await client.writeContract(request) });

  assert.equal(receipt.status, "success");
  assert.equal(await client.readContract({ abi, address, functionName: "number" }), 42n);
  const changes = await client.getFilterChanges({ filter });
  assert.deepEqual(
    changes.map((log) => log.args),
    [{ by: account.address, amount: 35n }],
  );
  await assert.rejects(client.simulateContract({ ...add, args: [101n] }), /TooMuch\(uint256 limit\)\s+\(100\)/);
});
