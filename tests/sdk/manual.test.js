import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { readFileSync } from "node:fs";
import { test } from "node:test";

import { call, testnet } from "./testnet.js";

const PAYEE = "zil1k3369w94twn0f49peh8sx9e4t5rx0c56q3vm22";
/** @type {Record<string, string[]>} */
const INTERPRETERS = { js: ["node", "--input-type=module"], python: ["python"], sh: ["bash", "-e"] };

test("the examples in docs/rpc.md run as written", async () => {
  const manual = readFileSync("../../docs/rpc.md", "utf8").replaceAll("http://127.0.0.1:4201", testnet.rpc);
  const env = { ...process.env, SHERD_PRIVATE_KEY: testnet.accounts[3].private_key };
  for (const [, language, input] of manual.matchAll(/^```(\w+)\n(.*?)^```/gms)) {
    const [program, ...flags] = INTERPRETERS[language];
    const printed = execFileSync(program, flags, { input, env, encoding: "utf8", stdio: "pipe" });
    assert.doesNotMatch(printed, /^$|"error":\{/, input);
  }
  assert.equal((await call("GetBalance", PAYEE)).balance, "4500000000000");
});
