// Keeps a page current. It fetches the page again and changes only what differs in the regions
// marked `data-live`, so that focus, selected text and open details stay as they are.

const toggle = document.getElementById("live");
const stale = document.getElementById("stale");
let updated = new Date();

// Refreshes keep an action's receipt, so that its notice stays true. A reload or a copy drops it.
const source = location.href;
const shown = new URL(source);
shown.searchParams.delete("done");
history.replaceState(null, "", shown);

class Refusal extends Error {}

function patch(node, fresh) {
  if (node.nodeName !== fresh.nodeName || node.id !== fresh.id) {
    node.replaceWith(fresh);
  } else if (node.nodeType !== Node.ELEMENT_NODE) {
    if (node.nodeValue !== fresh.nodeValue) node.nodeValue = fresh.nodeValue;
  } else {
    for (const name of node.getAttributeNames()) {
      if (name !== "open" && !fresh.hasAttribute(name)) node.removeAttribute(name);
    }
    for (const { name, value } of fresh.attributes) {
      if (node.getAttribute(name) !== value) node.setAttribute(name, value);
    }
    patchChildren(node, [...fresh.childNodes]);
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

async function refresh() {
  const reply = await fetch(source, { signal: AbortSignal.timeout(15000) });
  if (reply.redirected) return location.reload(); // signed out
  const page = new DOMParser().parseFromString(await reply.text(), "text/html");
  if (!reply.ok) {
    throw new Refusal(page.getElementById("problem")?.textContent ?? `Status ${reply.status}`);
  }
  for (const region of document.querySelectorAll("[data-live]")) {
    patch(region, page.getElementById(region.id));
  }
  updated = new Date();
  dispatchEvent(new Event("refreshed"));
}

const isOn = () => toggle.ariaPressed === "true";

async function keepRefreshing() {
  for (;;) {
    await new Promise((resolve) => setTimeout(resolve, toggle.dataset.seconds * 1000));
    if (document.hidden || !isOn()) continue;
    try {
      await refresh();
      stale.hidden = true;
    } catch (error) {
      const cause = error instanceof Refusal ? error.message : "The node does not answer";
      const text = `Not updated since ${updated.toISOString().slice(11, 19)} UTC. ${cause}.`;
      if (stale.textContent !== text) stale.textContent = text;
      stale.hidden = false;
    }
  }
}

if (toggle) {
  toggle.hidden = false;
  toggle.addEventListener("click", () => (toggle.ariaPressed = String(!isOn())));
  keepRefreshing();
}
