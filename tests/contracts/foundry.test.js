import assert from "node:assert/strict";
import { mkdtempSync, readFileSync, writeFileSync } from "node:fs";
import { test } from "node:test";

import { concat, encodeBytes32String, getCreate2Address, keccak256, toBeHex } from "ethers";

import { testnet } from "../sdk/testnet.js";
import { compiled, CREATE2_FACTORY, phraseWallet, provider } from "./chain.js";
import { run, startAnvil } from "./programs.js";

const wallet = phraseWallet(1);
const [URL, KEY] = [`--rpc-url=${testnet.rpc}`, `--private-key=${wallet.privateKey}`];
const anvil = await startAnvil();

/** @param {...string} words */
const cast = (...words) => run("cast", [...words, URL]);
/** @param {string} counter */
const numberOf = (counter) => cast("call", counter, "number()(uint256)");

/**
 * Broadcasts a function of the script, and gives what it returned.
 * @param {...string} words
 * @returns {Promise<Record<string, string>>}
 */
async function script(...words) {
  const printed = await run("forge", ["script", "script/Deploy.s.sol", URL, KEY, "--broadcast", ...words]);
  return Object.fromEntries([...printed.matchAll(/^(\w+): contract Counter (\w+)$/gm)].map((found) => found.slice(1)));
}

/**
 * @param {string} salt
 * @param {number} first
 */
function saltedAddress(salt, first) {
  const code = concat([compiled("Counter").bytecode, toBeHex(first, 32)]);
  return getCreate2Address(CREATE2_FACTORY, encodeBytes32String(salt), keccak256(code));
}

test("forge create deploys, and cast sends, calls, reads logs and replays", async () => {
  const flags = [URL, KEY, "--broadcast", "--json", "--constructor-args", "7"];
  const { deployedTo } = JSON.parse(await run("forge", ["create", "src/Counter.sol:Counter", ...flags]));
  const receipt = JSON.parse(await cast("send", deployedTo, "add(uint256)", "35", KEY, "--json"));
  assert.equal(await numberOf(deployedTo), "42");
  assert.equal(BigInt(await cast("storage", deployedTo, "0", `--block=${receipt.blockNumber - 1}`)), 7n);

  const event = ["Added(address indexed,uint256)", wallet.address];
  const logs = JSON.parse(await cast("logs", "--from-block=0", "--address", deployedTo, ...event, "--json"));
  assert.deepEqual([logs.length, logs], [1, receipt.logs]);

  await assert.rejects(cast("send", deployedTo, "add(uint256)", "0", KEY), /execution reverted: nothing to add/);
  assert.match(await cast("run", receipt.transactionHash), new RegExp(`Gas used: ${Number(receipt.gasUsed)}$`));
});

test("forge script deploys, directly and through the CREATE2 factory", async () => {
  const { plain, salted } = await script();
  assert.equal(salted, saltedAddress("called", 10));
  assert.deepEqual([await numberOf(plain), await numberOf(salted)], ["3", "30"]);
});

test("forge script broadcasts a salted new, given the factory code that it insists on", async () => {
  const [own, anvils] = [
    await provider.getCode(CREATE2_FACTORY),
    await run("cast", ["code", CREATE2_FACTORY, "-r", anvil]),
  ];
  await assert.rejects(script("--sig", "saltedNew(bytes)", own), /invalid CREATE2 deployer bytecode/);
  const { salted } = await script("--sig", "saltedNew(bytes)", anvils);
  assert.equal(salted, saltedAddress("new", 100));
  assert.equal(await numberOf(salted), "105");
});

test("cast opens an exported wallet and pays with it", async () => {
  const folder = mkdtempSync(`${process.env.HOME}/wallet`);
  const [passwordFile, out] = [`${folder}/password`, `${folder}/exported.json`];
  writeFileSync(passwordFile, "mañana\n");
  const env = { ...process.env, KEY: wallet.privateKey, PASSWORD: passwordFile, OUT: out };
  const commands = `"$SHERD" wallet import exported --password-file "$PASSWORD" <<<"$KEY"
    "$SHERD" wallet export exported --password-file "$PASSWORD" --out "$OUT"`;
  await run("bash", ["-ec", commands], { env });
  const keystore = ["--keystore", out, "--password-file", passwordFile];
  const receipt = JSON.parse(await cast("send", wallet.address, "--value=1", ...keystore, "--json"));
  assert.deepEqual([receipt.from, receipt.status], [wallet.address.toLowerCase(), "0x1"]);
});

test("the example in docs/contracts.md runs, without the libraries that forge init downloads", async () => {
  const [, example] = readFileSync("../../docs/contracts.md", "utf8").match(/^```sh\n(.*?)^```/ms) ?? assert.fail();
  const commands = example.replace("http://127.0.0.1:4201", testnet.rpc).replace("forge init", "forge init --offline");
  const env = { ...process.env, FOUNDRY_OUT: undefined, FOUNDRY_CACHE_PATH: undefined };
  assert.match(await run("bash", ["-ec", commands], { env, cwd: mkdtempSync(`${process.env.HOME}/example`) }), /\n42$/);
});
