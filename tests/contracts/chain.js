// Accounts and contracts on the testnet. Test files run at once, so each pays from its own account of the phrase.

import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { after } from "node:test";

import { Contract, ContractFactory, HDNodeWallet, id, JsonRpcProvider, parseEther, Wallet } from "ethers";

import { call, testnet } from "../sdk/testnet.js";

/** @typedef {{ abi: import("viem").Abi & import("ethers").JsonFragment[], bytecode: `0x${string}` }} Artifact */

export const PHRASE = "test test test test test test test test test test test junk";
export const CREATE2_FACTORY = "0x4e59b44847b379578588920cA78FbF26c0B4956C";

/** @param {string} url */
export function connect(url) {
  // By default ethers reuses an answer for 250 ms, which is longer than a call takes.
  const options = { pollingInterval: 50, cacheTimeout: -1, batchStallTime: 0, staticNetwork: true };
  return new JsonRpcProvider(url, testnet.eth_chain_id, options);
}

export const provider = connect(testnet.rpc);
after(() => provider.destroy());

/** @param {number} index */
export function phraseWallet(index) {
  return new Wallet(HDNodeWallet.fromPhrase(PHRASE, "", `m/44'/60'/0'/0/${index}`).privateKey, provider);
}

/**
 * Two funded wallets, which are in different shards unless the testnet was asked to have only one.
 * @param {Wallet} payer
 */
export async function twoSenders(payer) {
  const wallets = Array.from({ length: 32 }, (_, at) => new Wallet(id(`${payer.address} ${at}`), provider));
  const shards = await Promise.all(wallets.map((wallet) => call("sherd_getShardOf", wallet.address)));
  const other = testnet.layout.shards < 2 ? 1 : shards.findIndex((shard) => shard !== shards[0]);
  assert.ok(other > 0, "every sender is in one shard");
  const senders = [wallets[0], wallets[other]];
  for (const to of senders) await confirm(payer.sendTransaction({ to, value: parseEther("100000") }));
  return senders;
}

/**
 * The receipt of a transaction that must succeed.
 * @param {Promise<import("ethers").TransactionResponse>} sending
 */
export async function confirm(sending) {
  return (await (await sending).wait(1, 60_000)) ?? assert.fail("no receipt");
}

/**
 * What `forge build` made of a contract in src/.
 * @param {string} name
 * @returns {Artifact}
 */
export function compiled(name, file = name) {
  const { abi, bytecode } = JSON.parse(readFileSync(`${process.env.FOUNDRY_OUT}/${file}.sol/${name}.json`, "utf8"));
  return { abi, bytecode: bytecode.object };
}

/**
 * A contract as its makers built it.
 * @param {string} path in an npm package
 * @returns {Artifact}
 */
export function published(path) {
  return JSON.parse(readFileSync(new URL(`../node_modules/${path}.json`, import.meta.url), "utf8"));
}

/**
 * @param {Wallet} wallet
 * @param {Artifact} artifact
 * @param {...unknown} parameters
 */
export async function deploy(wallet, { abi, bytecode }, ...parameters) {
  const creation = await new ContractFactory(abi, bytecode).getDeployTransaction(...parameters);
  const { contractAddress } = await confirm(wallet.sendTransaction(creation));
  return new Contract(contractAddress ?? assert.fail("nothing was created"), abi, wallet);
}

/**
 * The same contract, for another sender.
 * @param {Wallet} wallet
 * @param {Contract} contract
 */
export function by(wallet, contract) {
  return new Contract(contract.target, contract.interface, wallet);
}
