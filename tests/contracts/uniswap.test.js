// Uniswap as its makers built it. Every gas limit is the node's estimate.

import assert from "node:assert/strict";
import { test } from "node:test";

import { MaxUint256, parseEther, ZeroAddress } from "ethers";

import { by, compiled, confirm, deploy, phraseWallet, provider, published, twoSenders } from "./chain.js";

const [alice, bob] = await twoSenders(phraseWallet(4));
const [NEVER, DEPTH, SWAPPED] = [MaxUint256, parseEther("1000"), parseEther("1")];
const [token, weth] = await Promise.all([
  deploy(alice, compiled("Token", "OpenZeppelin"), 10n * DEPTH),
  deploy(bob, published("@uniswap/v2-periphery/build/WETH9")),
]);

test("Uniswap v2 takes liquidity from one shard, and swaps from both at once", async () => {
  const factory = await deploy(alice, published("@uniswap/v2-core/build/UniswapV2Factory"), alice);
  const router = await deploy(bob, published("@uniswap/v2-periphery/build/UniswapV2Router02"), factory, weth);
  await confirm(token.approve(router, MaxUint256));
  await confirm(by(alice, router).addLiquidityETH(token, DEPTH, 0, 0, alice, NEVER, { value: DEPTH }));

  await confirm(router.swapExactETHForTokens(0, [weth, token], bob, NEVER, { value: SWAPPED }));
  assert.equal(await token.balanceOf(bob), (SWAPPED * 997n * DEPTH) / (DEPTH * 1000n + SWAPPED * 997n));

  const before = await provider.getBalance(alice);
  const [sold] = await Promise.all([
    confirm(by(alice, router).swapTokensForExactETH(SWAPPED, MaxUint256, [token, weth], alice, NEVER)),
    confirm(router.swapExactETHForTokens(0, [weth, token], bob, NEVER, { value: SWAPPED })),
  ]);
  assert.equal(await provider.getBalance(alice), before + SWAPPED - sold.fee);
  assert.equal(await weth.balanceOf(await factory.getPair(token, weth)), DEPTH + SWAPPED);
});

test("Uniswap v3 takes a position from one shard, and pays a quoted swap from another", async () => {
  /** @param {string} path */
  const periphery = (path) =>
    published(`@uniswap/v3-periphery/artifacts/contracts/${path}.sol/${path.split("/").at(-1)}`);
  const factory = await deploy(
    alice,
    published("@uniswap/v3-core/artifacts/contracts/UniswapV3Factory.sol/UniswapV3Factory"),
  );
  const [positions, router] = await Promise.all([
    deploy(alice, periphery("NonfungiblePositionManager"), factory, weth, ZeroAddress),
    deploy(bob, periphery("SwapRouter"), factory, weth),
  ]);
  const quoter = await deploy(bob, periphery("lens/Quoter"), factory, weth);

  const [fee, pair] = [3000, [token, weth].toSorted((a, b) => Number(BigInt(`${a.target}`) - BigInt(`${b.target}`)))];
  await confirm(positions.createAndInitializePoolIfNecessary(...pair, fee, 2n ** 96n));
  await confirm(token.approve(positions, MaxUint256));
  await confirm(positions.mint([...pair, fee, -600, 600, DEPTH, DEPTH, 0, 0, alice, NEVER], { value: DEPTH }));
  assert.equal(await positions.ownerOf(1), alice.address);

  const quoted = await quoter.quoteExactInputSingle.staticCall(weth, token, fee, SWAPPED, 0);
  const before = await token.balanceOf(bob);
  await confirm(router.exactInputSingle([weth, token, fee, bob, NEVER, SWAPPED, quoted, 0], { value: SWAPPED }));
  assert.ok(quoted > (SWAPPED * 99n) / 100n);
  assert.equal(await token.balanceOf(bob), before + quoted);

  // The position earned the swap's 0.3%, less what rounding takes.
  const held = await weth.balanceOf(alice);
  await confirm(positions.collect([1, alice, 2n ** 127n, 2n ** 127n]));
  assert.equal((await weth.balanceOf(alice)) - held, (SWAPPED * 3n) / 1000n - 1n);
});
