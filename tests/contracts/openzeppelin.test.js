// OpenZeppelin's contracts, through ethers.

import assert from "node:assert/strict";
import { test } from "node:test";

import { Contract, WebSocketProvider, ZeroAddress } from "ethers";

import { socketUrl } from "../sdk/testnet.js";
import { by, compiled, confirm, deploy, phraseWallet, published, twoSenders } from "./chain.js";

const [alice, bob] = await twoSenders(phraseWallet(3));

/**
 * Expects a revert that ethers can decode.
 * @param {Promise<unknown>} calling
 * @param {string} name
 * @param {...unknown} values
 */
function reverts(calling, name, ...values) {
  return assert.rejects(calling, (/** @type {import("ethers").CallExceptionError} */ { revert }) => {
    assert.deepEqual([revert?.name, ...(revert?.args ?? [])], [name, ...values]);
    return true;
  });
}

test("an ERC-20 moves between shards, and its events arrive by query and by subscription", async (context) => {
  const token = await deploy(alice, compiled("Token", "OpenZeppelin"), 1000);
  const socket = new WebSocketProvider(socketUrl);
  context.after(() => socket.destroy());
  const heard = new Promise((resolve) => void socket.once({ address: token.target }, resolve));
  // A socket answers in order, so after these the subscription stands.
  await socket.getBlockNumber();
  await socket.getNetwork();

  const approval = await confirm(token.approve(bob, 300));
  await confirm(by(bob, token).transferFrom(alice, bob, 200));
  await Promise.all([confirm(token.transfer(bob, 50)), confirm(by(bob, token).transfer(alice, 20))]);

  assert.deepEqual([await token.balanceOf(alice), await token.balanceOf(bob)], [770n, 230n]);
  assert.equal(await token.balanceOf(alice, { blockTag: approval.blockNumber }), 1000n);
  await reverts(
    by(bob, token).transferFrom.staticCall(alice, bob, 101),
    "ERC20InsufficientAllowance",
    bob.address,
    100n,
    101n,
  );
  const received = await token.queryFilter(token.filters.Transfer(null, bob));
  assert.deepEqual(
    received.map((log) => BigInt(log.data)),
    [200n, 50n],
  );
  assert.equal((await heard).transactionHash, approval.hash);
});

test("an ERC-721 is minted in one shard and passed on from another", async () => {
  const collectible = await deploy(alice, compiled("Collectible", "OpenZeppelin"));
  const [minted] = (await confirm(collectible.mint(bob, 7))).logs;
  assert.deepEqual([...(collectible.interface.parseLog(minted)?.args ?? [])], [ZeroAddress, bob.address, 7n]);
  await reverts(by(bob, collectible).mint.staticCall(bob, 8), "OwnableUnauthorizedAccount", bob.address);
  await reverts(collectible.mint.staticCall(collectible, 8), "ERC721InvalidReceiver", collectible.target);

  await confirm(by(bob, collectible)["safeTransferFrom(address,address,uint256)"](bob, alice, 7));
  assert.equal(await collectible.ownerOf(7), alice.address);
});

test("a proxy keeps its storage through an upgrade", async () => {
  const [first, second] = await Promise.all([
    deploy(alice, compiled("Box", "OpenZeppelin")),
    deploy(bob, compiled("DoublingBox", "OpenZeppelin")),
  ]);
  const initialize = first.interface.encodeFunctionData("initialize", [alice.address]);
  const proxy = await deploy(
    alice,
    published("@openzeppelin/contracts/build/contracts/ERC1967Proxy"),
    first,
    initialize,
  );
  const box = new Contract(proxy.target, second.interface, bob);

  await confirm(box.store(21));
  await assert.rejects(box.double(), { code: "CALL_EXCEPTION" });
  await assert.rejects(box.upgradeToAndCall(second, "0x"), { reason: "not the owner" });
  await confirm(by(alice, box).upgradeToAndCall(second, "0x"));
  await confirm(box.double());
  assert.deepEqual([await box.value(), await second.value()], [42n, 0n]);
});
