// Changes only what differs between a region and its fresh copy, and nothing that the user has
// done there: focus, selected text, ticks, what was typed, and what was opened.

const TICKED = "input:is([type=checkbox], [type=radio])";
const TYPED = "input:not([type=hidden], [type=checkbox], [type=radio], [type=submit])";

const isUsers = (node, attribute) =>
  ["open", "checked", "selected"].includes(attribute) ||
  (attribute === "value" && node.matches(TYPED));

function patch(node, fresh) {
  if (node.nodeName !== fresh.nodeName || node.id !== fresh.id) {
    node.replaceWith(fresh);
  } else if (node.nodeType !== Node.ELEMENT_NODE) {
    if (node.nodeValue !== fresh.nodeValue) node.nodeValue = fresh.nodeValue;
  } else {
    for (const name of node.getAttributeNames()) {
      if (!isUsers(node, name) && !fresh.hasAttribute(name)) node.removeAttribute(name);
    }
    for (const { name, value } of fresh.attributes) {
      if (!isUsers(node, name) && node.getAttribute(name) !== value) node.setAttribute(name, value);
    }
    if (!node.matches("textarea")) patchChildren(node, [...fresh.childNodes]);
  }
}

// A child with an id is followed to its new place, as when a new fire arrives above it.
function patchChildren(parent, wanted) {
  const ids = new Set(wanted.map((child) => child.id));
  const kept = new Map();
  for (const child of [...parent.children].filter((each) => each.id)) {
    if (ids.has(child.id)) kept.set(child.id, child);
    else child.remove();
  }
  let current = parent.firstChild;
  const dropCurrent = () => {
    const dropped = current;
    current = current.nextSibling;
    dropped.remove();
  };
  for (const fresh of wanted) {
    const same = kept.get(fresh.id);
    while (same && current && !current.id) dropCurrent();
    if (same && same !== current) {
      parent.insertBefore(same, current);
      patch(same, fresh);
    } else if (current && (same || !(fresh.id || current.id))) {
      const node = current;
      current = current.nextSibling;
      patch(node, fresh);
    } else {
      parent.insertBefore(fresh, current);
    }
  }
  while (current) dropCurrent();
}

export function patchRegion(region, fresh) {
  // A question must not change or vanish while it is being answered.
  if (region.querySelector("dialog[open]")) return;
  // A tick belongs to its value, since a row without an id may come to show something else.
  const keyOf = (box) => `${box.name}=${box.value}`;
  const boxes = (root) => [...root.querySelectorAll(TICKED)].filter((box) => box.name);
  const ticks = new Map([...boxes(fresh), ...boxes(region)].map((b) => [keyOf(b), b.checked]));
  const focused = document.activeElement;
  patch(region, fresh);
  for (const box of boxes(region)) box.checked = ticks.get(keyOf(box));
  // Moving an element takes the focus from it.
  if (focused !== document.activeElement) focused?.focus({ preventScroll: true });
}
