// A Raft network's page and metrics, which have members and a leader, and no mining. Order matters.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { after, test } from "node:test";

import { chromium } from "playwright-core";

import { call, kill, network, sherd } from "./testnet.js";

const MINED = /shard|miner|mining|seat|\bview|microblock|phase/i;

const executablePath = execFileSync("sh", ["-c", "command -v chromium"], { encoding: "utf8" }).trim();
const browser = await chromium.launch({ executablePath });
after(() => browser.close());
const page = await browser.newPage();
page.setDefaultTimeout(20_000);
/** @type {string[]} */
const errors = [];
page.on("pageerror", (error) => errors.push(error.message));

/** @type {(selector: string, hasText: string | RegExp) => Promise<void>} */
const shows = (selector, hasText) => page.locator(selector, { hasText }).first().waitFor();

async function assertNothingMined() {
  const titles = await page.locator("[title]").evaluateAll((all) => all.map((it) => it.getAttribute("title")));
  assert.doesNotMatch([await page.locator("body").innerText(), ...titles].join("\n"), MINED);
  assert.deepEqual(errors, []);
}

test("the page shows the members, their leader, a block and an address", async () => {
  const recipient = network.accounts[1].bech32;
  assert.ok((await sherd("send", recipient, "1.5")).ok);
  const { leader } = await call("sherd_status");
  for (const [path, title] of [
    ["block/1", "Block 1"],
    [`address/${recipient}`, "Address"],
    [`member/${leader}`, "Member"],
  ]) {
    await page.goto(`${network.rpc}/#/${path}`);
    await shows("#result-title", title);
    await shows(".committee h3", `Led by ${leader.slice(-6)}`);
    await shows(".verdict", "1 member to spare");
    await assertNothingMined();
  }
});

test("the metrics pass promtool", async () => {
  const metrics = await (await fetch(`${network.rpc}/metrics`)).text();
  execFileSync("promtool", ["check", "metrics"], { input: metrics });
  assert.match(metrics, /^sherd_has_leader 1$/m);
  assert.match(metrics, /^sherd_spare_members 1$/m);
  assert.doesNotMatch(metrics, MINED);
});

test("without a majority, the page shows no leader and says who is missing", async () => {
  await kill("node-1");
  await kill("node-2");
  await shows(".committee h3", "No leader");
  await shows(".verdict", /Down: .* No quorum/);
  await shows("#banner", /no leader for \d+ s.*once 1 of them is back/);
  await assertNothingMined();
});
