// Final transfers per second, from the running totals and timestamps in block headers.

import { byId, setText } from "./dom.js";
import { approximate, count, duration } from "./format.js";

/** @typedef {[timestamp: number, transfers: number]} Total */

/** The chart shows the longest of these that it can fill. */
const SPANS_MS = [60_000, 120_000, 300_000];
const MAX_SPAN_MS = Math.max(...SPANS_MS);
const BARS = 60;
const RATE_WINDOW_MS = 5000;
const MARGIN = { left: 40, top: 8, bottom: 22 };

/** @type {Total[]} */
let totals = [];

/** @param {Total[]} fresh Oldest first. */
export function recordTotals(fresh) {
  if (fresh.length === 0) return;
  totals = [...totals.filter(([time]) => time < fresh[0][0]), ...fresh];
  const oldest = totals[totals.length - 1][0] - MAX_SPAN_MS;
  totals = totals.slice(
    Math.max(
      0,
      totals.findLastIndex(([time]) => time <= oldest),
    ),
  );
}

/**
 * Spreads each block's transfers over the time since the one before.
 * @param {number} time
 */
function totalAt(time) {
  const next = totals.findIndex(([at]) => at >= time);
  if (next <= 0) return totals.at(next)?.[1] ?? 0;
  const [[from, before], [to, after]] = [totals[next - 1], totals[next]];
  return before + ((after - before) * (time - from)) / (to - from);
}

/**
 * @param {number} end
 * @param {number} ms
 */
const rate = (end, ms) => ((totalAt(end) - totalAt(end - ms)) * 1000) / ms;

/** @param {number} perSecond */
const showRate = (perSecond) => (perSecond > 0 && perSecond < 10 ? perSecond.toFixed(1) : count(perSecond));

/** @param {number} quietMs How long there has been no block. */
export function showThroughput(quietMs) {
  if (totals.length === 0) return;
  // The usual wait for the next block is no drop in the rate, and a long one is.
  const now = totals[totals.length - 1][0] + Math.max(0, quietMs - RATE_WINDOW_MS);
  setText("rate", showRate(rate(now, RATE_WINDOW_MS)));
  const span = SPANS_MS.findLast((ms) => ms <= now - totals[0][0]) ?? SPANS_MS[0];
  const step = span / BARS;
  const end = now - (now % step);
  const rates = Array.from({ length: BARS }, (_, at) => rate(end - (BARS - 1 - at) * step, step));
  const peak = Math.max(...rates);
  setText("peak", peak ? `peak ${showRate(peak)} over ${duration(step)}` : `none in the last ${duration(span)}`);
  draw(rates, Math.max(peak, 10), span);
}

/**
 * @param {number[]} rates
 * @param {number} peak
 * @param {number} span
 */
function draw(rates, peak, span) {
  const chart = byId("throughput");
  const [right, floor] = [chart.clientWidth, chart.clientHeight - MARGIN.bottom];
  const unit = 10 ** Math.floor(Math.log10(peak));
  const ceiling = unit * ([1, 2, 3, 4, 6, 8].find((times) => times * unit >= peak) ?? 10);
  const y = (/** @type {number} */ value) => floor - ((floor - MARGIN.top) * value) / ceiling;
  const pitch = Math.max(0, right - MARGIN.left) / BARS;
  const grid = [0, ceiling / 2, ceiling].flatMap((value) => [
    shape("line", { x1: MARGIN.left, x2: right, y1: y(value), y2: y(value) }),
    shape("text", { x: MARGIN.left - 8, y: y(value) + 4, "text-anchor": "end" }, approximate(value)),
  ]);
  const bars = rates.map((value, at) =>
    shape("rect", { x: MARGIN.left + at * pitch, y: y(value), width: pitch * 0.75, height: floor - y(value), rx: 1 }),
  );
  chart.replaceChildren(
    ...grid,
    ...bars,
    shape("text", { x: MARGIN.left, y: floor + 18 }, `${duration(span)} ago`),
    shape("text", { x: right, y: floor + 18, "text-anchor": "end" }, "now"),
  );
}

/**
 * @param {string} tag
 * @param {Record<string, string | number>} attributes
 */
function shape(tag, attributes, text = "") {
  const made = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, String(value));
  made.textContent = text;
  return made;
}
