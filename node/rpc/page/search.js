// Search, and the link that each block, transfer, address and member has: #/KIND/NAME, then /FROM for a later page.

import { byId, element, facts, link, mono, setText, update } from "./dom.js";
import { capitalize, coins, count, moment, plural, seatList, shorten } from "./format.js";
import { hasFailed, logs, outcomeFacts } from "./outcome.js";
import { Refusal, call, hasMining } from "./rpc.js";

/**
 * @typedef {{ id: string, form: string, from: string, to: string, amount: string, fee: string, nonce: number,
 *   creates: boolean, outcome: string | null }} Transfer
 * @typedef {{ kind: "block", block: import("./rpc.js").Block, hash: string, state_root: string, proposer: string | null,
 *   signers: number, page_size: number, transfers: Transfer[], transfers_missing: string | null }} FoundBlock
 * @typedef {{ kind: "transfer", transfer: Transfer, stage: string, reason: string, height: number | null,
 *   timestamp_ms: number | null, call: import("./outcome.js").Outcome | null }} FoundTransfer
 * @typedef {{ kind: "address", address: string, zilliqa_hex: string, bech32: string,
 *   account: { balance: string, nonce: number } | null, code_bytes: number, shard: number, height: number }} FoundAddress
 * @typedef {{ kind: "member", peer_id: string, epoch: number,
 *   seats: import("./rpc.js").Status["seats"] }} FoundMember
 * @typedef {{ kind: string, height: number, id: string | null, from: string | null, to: string | null, amount: string,
 *   fee: string, failed?: boolean }} Entry
 * @typedef {{ title: string, body: HTMLElement[], path?: string, mayChange: boolean }} Result
 */

const REFRESH_MS = 2000;

/** Counts look-ups, so that a slow answer never replaces a later one. */
let latest = 0;

/** Shows what the address bar names, now and whenever that changes. */
export function startSearch() {
  const query = /** @type {HTMLInputElement} */ (byId("query"));
  byId("search").addEventListener("submit", (event) => {
    event.preventDefault();
    if (query.value.trim()) location.hash = `#/search/${encodeURIComponent(query.value.trim())}`;
  });
  addEventListener("keydown", (event) => {
    if (event.target === query || document.querySelector("dialog[open]")) return;
    if (event.key === "Escape" && !byId("result").hidden) location.hash = "#/";
    if (event.key === "/") {
      event.preventDefault();
      query.select();
    }
  });
  addEventListener("hashchange", () => show(++latest, true));
  show(++latest, true);
}

/**
 * @param {number} turn
 * @param {boolean} first
 */
async function show(turn, first) {
  if (turn !== latest) return;
  const [, , name, from] = location.hash.split("/");
  const panel = byId("result");
  if (!name) {
    panel.hidden = true;
    return;
  }
  if (first) {
    // The last result must not stand under the new link while the answer is on its way.
    setText("result-title", "Searching…");
    update(byId("result-body"), []);
    panel.hidden = false;
    panel.focus();
  }
  if (first || !document.hidden) {
    const { title, body, path, mayChange } = await find(name, from);
    if (turn !== latest) return;
    if (path && location.hash.startsWith("#/search/")) history.replaceState(null, "", `#/${path}`);
    setText("result-title", title);
    update(byId("result-body"), body);
    if (!mayChange) return;
  }
  setTimeout(() => show(turn, false), REFRESH_MS);
}

/**
 * @param {string} name
 * @param {string | undefined} page
 * @returns {Promise<Result>}
 */
async function find(name, page) {
  const from = Number(page) || 0;
  /** @type {(title: string, text: string, mayChange: boolean) => Result} */
  const note = (title, text, mayChange) => ({ title, body: [element("p", "", text)], mayChange });
  try {
    const text = decodeURIComponent(name);
    /** @type {[FoundBlock | FoundTransfer | FoundAddress | FoundMember | null, import("./rpc.js").Status]} */
    const [found, status] = await Promise.all([call("sherd_search", text, from), call("sherd_status")]);
    const isMined = hasMining(status);
    if (found?.kind === "block") return block(found, from, isMined);
    if (found?.kind === "transfer") return transfer(found);
    if (found?.kind === "address") return address(found, await entries(found.address, page), isMined);
    if (found?.kind === "member") return member(found, isMined);
    return note("Not found", `This node knows no block or transfer ${text}. ${reach(status)}`, true);
  } catch (error) {
    if (error instanceof URIError) return note("Not found", "The link is damaged.", false);
    if (error instanceof Refusal)
      return note("Not found", `${capitalize(error.message.replace(/^parameter .*?: /, ""))}.`, false);
    return note("No answer", "The node cannot be reached. Trying again.", true);
  }
}

/**
 * How much a miss on this node means.
 * @param {import("./rpc.js").Status} status
 */
function reach({ lookup, first_height: first, indexed_height: indexed }) {
  if (!lookup) return "Only a lookup node knows them all.";
  const blocks = `blocks ${count(first)} to ${count(indexed ?? first)}`;
  return `It has searched ${blocks}. A transfer that was sent through another node shows here once it is final.`;
}

/**
 * @param {FoundBlock} found
 * @param {number} from
 * @param {boolean} isMined
 * @returns {Result}
 */
function block(found, from, isMined) {
  const { height, epoch, hands_over, view, microblocks, transfers, timestamp_ms } = found.block;
  const merged = microblocks.map((it) => `shard ${it.shard} no. ${count(it.height)} (${count(it.transfers)})`);
  const neighbours = [height - 1, height + 1]
    .filter((it) => it >= 0)
    .map((it) => link("block", it, `Block ${count(it)}`));
  const body = facts({
    Hash: mono(found.hash),
    Time: moment(timestamp_ms),
    Epoch: `${count(epoch)}${hands_over ? ", of which it is the last block" : ""}`,
    Proposer: found.proposer && link("member", found.proposer),
    Certificate: height > 0 && plural(found.signers, "signer"),
    Delay: view > 0 && `The leader was replaced ${plural(view, "time")} before this block was proposed`,
    "State root": mono(found.state_root),
    Microblocks: isMined && (capitalize(merged.join(", ")) || "None"),
    Transfers: count(transfers),
    Neighbours: element("span", "links", ...neighbours),
  });
  if (found.transfers_missing) body.push(element("p", "", `${capitalize(found.transfers_missing)}.`));
  if (found.transfers.length) body.push(table(found.transfers), pager(found, from));
  return { title: `Block ${count(height)}`, body, path: `block/${height}`, mayChange: false };
}

/** @type {(tag: string, cells: import("./dom.js").Child[]) => HTMLElement} */
const row = (tag, cells) => element("tr", "", ...cells.map((cell) => element(tag, "", cell)));

/** @param {Transfer[]} transfers */
function table(transfers) {
  const rows = transfers.map(({ id, from, to, amount, creates, outcome }) =>
    row("td", [
      link("transfer", id, shorten(id)),
      link("address", from, shorten(from)),
      link("address", to, shorten(to)),
      hasFailed(outcome)
        ? element("span", "stage-dropped", capitalize(outcome))
        : `${coins(amount)}${creates ? ", creation" : outcome ? ", call" : ""}`,
    ]),
  );
  return element("div", "scroll", element("table", "", row("th", ["Transfer", "From", "To", "Amount"]), ...rows));
}

/**
 * @param {FoundBlock} found
 * @param {number} from
 */
function pager({ block: { height, transfers: total }, transfers, page_size: size }, from) {
  const end = from + transfers.length;
  const parts = [element("span", "", `${count(from + 1)} to ${count(end)} of ${count(total)}`)];
  if (from > 0) parts.push(link("block", height, "Previous", Math.max(0, from - size)));
  if (end < total) parts.push(link("block", height, "Next", end));
  return element("p", "links", ...parts);
}

/**
 * @param {FoundTransfer} found
 * @returns {Result}
 */
function transfer({ transfer, call, stage, reason, height, timestamp_ms }) {
  const { id, form, from, to, amount, fee, nonce, creates, outcome } = transfer;
  const failed = hasFailed(outcome);
  const body = facts({
    Id: mono(id),
    Status: failed
      ? element("span", "", element("b", "stage-dropped", "Failed"), ": it is final, and paid only its fee")
      : element("span", "", element("b", `stage-${stage}`, capitalize(stage)), `: ${reason}`),
    Block: height !== null && link("block", height, count(height)),
    Time: timestamp_ms !== null && moment(timestamp_ms),
    From: link("address", from),
    To: creates ? "A new contract" : link("address", to),
    Amount: `${coins(amount)}${failed ? ", not moved" : ""}`,
    Fee: coins(fee),
    Form: `${capitalize(form)}, with nonce ${nonce}`,
  });
  if (call) body.push(...outcomeFacts(call), ...logs(call));
  const title = creates ? "Contract creation" : call ? "Call" : "Transfer";
  return { title, body, path: `transfer/${id}`, mayChange: stage === "pending" };
}

/**
 * A page of an address's history, or why the node has none.
 * @param {string} address
 * @param {string | undefined} cursor
 */
async function entries(address, cursor) {
  /** @type {{ entries: Entry[], next: string | null }} */
  let page;
  try {
    page = await call("sherd_getHistory", address, cursor || null);
  } catch (error) {
    if (error instanceof Refusal) return [element("p", "", `${capitalize(error.message)}.`)];
    throw error;
  }
  if (!page.entries.length) return [element("p", "", "No transfers or rewards.")];
  const own = address.toLowerCase();
  const rows = page.entries.map(({ kind, height, id, from, to, amount, fee, failed }) => {
    const sent = from?.toLowerCase() === own;
    const other = sent ? to : from;
    const sign = sent ? (to?.toLowerCase() === own ? "" : "−") : "+";
    const direction = sent ? "Sent" : "Received";
    const entry = failed ? "Failed call" : kind === "call" ? `${direction} in a call` : direction;
    return row("td", [
      link("block", height, count(height)),
      id ? link("transfer", id, entry) : height ? "Reward" : "Genesis",
      other ? link("address", other, shorten(other)) : "",
      `${amount === "0" ? "" : sign}${coins(amount)}${sent && fee !== "0" ? `, fee ${coins(fee)}` : ""}`,
    ]);
  });
  const pages = [];
  if (cursor) pages.push(link("address", address, "Newest"));
  if (page.next) pages.push(link("address", address, "Older", page.next));
  const list = element("table", "", row("th", ["Block", "Entry", "Other party", "Amount"]), ...rows);
  return [element("div", "scroll", list), element("p", "links", ...pages)];
}

/**
 * @param {FoundAddress} found
 * @param {HTMLElement[]} past
 * @param {boolean} isMined
 * @returns {Result}
 */
function address({ address, zilliqa_hex, bech32, account, code_bytes, shard, height }, past, isMined) {
  const body = facts({
    Bech32: mono(bech32),
    "Zilliqa hex": mono(zilliqa_hex),
    "Ethereum hex": mono(address),
    Balance: account ? coins(account.balance) : "Nothing: this address has no account",
    Code: code_bytes > 0 && plural(code_bytes, "byte"),
    Sent: !code_bytes && plural(account?.nonce ?? 0, "transfer"),
    Shard: isMined && !code_bytes && `Shard ${shard} handles what it sends in this epoch`,
    "As of block": count(height),
  });
  return {
    title: code_bytes ? "Contract" : "Address",
    body: [...body, ...past],
    path: `address/${address}`,
    mayChange: true,
  };
}

/**
 * @param {FoundMember} found
 * @param {boolean} isMined
 * @returns {Result}
 */
function member({ peer_id, epoch, seats }, isMined) {
  const body = facts({
    "Peer id": mono(peer_id),
    Epoch: count(epoch),
    Seats: isMined && seatList(seats),
    Role: !isMined && (seats.length ? "A member" : "Not a member"),
  });
  return { title: "Member", body, path: `member/${peer_id}`, mayChange: true };
}
