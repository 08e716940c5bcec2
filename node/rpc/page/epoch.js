// The epoch's phases, and the time left in the current one.

import { byId, element, setText, update } from "./dom.js";
import { capitalize, count, duration } from "./format.js";
import { hasMining } from "./rpc.js";

/** @type {Record<string, string>} */
const NEXT = {
  settled: "Mining opens",
  mining: "Mining closes",
  drawing: "Seats are drawn",
  announced: "New committees take over",
};

/**
 * @param {import("./rpc.js").Status} status
 * @param {import("./rpc.js").Overview} overview
 */
export function showEpoch(status, { phases }) {
  const { epoch, phase, phase_ms_left: left } = status;
  setText("epoch", `Epoch ${count(epoch)}`);
  if (!hasMining(status)) return setText("phase", "Ordered by Raft. An idle network makes no blocks");
  setText("phase", `${NEXT[phase]} ${left > 0 ? `in ${duration(Math.ceil(left / 1000) * 1000)}` : "in a few blocks"}`);
  const current = phases.findIndex((it) => it.phase === phase);
  const steps = phases.map(({ phase: name, ms }, at) => {
    const done = element("i");
    done.style.width = `${at === current ? 100 - (100 * left) / Math.max(ms, 1) : at < current ? 100 : 0}%`;
    const step = element(
      "li",
      "",
      element("span", "track", done),
      capitalize(name),
      element("small", "", duration(ms)),
    );
    step.style.flexGrow = String(ms);
    if (at === current) step.ariaCurrent = "step";
    return step;
  });
  update(byId("phases"), steps);
}
