// The testnet that run.sh started, as its users reach it.

import { execFile } from "node:child_process";
import { readFileSync } from "node:fs";
import { setTimeout as pause } from "node:timers/promises";

export const { SHERD = "sherd", TESTNET = ".sherd/testnet" } = process.env;

/**
 * @type {{ rpc: string, genesis: string, eth_chain_id: number,
 *   accounts: { private_key: string, address: string, bech32: string }[],
 *   nodes: { name: string, peer_id: string, rpc: string, lookup: boolean }[] }}
 */
export const network = JSON.parse(readFileSync(`${TESTNET}/network.json`, "utf8"));

/**
 * Runs the command with the first account's key.
 * @param {string[]} args
 * @returns {Promise<{ ok: boolean, stdout: string, stderr: string }>}
 */
export function sherd(...args) {
  const env = { ...process.env, SHERD_RPC: network.rpc, SHERD_PRIVATE_KEY: network.accounts[0].private_key };
  return new Promise((resolve) => {
    execFile(SHERD, args, { env }, (error, stdout, stderr) => resolve({ ok: !error, stdout, stderr }));
  });
}

/** @param {string} peer */
export async function kill(peer) {
  const name = network.nodes.find((node) => node.peer_id === peer)?.name ?? peer;
  const { ok, stderr } = await sherd("testnet", "stop", name, "--kill", "--dir", TESTNET);
  if (!ok) throw new Error(stderr);
}

/**
 * Calls the lookup node.
 * @param {string} method
 * @param {unknown[]} params
 * @returns {Promise<any>}
 */
export async function call(method, ...params) {
  const body = JSON.stringify({ jsonrpc: "2.0", id: 1, method, params });
  const { result, error } = await (await fetch(network.rpc, { method: "POST", body })).json();
  if (error) throw new Error(error.message);
  return result;
}

/**
 * Asks until the answer is truthy.
 * @template T
 * @param {string} what
 * @param {number} seconds
 * @param {() => Promise<T | false>} ask
 */
export async function until(what, seconds, ask) {
  for (const deadline = Date.now() + seconds * 1000; Date.now() < deadline; await pause(200)) {
    const answer = await ask();
    if (answer) return answer;
  }
  throw new Error(`waited ${seconds} s for ${what}`);
}
