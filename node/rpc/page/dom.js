// Building the page. Strings only ever become text nodes and attribute values, never markup.

/** @typedef {Node | string} Child */

/** @param {string} id */
export function byId(id) {
  const found = document.getElementById(id);
  if (!found) throw new Error(`the page has no #${id}`);
  return found;
}

/**
 * @param {string} tag
 * @param {string} className
 * @param {Child[]} children
 */
export function element(tag, className = "", ...children) {
  const made = document.createElement(tag);
  if (className) made.className = className;
  made.append(...children);
  return made;
}

/**
 * Leaves equal text alone, so that a selection survives and a screen reader does not repeat it.
 * @param {string} id
 * @param {string} text
 */
export function setText(id, text) {
  if (byId(id).textContent !== text) byId(id).textContent = text;
}

/**
 * Changes only what differs, at any depth, so that focus, selections and a click under way survive.
 * @param {Element} parent
 * @param {Node[]} children
 */
export function update(parent, children) {
  children.forEach((child, at) => {
    const old = parent.childNodes[at];
    if (!old) parent.append(child);
    else if (old.isEqualNode(child)) return;
    else if (old instanceof HTMLElement && child instanceof HTMLElement && old.tagName === child.tagName)
      patch(old, child);
    else old.replaceWith(child);
  });
  while (parent.childNodes.length > children.length) parent.lastChild?.remove();
}

/**
 * @param {HTMLElement} old
 * @param {HTMLElement} fresh
 */
function patch(old, fresh) {
  for (const name of old.getAttributeNames()) if (!fresh.hasAttribute(name)) old.removeAttribute(name);
  for (const { name, value } of fresh.attributes) {
    // The page's security policy forbids setting a style as an attribute.
    if (name === "style") old.style.cssText = value;
    else old.setAttribute(name, value);
  }
  update(old, [...fresh.childNodes]);
}

/**
 * @param {"block" | "transfer" | "address" | "member"} kind
 * @param {string | number} name
 * @param {Child} text
 * @param {number | string} from The first of a block's transfers to show, or the cursor of an address's history.
 */
export function link(kind, name, text = String(name), from = 0) {
  const made = element("a", kind === "block" ? "" : "mono", text);
  made.setAttribute("href", `#/${kind}/${encodeURIComponent(name)}${from ? `/${from}` : ""}`);
  return made;
}

/** @param {string} text */
export const mono = (text) => element("span", "mono", text);

/**
 * A row for each label that has a value.
 * @param {Record<string, Child | null | false>} rows
 */
export function facts(rows) {
  return Object.entries(rows).flatMap(([label, value]) =>
    value ? [element("dl", "fact", element("dt", "", label), element("dd", "", value))] : [],
  );
}

/**
 * Gives a picture the words that a pointer or a screen reader shows for it.
 * @param {HTMLElement} picture
 * @param {string} words
 */
export function describe(picture, words) {
  picture.title = picture.ariaLabel = words;
  return picture;
}

/**
 * The colour that a shard has everywhere on the page.
 * @param {number} shard
 */
export const hue = (shard) => `hue-${shard % 6}`;
