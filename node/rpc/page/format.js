// Numbers, amounts and times as people read them.

const WEI_PER_COIN = 10n ** 18n;
const whole = new Intl.NumberFormat("en", { maximumFractionDigits: 0 });
const compact = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });
const rough = new Intl.NumberFormat("en", { notation: "compact" });

/** @param {number | bigint} number */
export const count = (number) => whole.format(number);

/**
 * Four characters at most.
 * @param {number} number
 */
export const brief = (number) => rough.format(number);

/** @param {number} number */
export const approximate = (number) => compact.format(number);

/**
 * @param {number} number
 * @param {string} noun
 */
export const plural = (number, noun) => `${count(number)} ${noun}${number === 1 ? "" : "s"}`;

/**
 * Exact, to the wei.
 * @param {string} wei
 */
export function coins(wei) {
  const fraction = String(BigInt(wei) % WEI_PER_COIN)
    .padStart(18, "0")
    .replace(/0+$/, "");
  return `${count(BigInt(wei) / WEI_PER_COIN)}${fraction && "."}${fraction} ${BigInt(wei) === WEI_PER_COIN ? "coin" : "coins"}`;
}

/** @param {number} size */
export function bytes(size) {
  const power = Math.min(4, Math.floor(Math.log10(Math.max(size, 1)) / 3));
  return `${(size / 1000 ** power).toFixed(power ? 1 : 0)} ${["B", "kB", "MB", "GB", "TB"][power]}`;
}

/** @param {number} ms */
export function duration(ms) {
  const seconds = Math.round(ms / 1000);
  if (ms < 10_000) return `${Math.round(ms / 100) / 10} s`;
  if (seconds < 100) return `${seconds} s`;
  if (seconds < 3600) return `${Math.floor(seconds / 60)} min${seconds % 60 ? ` ${seconds % 60} s` : ""}`;
  return `${Math.floor(seconds / 3600)} h ${Math.floor(seconds / 60) % 60} min`;
}

/** @param {number} ms */
export const moment = (ms) => new Date(ms).toLocaleString(undefined, { dateStyle: "medium", timeStyle: "medium" });

/** @param {string} name */
export const shorten = (name) => `${name.slice(0, 8)}…${name.slice(-6)}`;

/**
 * The end of a peer id, as `sherd testnet status` lists it and search finds it.
 * @param {string} peer
 */
export const peerSuffix = (peer) => peer.slice(-6);

/** @param {{ committee: "directory" | number, seats: number }[]} seats */
export const seatList = (seats) =>
  seats
    .map(({ committee, seats }) => `${seats} in ${committee === "directory" ? "the directory" : `shard ${committee}`}`)
    .join(", ") || "None this epoch";

/** @param {string} text */
export const capitalize = (text) => text.charAt(0).toUpperCase() + text.slice(1);
