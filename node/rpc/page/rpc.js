// Calls to the node that served the page, and the shapes of their results.

/**
 * @typedef {{ shard: number, height: number, transfers: number, view: number }} Microblock
 * @typedef {{ height: number, epoch: number, timestamp_ms: number, view: number, hands_over: boolean,
 *   transfers: number, total_transfers: number, microblocks: Microblock[] }} Block
 * @typedef {{ term: number, served_by_directory: boolean, height: number, view: number | null, leader: number | null,
 *   benched: number[], unseen: number[], unconnected: number[], down: number[],
 *   spare_seats: number | null }} Attendance
 * @typedef {{ state: "live" | "syncing" | "stalled" | "stuck", reason: string, height: number,
 *   last_block_age_ms: number, silence_ms: number,
 *   problems: { kind: string, message: string, missing: string[] }[] }} Health
 * @typedef {{ version: string, eth_chain_id: number, health: Health, epoch: number,
 *   phases: { phase: string, ms: number }[], committees: Attendance[], blocks: Block[] }} Overview
 * @typedef {{ peer_id: string, seats: number }} Member
 * @typedef {{ epoch: number, directory: Member[], shards: Member[][], terms: number[] }} Roster
 * @typedef {{ peer_id: string, chain_id: number, genesis_hash: string, height: number, epoch: number, phase: string,
 *   phase_ms_left: number, total_transfers: number, accounts: number, lookup: boolean, pending: number,
 *   peers: number, bytes_in: number, bytes_out: number, view_changes: number, clock_skew_ms: number | null,
 *   first_height: number, indexed_height: number | null,
 *   consensus: "pbft" | "raft", leader: string | null,
 *   rules: number, last_refusal: string | null, snapshot: { held: number, total: number } | null,
 *   seats: { committee: "directory" | number, seats: number }[],
 *   miner: { state: string, text: string, hash_rate: number, reward_to: string, earned: string } }} Status
 */

const TIMEOUT_MS = 4000;

/** The node's address, which is the page's own, behind a proxy too. */
export const ENDPOINT = new URL(".", location.origin + location.pathname).href;

/**
 * Whether the network has miners, and with them shards, seats and phases. Raft has only named members.
 * @param {Status} status
 */
export const hasMining = ({ consensus }) => consensus === "pbft";

/** The node answered, and said no. */
export class Refusal extends Error {}

/**
 * @param {string} method
 * @param {unknown[]} params
 * @returns {Promise<any>}
 */
export async function call(method, ...params) {
  const response = await fetch(ENDPOINT, {
    method: "POST",
    headers: { "content-type": "application/json" },
    body: JSON.stringify({ jsonrpc: "2.0", id: 1, method, params }),
    signal: AbortSignal.timeout(TIMEOUT_MS),
  });
  const { result, error } = await response.json();
  if (error) throw new Refusal(error.message);
  return result;
}
