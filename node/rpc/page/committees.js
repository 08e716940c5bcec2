// The directory and each shard as a group of seats, or a Raft network's members.

import { byId, describe, element, hue, link, setText, update } from "./dom.js";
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
    const { height, term, view } = committees[at];
    const figures = [plural(weigh(members), "seat"), `height ${count(height)}`];
    if (term) figures.push(`members replaced ${plural(term, "time")}`);
    if (view) figures.push(`leader replaced ${plural(view, "time")}`);
    return committee({ name, colour, figures, unit: "seat" }, members, committees[at], self);
  });
  setText("committees-title", "Committees");
  update(byId("committees"), cards);
}

/**
 * @param {Overview} overview
 * @param {Roster} roster
 * @param {string} self This node's peer id.
 */
export function showMembers({ committees: [attendance] }, { directory: members }, self) {
  const { leader, view: term } = attendance;
  const name = leader === null ? "No leader" : `Led by ${peerSuffix(members[leader].peer_id)}`;
  const figures = [plural(members.length, "member")];
  if (term) figures.push(`term ${count(term)}`);
  const card = committee({ name, colour: "directory", figures, unit: "member" }, members, attendance, self);
  setText("committees-title", "Members");
  update(byId("committees"), [card]);
}

/** @param {Member[]} members */
const weigh = (members) => members.reduce((sum, { seats }) => sum + seats, 0);

/**
 * @param {{ name: string, colour: string, figures: string[], unit: "seat" | "member" }} card
 * @param {Member[]} members
 * @param {Attendance} attendance
 * @param {string} self
 */
function committee({ name, colour, figures, unit }, members, attendance, self) {
  const { leader, unseen, unconnected, benched, down } = attendance;
  const own = members.flatMap(({ peer_id }, at) => (peer_id === self ? [at] : []));
  const marked = { leader: leader === null ? [] : [leader], self: own, unseen, unconnected, benched, down };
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
    const words = [peer_id, ...(unit === "seat" ? [plural(seats, unit)] : []), ...marks.map((mark) => WORDS[mark])];
    return describe(element("li", "", member), words.join(", "));
  });
  return element(
    "article",
    `committee ${colour}`,
    element("div", "heading", element("h3", "", name), element("span", "", figures.join(" · "))),
    element("ul", weigh(members) > MAX_ROOMY_SEATS ? "members dense" : "members", ...drawn),
    verdict(members, attendance, unit),
  );
}

/**
 * @param {Member[]} members
 * @param {Attendance} attendance
 * @param {string} unit
 */
function verdict(members, { down, benched, spare_seats: spare }, unit) {
  const left = margin(spare, unit);
  /** @param {number[]} places */
  const who = (places) =>
    places.length > MAX_NAMED
      ? plural(places.length, "member")
      : places.map((at) => peerSuffix(members[at].peer_id)).join(", ");
  if (down.length) return element("p", "verdict bad", `Down: ${who(down)}. ${left}.`);
  if (benched.length) return element("p", "verdict warn", `Missed a turn to lead: ${who(benched)}. ${left}.`);
  return element("p", "verdict", `${left}.`);
}

/**
 * @param {number | null} spare
 * @param {string} unit
 */
function margin(spare, unit) {
  if (spare === null) return "Known from the chain alone";
  if (spare < 0) return "No quorum";
  return `${spare === 0 ? `No ${unit}` : plural(spare, unit)} to spare`;
}
