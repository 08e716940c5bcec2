// A column for each final block: above it, in a lane for each shard, are the microblocks that it merged.

import { byId, describe, element, hue, link, setText, update } from "./dom.js";
import { brief, count, plural } from "./format.js";

/** @import { Block, Microblock } from "./rpc.js" */

/** As in style.css. */
const COLUMN_WIDTH = 44;
const MAX_BLOCKS = 32;
/** A longer run of one shard's microblocks is drawn as a stack of this many. */
const MAX_STACK = 3;

/** @type {Block[]} */
let blocks = [];
/** @type {Map<number, HTMLElement>} */
const columns = new Map();
let lanes = 0;
let isPointedAt = false;

byId("blocks").addEventListener("pointerenter", () => (isPointedAt = true));
byId("blocks").addEventListener("pointerleave", () => (isPointedAt = false));

/** The newest height that has been shown. */
export const lastHeight = () => blocks.at(-1)?.height;

/**
 * The strip stands still under the pointer or the keyboard's focus, so that the block aimed at is the one that opens.
 * @param {Block[]} fresh
 * @param {number} shards With none, the blocks are drawn alone.
 */
export function showBlocks(fresh, shards) {
  setText("blocks-title", shards ? "Microblocks merging into final blocks" : "Latest blocks");
  const follows = fresh.length === 0 || fresh[0].height - 1 === lastHeight();
  blocks = [...(follows ? blocks : []), ...fresh].slice(-MAX_BLOCKS);
  const list = byId("blocks");
  const isPaused = columns.size > 0 && (isPointedAt || list.querySelector(":focus-visible") !== null);
  list.classList.toggle("paused", isPaused);
  if (isPaused) return;
  const shown = blocks.slice(-Math.max(1, Math.floor(list.clientWidth / COLUMN_WIDTH)));
  const used = shown.flatMap((block) => block.microblocks.map(({ shard }) => shard + 1));
  const needed = shards && Math.max(shards, ...used);
  for (const [height, drawn] of columns) {
    if (needed !== lanes || !shown.some((block) => block.height === height)) {
      drawn.remove();
      columns.delete(height);
    }
  }
  lanes = needed;
  const names = Array.from({ length: lanes }, (_, shard) => element("li", hue(shard), `Shard ${shard}`));
  update(byId("lane-names"), [...names, element("li", "directory", "Final")]);
  shown.forEach((block, at) => {
    if (columns.has(block.height)) return;
    const drawn = column(block);
    columns.set(block.height, drawn);
    list.insertBefore(drawn, list.children[at] ?? null);
  });
}

/** @param {Block} block */
function column(block) {
  const runs = Array.from({ length: lanes }, (_, lane) => block.microblocks.filter(({ shard }) => shard === lane));
  const top = runs.findIndex((run) => run.length > 0);
  const cells = runs.map((run, lane) => {
    const flow = top < 0 || lane < top ? "" : lane === top ? " source" : " through";
    return element("span", `cell ${hue(lane)}${flow}`, ...(run.length ? [microblocks(run)] : []));
  });
  const final = box("final", block.transfers, block.view > 0);
  const label = block.height < 1e5 ? String(block.height) : `…${String(block.height).slice(-4)}`;
  const words = [`Block ${count(block.height)}`, plural(block.transfers, "transfer")];
  if (lanes) words.push(plural(block.microblocks.length, "microblock"));
  if (block.hands_over) words.push(`ends epoch ${block.epoch}`);
  if ([block, ...block.microblocks].some(({ view }) => view > 0)) words.push("a leader was replaced");
  const anchor = describe(link("block", block.height, ""), words.join(", "));
  anchor.append(
    ...cells,
    element("span", `cell directory${top < 0 ? "" : " sink"}`, final),
    element("small", "", label),
  );
  const drawn = element("li", block.hands_over ? "hand-over" : "", anchor);
  drawn.dataset.next = `epoch ${block.epoch + 1}`;
  return drawn;
}

/** @param {Microblock[]} run */
function microblocks(run) {
  const transfers = run.reduce((sum, microblock) => sum + microblock.transfers, 0);
  return box(
    `micro stack-${Math.min(run.length, MAX_STACK)}`,
    transfers,
    run.some(({ view }) => view > 0),
  );
}

/**
 * @param {string} kind
 * @param {number} transfers
 * @param {boolean} late
 */
function box(kind, transfers, late) {
  return element("i", `${kind}${transfers ? "" : " empty"}${late ? " late" : ""}`, transfers ? brief(transfers) : "");
}
