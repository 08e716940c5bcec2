// The testnet that run.sh started. Test files run at once, so each sends from accounts of its own.

import assert from "node:assert/strict";
import { readFileSync } from "node:fs";

/** @typedef {{ private_key: `0x${string}`, address: string, bech32: string, eth_address: `0x${string}` }} Account */

/** @type {{ rpc: string, chain_id: number, eth_chain_id: number, layout: { shards: number }, accounts: Account[] }} */
export const testnet = JSON.parse(readFileSync(`${process.env.TESTNET}/network.json`, "utf8"));

export const socketUrl = testnet.rpc.replace("http", "ws");

/**
 * Calls a method that no SDK wraps.
 * @param {string} method
 * @param {...unknown} params
 */
export async function call(method, ...params) {
  const body = JSON.stringify({ jsonrpc: "2.0", id: 1, method, params });
  const reply = await (await fetch(testnet.rpc, { method: "POST", body })).json();
  assert.ifError(reply.error);
  return reply.result;
}

/**
 * Pays until a subscription has announced a block. An idle Raft network makes none.
 * @param {Promise<unknown>} announced
 * @param {() => Promise<unknown>} pay
 */
export async function untilAnnounced(announced, pay) {
  for (let tries = 0; !(await Promise.race([announced, Promise.resolve()])); tries++) {
    assert.ok(tries < 20, "no block was announced");
    await pay();
  }
}
