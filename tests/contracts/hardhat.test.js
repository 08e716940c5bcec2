import assert from "node:assert/strict";
import { cpSync, mkdtempSync, symlinkSync } from "node:fs";
import { resolve } from "node:path";
import { test } from "node:test";

import { testnet } from "../sdk/testnet.js";
import { phraseWallet, provider } from "./chain.js";
import { run } from "./programs.js";

test("Hardhat compiles, deploys, calls and reads logs", async () => {
  const cwd = mkdtempSync(`${process.env.HOME}/hardhat`);
  cpSync("hardhat", cwd, { recursive: true });
  cpSync("src/Counter.sol", `${cwd}/contracts/Counter.sol`);
  cpSync("../package.json", `${cwd}/package.json`);
  symlinkSync(resolve("../node_modules"), `${cwd}/node_modules`);

  const env = { ...process.env, SHERD_RPC: testnet.rpc, PRIVATE_KEY: phraseWallet(2).privateKey };
  const printed = await run("hardhat", ["run", "deploy.js", "--network", "sherd"], { cwd, env });
  const { address, added } = JSON.parse(printed.slice(printed.lastIndexOf("{")));
  assert.deepEqual([added, BigInt(await provider.getStorage(address, 0))], [35, 42n]);
});
