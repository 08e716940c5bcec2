// The directory and each shard as a group of seats.

import { byId, describe, element, hue, link, update } from "./dom.js";
import { count, peerSuffix, plural } from "./format.js";

/** @import { Attendance, Member, Overview, Roster } from "./rpc.js" */

/** Larger committees are drawn with small seats. */
const MAX_ROOMY_SEATS = 24;
/** A member's seats are drawn one by one up to here, and its description has the number. */
const MAX_DRAWN_SEATS = 64;
const MAX_NAMED = 3;

const WORDS = {
  leader: "leader",
  self: "this node",
  unseen: "not seen yet",
  unconnected: "not connected",
  benched: "missed its turn to lead",
  down: "down",
};

/**
 * @param {Overview} overview
 * @param {Roster} roster
 * @param {string} self This node's peer id.
 */
export function showCommittees({ committees }, roster, self) {
  const cards = [roster.directory, ...roster.shards].map((members, at) => {
    const shared = committees[at].served_by_directory ? " (the directory)" : "";
    const [name, colour] = at === 0 ? ["Directory", "directory"] : [`Shard ${at - 1}${shared}`, hue(at - 1)];
    return committee(name, colour, members, committees[at], self);
  });
  update(byId("committees"), cards);
}

/**
 * @param {string} name
 * @param {string} colour
 * @param {Member[]} members
 * @param {Attendance} attendance
 * @param {string} self
 */
function committee(name, colour, members, attendance, self) {
  const { leader, unseen, unconnected, benched, down } = attendance;
  const own = members.flatMap(({ peer_id }, at) => (peer_id === self ? [at] : []));
  const marked = { leader: [leader], self: own, unseen, unconnected, benched, down };
  const sets = Object.entries(marked).map(([mark, places]) => ({
    mark: /** @type {keyof typeof WORDS} */ (mark),
    places: new Set(places),
  }));
  const drawn = members.map(({ peer_id, seats }, at) => {
    const marks = sets.filter(({ places }) => places.has(at)).map(({ mark }) => mark);
    const boxes = Array.from({ length: Math.min(seats, MAX_DRAWN_SEATS) }, () =>
      element("i", ["seat", ...marks].join(" ")),
    );
    const member = link("member", peer_id, element("span", "seats", ...boxes));
    member.append(element("small", "", peerSuffix(peer_id)));
    member.ariaLabel = `Member ${peerSuffix(peer_id)}`;
    const words = [peer_id, plural(seats, "seat"), ...marks.map((mark) => WORDS[mark])];
    return describe(element("li", "", member), words.join(", "));
  });
  const weight = members.reduce((sum, { seats }) => sum + seats, 0);
  const figures = [plural(weight, "seat"), `height ${count(attendance.height)}`];
  if (attendance.term) figures.push(`members replaced ${plural(attendance.term, "time")}`);
  if (attendance.view) figures.push(`leader replaced ${plural(attendance.view, "time")}`);
  return element(
    "article",
    `committee ${colour}`,
    element("div", "heading", element("h3", "", name), element("span", "", figures.join(" · "))),
    element("ul", weight > MAX_ROOMY_SEATS ? "members dense" : "members", ...drawn),
    verdict(members, attendance),
  );
}

/**
 * @param {Member[]} members
 * @param {Attendance} attendance
 */
function verdict(members, { down, benched, spare_seats: spare }) {
  /** @param {number[]} places */
  const who = (places) =>
    places.length > MAX_NAMED
      ? plural(places.length, "member")
      : places.map((at) => peerSuffix(members[at].peer_id)).join(", ");
  if (down.length) return element("p", "verdict bad", `Down: ${who(down)}. ${margin(spare)}.`);
  if (benched.length) return element("p", "verdict warn", `Missed a turn to lead: ${who(benched)}. ${margin(spare)}.`);
  return element("p", "verdict", `${margin(spare)}.`);
}

/** @param {number | null} spare */
function margin(spare) {
  if (spare === null) return "Known from the chain alone";
  if (spare < 0) return "No quorum";
  return `${spare === 0 ? "No seat" : plural(spare, "seat")} to spare`;
}
