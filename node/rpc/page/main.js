// Polls the node once a second while the page is visible. Each part keeps a fixed amount of the past.

import { lastHeight, showBlocks } from "./blocks.js";
import { showCommittees, showMembers } from "./committees.js";
import { byId, setText } from "./dom.js";
import { showEpoch } from "./epoch.js";
import { capitalize, count, moment, shorten } from "./format.js";
import { showNode } from "./node.js";
import { Refusal, call, hasMining } from "./rpc.js";
import { startSearch } from "./search.js";
import { recordTotals, showThroughput } from "./throughput.js";
import { addToWallet } from "./wallet.js";

/** @import { Overview, Roster, Status } from "./rpc.js" */

const POLL_MS = 1000;
/** A wait for a block or a leader that is worth showing, though the node does not call it a stall yet. */
const SLOW_MS = 6000;

/** @type {Roster | undefined} */
let roster;
/** @type {{ at: number, genesis: string, chain: import("./wallet.js").Chain } | undefined} */
let contact;

/**
 * @param {string} state
 * @param {string} explanation
 */
function showState(state, explanation = "") {
  document.body.dataset.state = state;
  document.title = state === "live" ? "sherd" : `${capitalize(state)} · sherd`;
  setText("state", capitalize(state));
  setText("banner", explanation);
  byId("banner").hidden = !explanation;
}

/**
 * Whether the roster is the one whose members the overview counts by their places.
 * @param {Roster} roster
 * @param {Overview} overview
 */
function matches(roster, { epoch, committees }) {
  return roster.epoch === epoch && committees.slice(1).every(({ term }, shard) => term === roster.terms[shard]);
}

async function refresh() {
  const after = lastHeight();
  /** @type {[Status, Overview]} */
  const [status, overview] = await Promise.all([call("sherd_status"), call("sherd_getOverview", after)]);
  // Another network has taken this port, as after `sherd testnet reset`.
  if (contact && contact.genesis !== status.genesis_hash) return location.reload();
  const { blocks, health } = overview;
  if (blocks.length && blocks[0].height - 1 !== after) recordTotals(await call("sherd_getTotals"));
  if (!roster || !matches(roster, overview))
    roster = /** @type {Roster} */ (await call("sherd_getRoster", overview.epoch));
  const chain = { zilliqaId: status.chain_id, ethereumId: overview.eth_chain_id, lookup: status.lookup };
  contact = { at: Date.now(), genesis: status.genesis_hash, chain };

  const troubles = health.problems.map(({ message }) => message);
  if (health.state !== "live") troubles.unshift(health.reason);
  const explanation = troubles.map((text) => `${capitalize(text)}.`).join("\n");
  if (health.state !== "live") showState(health.state, explanation);
  else if (health.silence_ms > SLOW_MS) showState("waiting", explanation);
  else showState(troubles.length ? "degraded" : "live", explanation);
  byId("live").hidden = false;
  setText("height", count(health.height));
  setText("transfers", count(status.total_transfers));
  setText("accounts", count(status.accounts));
  setText("network", `sherd ${overview.version} · chain ${status.chain_id} · genesis ${shorten(status.genesis_hash)}`);
  showEpoch(status, overview);
  const isMined = hasMining(status);
  document.body.classList.toggle("named-members", !isMined);
  showBlocks(blocks, isMined ? roster.shards.length : 0);
  if (matches(roster, overview)) (isMined ? showCommittees : showMembers)(overview, roster, status.peer_id);
  showNode(status);
  recordTotals(blocks.map((block) => [block.timestamp_ms, block.total_transfers]));
  showThroughput(health.last_block_age_ms);
}

async function poll() {
  try {
    if (!document.hidden) await refresh();
  } catch (error) {
    const cause = error instanceof Refusal ? `The node refuses: ${error.message}.` : "The node does not answer.";
    showState(
      "unreachable",
      `${cause} ${contact ? `This is how things stood on ${moment(contact.at)}. ` : ""}Trying again.`,
    );
  }
  setTimeout(poll, POLL_MS);
}

byId("add-to-wallet").addEventListener("click", () => contact && addToWallet(contact.chain));
startSearch();
poll();
