// The lookup node's page, metrics and health, while its testnet runs, loses a leader, halts and goes away. Order matters.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { after, test } from "node:test";

import { chromium } from "playwright-core";

import { REASON, deploy, send } from "./contract.js";
import { TESTNET, call, kill, network, sherd, until } from "./testnet.js";

const executablePath = execFileSync("sh", ["-c", "command -v chromium"], { encoding: "utf8" }).trim();
const browser = await chromium.launch({ executablePath });
after(() => browser.close());
const page = await browser.newPage();
page.setDefaultTimeout(20_000);

/** @type {string[]} */
const requests = [];
/** @type {string[]} */
const errors = [];
page.on("request", (request) => requests.push(request.url()));
page.on("pageerror", (error) => errors.push(error.message));
page.on("console", (message) => message.type() === "error" && errors.push(message.text()));

const metrics = async () => (await fetch(`${network.rpc}/metrics`)).text();
/** @type {(selector: string, hasText: string | RegExp) => Promise<void>} */
const shows = (selector, hasText) => page.locator(selector, { hasText }).first().waitFor();

/** @param {string} text */
async function search(text) {
  await page.getByRole("searchbox").fill(text);
  await page.keyboard.press("Enter");
}

test("the page shows the committees, and a new final block arrives", async () => {
  const response = await page.goto(network.rpc);
  assert.match(response?.headers()["content-security-policy"] ?? "", /default-src 'none'/);
  await shows("#state", "Live");
  assert.deepEqual(await page.locator(".committee h3").allTextContents(), ["Directory", "Shard 0", "Shard 1"]);
  assert.equal(await page.locator(".committee .seat.leader").count(), 3);
  const { height } = await call("sherd_status");
  await page.locator(`#blocks a[href="#/block/${height + 2}"]`).waitFor();
});

test("search finds a transfer, and links lead on to its block and its recipient", async () => {
  const recipient = network.accounts[1].bech32;
  const { id } = JSON.parse((await sherd("send", recipient, "1.5", "--json")).stdout);
  await search(` ${id.replace("0x", "").toUpperCase()} `);
  await shows("#result .stage-final", "Final");
  await shows("#result dd", "1.5 coins");
  assert.match(page.url(), /#\/transfer\/0x[0-9a-f]{64}$/);

  await page.reload();
  await page.locator('#result a[href^="#/block/"]').click();
  await shows("#result td", "1.5 coins");
  await page.locator(`#result a[href="#/address/${recipient}"]`).click();
  await shows("#result dd", "100,000,001.5 coins");
  await shows("#result tr", /Received.*\+1\.5 coins/);
  await shows("#result tr", /Genesis.*\+100,000,000 coins/);
});

test("a creation leads to its contract, and a call shows its gas and logs", async () => {
  const { id, address } = await deploy();
  const paid = await send({ to: address, value: 0xabcdef });
  await search(id);
  await shows("#result-title", "Contract creation");
  await page.locator("#result .fact", { hasText: "Created" }).getByText(address).click();
  await shows("#result .fact", /Code128 bytes/);
  await page.locator(`#result a[href="#/transfer/${paid}"]`, { hasText: "Received in a call" }).click();
  await shows("#result .fact", /OutcomeSucceeded/);
  await shows("#result .fact", /Gas[\d,]+ of 200,000/);
  await shows("#result .fact", new RegExp(`Log 1From ${address}Topic 0x[0-9a-f]{64}Data 0x0{58}abcdef`));
  await page.locator('#result a[href^="#/block/"]').click();
  await shows("#result td", /, call$/);
});

test("a reverted call is not shown as paid, and its reason stays text on a narrow screen", async () => {
  const id = await send({ to: (await deploy()).address });
  await page.setViewportSize({ width: 320, height: 740 });
  await search(id);
  await shows("#result .stage-dropped", "Failed");
  await shows("#result dd", "not moved");
  assert.equal(await page.locator("#result bdi").innerText(), REASON);
  assert.equal(await page.locator("#result img, #result .stage-final").count(), 0);
  assert.ok(await page.evaluate(() => document.documentElement.scrollWidth <= innerWidth));
  await page.locator('#result a[href^="#/block/"]').click();
  await shows("#result td", "Reverted");
  await page.locator("#result tr", { hasText: "Reverted" }).locator('a[href^="#/address/"]').first().click();
  await shows("#result tr", /Failed call.*0 coins, fee/);
  await page.setViewportSize({ width: 1280, height: 720 });
});

test("a search for nothing that exists says so", async () => {
  await search("<b>bold</b>");
  await shows("#result", "Expected a height");
  await search("999,999,999");
  await shows("#result", "knows no block or transfer 999,999,999");
  assert.match(await page.locator("#result").innerText(), /It has searched blocks 0 to \d/);
  await page.keyboard.press("Escape");
  await page.locator("#result").waitFor({ state: "hidden" });
});

test("an address is shown with both checksums, and a mistyped one is refused as on the command line", async () => {
  // The example of Zilliqa's SDK.
  const zilliqa = "0x4BAF5faDA8e5Db92C3d3242618c5B47133AE003C";
  await search(zilliqa.toLowerCase());
  await shows("#result dd", new RegExp(zilliqa));
  const mistyped = zilliqa.replace("003C", "004C");
  await search(mistyped);
  await shows("#result-title", "Not found");
  const reason = (await page.locator("#result-body").innerText()).slice(1, -1);
  assert.ok((await sherd("balance", mistyped)).stderr.includes(reason), reason);
});

test("a slow search does not leave the last result under its link", async () => {
  await search("1");
  await shows("#result-title", "Block 1");
  let release = () => {};
  const released = new Promise((resolve) => (release = () => resolve(0)));
  await page.route(`${network.rpc}/`, async (route) => {
    if (route.request().postData()?.includes("sherd_search")) await released;
    await route.continue();
  });
  await search("2");
  await shows("#result-title", "Searching");
  assert.equal(await page.locator("#result-body").innerText(), "");
  release();
  await shows("#result-title", "Block 2");
  await page.unrouteAll({ behavior: "wait" });
  await page.keyboard.press("Escape");
  await page.locator("#result").waitFor({ state: "hidden" });
});

/** Waits until the page has heard of two more blocks. */
async function twoMoreBlocks() {
  const height = async () => Number((await page.locator("#height").innerText()).replaceAll(",", ""));
  const before = await height();
  await until("two more blocks", 20, async () => (await height()) >= before + 2);
}

test("the strip stands still under the pointer and the keyboard's focus, and then moves on", async () => {
  await page.setViewportSize({ width: 390, height: 740 });
  await twoMoreBlocks();
  const oldest = page.locator("#blocks a").first();
  await oldest.hover();
  const aimedAt = await oldest.getAttribute("href");
  await twoMoreBlocks();
  await page.mouse.down();
  await page.mouse.up();
  await page.waitForURL(`${network.rpc}/${aimedAt}`);
  await shows("#result-title", "Block");
  await page.mouse.move(0, 0);

  await page.keyboard.press("Tab");
  for (const selector of ["#blocks a", ".members a"]) {
    const target = await page.locator(selector).first().elementHandle();
    await target?.focus();
    await twoMoreBlocks();
    assert.ok(await target?.evaluate((it) => it === document.activeElement), selector);
  }
  assert.notEqual(await oldest.getAttribute("href"), aimedAt);
});

test("a member's label is in testnet status, and search finds it", async () => {
  const peer = (await call("sherd_getRoster")).shards[1][0].peer_id;
  const label = await page.locator(`.committee li[title^="${peer}"] small`).last().innerText();
  const { name } = network.nodes.find((node) => node.peer_id === peer) ?? {};
  assert.match((await sherd("testnet", "status", "--dir", TESTNET)).stdout, new RegExp(`^${name} .* ${label} `, "m"));
  await search(label);
  await shows("#result dd", peer);
  await shows("#result dd", "in shard 1");
  assert.ok(page.url().endsWith(`#/member/${peer}`));
});

test("a peer's words stay text", async () => {
  const words = "<img src=page/icon.svg><b>refused</b>";
  await page.route(`${network.rpc}/`, async (route) => {
    const json = await (await route.fetch()).json();
    if (json.result?.peer_id) json.result.last_refusal = words;
    await route.fulfill({ json });
  });
  await shows("#node dd", words);
  assert.equal(await page.locator("#node img, #node b").count(), 0);
  await page.unrouteAll({ behavior: "wait" });
});

test("a wallet is asked to add the network, and without one the settings are shown", async () => {
  await page.getByRole("button", { name: "Add to wallet" }).click();
  await shows("#wallet", "has no wallet");
  await shows("#ethereum-settings dd", String(network.eth_chain_id));
  await shows("#zilliqa-settings dd", await call("GetNetworkId"));
  await page.keyboard.press("Escape");

  await page.evaluate("window.ethereum = { request: async (call) => { window.asked = call; } }; 0");
  await page.getByRole("button", { name: "Add to wallet" }).click();
  await shows("#wallet", "is in your wallet");
  const { method, params } = /** @type {any} */ (await page.evaluate("window.asked"));
  assert.deepEqual(
    [method, params[0].chainId, params[0].rpcUrls, params[0].nativeCurrency.decimals],
    ["wallet_addEthereumChain", await call("eth_chainId"), [`${network.rpc}/`], 18],
  );
  await page.keyboard.press("Escape");
});

test("over plain HTTP from another host, the wallet dialog says why it cannot add the network", async () => {
  const remote = await browser.newPage();
  // The name is never looked up: every request is answered from the testnet.
  await remote.route("**", async (route) => {
    const url = network.rpc + new URL(route.request().url()).pathname;
    await route.fulfill({ response: await route.fetch({ url }) });
  });
  await remote.goto("http://node.test/");
  await remote.locator("#live").waitFor();
  await remote.getByRole("button", { name: "Add to wallet" }).click();
  assert.match(await remote.locator("#wallet-note").innerText(), /only over HTTPS or from localhost/);
  await remote.unrouteAll({ behavior: "ignoreErrors" });
  await remote.close();
});

test("the page fits a phone, with a block's amounts in sight", async () => {
  const { id } = JSON.parse((await sherd("send", network.accounts[2].bech32, "1234567.123456789012", "--json")).stdout);
  await search(String((await call("sherd_search", id)).height));
  const amount = page.locator("#result td", { hasText: "1,234,567.123456789012 coins" });
  for (const width of [390, 320]) {
    await page.setViewportSize({ width, height: 740 });
    const box = await amount.boundingBox();
    assert.ok(box && box.x + box.width <= width, `${width} px`);
    await until("the page to fit", 5, () => page.evaluate(() => document.documentElement.scrollWidth <= innerWidth));
  }
});

test("a member's own page marks its seat, and shows its rewards", async () => {
  const { shards } = await call("sherd_getRoster");
  const miner = network.nodes.find((node) => node.peer_id === shards[1][0].peer_id);
  const own = await browser.newPage();
  await own.goto(`${miner?.rpc}`);
  await own.locator(`.committee li[title^="${miner?.peer_id}"] .seat.self`).waitFor();
  assert.match(await own.locator("#node").innerText(), /Seats\s+1 in .*Rewards\s+[\d,.]+ coin/s);
  await own.getByRole("button", { name: "Add to wallet" }).click();
  const dialog = await own.locator("#wallet").innerText();
  assert.ok(dialog.includes("is not a lookup") && !dialog.includes(`${miner?.rpc}`), dialog);
  await own.goto(`${miner?.rpc}/#/block/999999999`);
  await own.locator("#result", { hasText: "Only a lookup node" }).waitFor();
  await own.close();
});

test("promtool accepts the metrics of a lookup node and of a member", async () => {
  for (const lookup of [true, false]) {
    const node = network.nodes.find((node) => node.lookup === lookup);
    const input = await (await fetch(`${node?.rpc}/metrics`)).text();
    assert.match(input, /^sherd_healthy 1$/m);
    execFileSync("promtool", ["check", "metrics"], { input });
  }
});

test("a shard's stopped leader shows on the page and in the metrics", async () => {
  assert.match(await metrics(), /^sherd_members_down\{committee="shard-0"\} 0$/m);
  const { leader } = (await call("sherd_status")).shards[0];
  await kill(leader);
  await Promise.all([
    page.locator(`.committee li[title^="${leader}"] .seat.down`).waitFor({ timeout: 10_000 }),
    until("the metric", 10, async () => /^sherd_members_down\{committee="shard-0"\} 1$/m.test(await metrics())),
  ]);
  assert.equal((await fetch(`${network.rpc}/health`)).status, 200);
});

test("a halted directory turns health red within 30 s, while RPC answers", async () => {
  const { directory } = await call("sherd_getRoster");
  await Promise.all([kill(directory[1].peer_id), kill(directory[2].peer_id)]);
  const health = await until("a 503", 30, async () => {
    const response = await fetch(`${network.rpc}/health`);
    const health = await response.json();
    return response.status === 503 && health.state === "stalled" && health;
  });
  assert.match(health.reason, /no final block for \d+ s/);
  assert.equal(health.height, (await call("sherd_status")).height);
  assert.ok(health.peers > 0 && health.view >= 0 && health.last_block_age_ms > 20_000);
  assert.match(await metrics(), /^sherd_healthy 0$/m);
  await shows("#banner", "No final block for");
  assert.equal(health.problems[0].missing.length, 2);
  for (const peer of health.problems[0].missing) await shows("#banner", peer);
  await shows(".committee.directory", "No quorum");
  assert.doesNotMatch(await page.locator("#committees").innerText(), /benched|\bview\b/i);
});

test("a committee that loses most of its members still shows them all as down", async () => {
  await kill((await call("sherd_getRoster")).directory[3].peer_id);
  await until("the metric", 10, async () => /^sherd_members_down\{committee="directory"\} 3$/m.test(await metrics()));
});

test("the light client warns of a header that is true and old", async () => {
  const args = ["balance", network.accounts[5].address, "--verify", "--genesis", network.genesis];
  const { ok, stderr } = await sherd(...args);
  assert.ok(ok, stderr);
  assert.match(stderr, /^warning: the header is .* old/);
});

test("the page asked nothing of any other host, and raised no error", () => {
  assert.ok(requests.length > 0);
  assert.deepEqual(
    requests.filter((url) => !url.startsWith(`${network.rpc}/`)),
    [],
  );
  assert.deepEqual(errors, []);
});

test("the page says when its node is gone", async () => {
  await kill((await call("sherd_status")).peer_id);
  await shows("#state", "Unreachable");
});
