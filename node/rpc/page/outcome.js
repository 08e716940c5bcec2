// How a final call ended: its outcome, gas and logs.

import { element, facts, link, mono } from "./dom.js";
import { capitalize, count } from "./format.js";

/**
 * @typedef {{ outcome: string, reason: string | null, revert_data: string | null, gas_used: number, gas_limit: number,
 *   created: string | null, log_count: number, logs: { address: string, topics: string[], data: string }[] }} Outcome
 */

/**
 * @param {string | null} outcome
 * @returns {outcome is "reverted" | "failed"}
 */
export const hasFailed = (outcome) => outcome !== null && outcome !== "succeeded";

/** @param {Outcome} call */
export function outcomeFacts({ outcome, reason, revert_data, gas_used, gas_limit, created }) {
  return facts({
    Outcome: capitalize(outcome),
    // A contract chooses these words, so their direction must not reach the text around them.
    Reason: reason && element("bdi", "", reason),
    "Revert data": !reason && revert_data !== "0x" && revert_data && mono(revert_data),
    Gas: `${count(gas_used)} of ${count(gas_limit)}`,
    Created: created && link("address", created),
  });
}

/** @param {Outcome} call */
export function logs({ logs, log_count }) {
  /** @type {(name: string, value: import("./dom.js").Child) => HTMLElement} */
  const part = (name, value) => element("div", "", `${name} `, value);
  const rows = logs.flatMap(({ address, topics, data }, at) => {
    const parts = topics.map((topic) => part("Topic", mono(topic)));
    if (data !== "0x") parts.push(part("Data", mono(data)));
    return facts({ [`Log ${at + 1}`]: element("div", "", part("From", link("address", address)), ...parts) });
  });
  if (log_count > logs.length) rows.push(element("p", "", `These are the first of ${count(log_count)} logs.`));
  return rows;
}
