// Updates part of the page in place, so that the focus, a selection, a scroll
// position and what was typed all stay.

/**
 * @param {Node} node
 * @param {string} name
 */
const attribute = (node, name) => (node instanceof Element ? node.getAttribute(name) : null);

/**
 * @param {Node} a
 * @param {Node} b
 */
function alike(a, b) {
  const names = ["id", "name", "type", ...(attribute(a, "type") === "checkbox" ? ["value"] : [])];
  return a.nodeName === b.nodeName && names.every((name) => attribute(a, name) === attribute(b, name));
}

/**
 * Makes a node like a fresh one, which it takes apart.
 * @param {Node} shown
 * @param {Node} fresh
 */
export function morph(shown, fresh) {
  if (shown.isEqualNode(fresh)) return;
  if (shown instanceof Text && fresh instanceof Text) {
    let same = 0;
    while (same < shown.length && shown.data[same] === fresh.data[same]) same++;
    shown.replaceData(same, shown.length, fresh.data.slice(same));
  } else if (shown instanceof Element && fresh instanceof Element) {
    // What is open is the user's choice.
    for (const name of shown.getAttributeNames()) if (name !== "open" && !fresh.hasAttribute(name)) shown.removeAttribute(name);
    for (const { name, value } of fresh.attributes) if (shown.getAttribute(name) !== value) shown.setAttribute(name, value);
    morphChildren(shown, fresh, shown.firstChild);
  }
}

/**
 * Makes the children from one on like those of a fresh node. One with an id is found wherever it is.
 * @param {Node} parent
 * @param {Node} fresh
 * @param {ChildNode | null} from
 */
export function morphChildren(parent, fresh, from) {
  const old = [];
  for (let node = from; node; node = node.nextSibling) old.push(node);
  for (const node of Array.from(fresh.childNodes)) {
    const at = old.slice(0, attribute(node, "id") ? old.length : 1).findIndex((candidate) => alike(candidate, node));
    if (at < 0) {
      parent.insertBefore(node, old[0] ?? null);
      continue;
    }
    for (const gone of old.splice(0, at)) gone.remove();
    morph(old.splice(0, 1)[0], node);
  }
  for (const gone of old) gone.remove();
}
