// This node: its peers, and its miner's seats and rewards.

import { byId, facts, link, mono, setText, update } from "./dom.js";
import { approximate, bytes, capitalize, coins, count, duration, plural, seatList, shorten } from "./format.js";
import { hasMining } from "./rpc.js";

/** @param {import("./rpc.js").Status} status */
export function showNode(status) {
  const { miner, seats, snapshot, clock_skew_ms: skew } = status;
  const isMined = hasMining(status);
  const named = !isMined && seats.length > 0 && (status.leader === status.peer_id ? "leader" : "member");
  const roles = [status.lookup && "lookup", miner.state !== "off" && "miner", named].filter(Boolean);
  setText("role", roles.join(" and ") || (seats.length ? "member" : "follower"));
  const paid = miner.state !== "off" || seats.length > 0 || miner.earned !== "0";
  const rows = facts({
    "Peer id": mono(status.peer_id),
    Rules: `Version ${count(status.rules)}`,
    Peers: count(status.peers),
    Traffic: `${bytes(status.bytes_in)} in, ${bytes(status.bytes_out)} out`,
    Pending: plural(status.pending, "transfer"),
    Seats: isMined && seatList(seats),
    Miner: isMined && (miner.state === "off" ? "Off" : capitalize(miner.text)),
    "Hash rate": miner.hash_rate > 0 && `${approximate(miner.hash_rate)} nonces a second`,
    Rewards: paid && coins(miner.earned),
    "Paid to": paid && link("address", miner.reward_to, shorten(miner.reward_to)),
    Snapshot: snapshot && `${count(snapshot.held)} of ${plural(snapshot.total, "chunk")}`,
    Clock: skew !== null && `${duration(Math.abs(skew))} ${skew > 0 ? "ahead of" : "behind"} the network's; correct it`,
    "Refused peer": status.last_refusal,
  });
  update(byId("node"), rows);
}
