// Keeps a page current, and says so when it cannot. It fetches the page again and patches the
// regions marked `data-live`. Of a page without the Live button, only the banners and notices.

const SLOW_MS = 4000;
const TIMEOUT_MS = 10000;

const byId = (id, page = document) => page.getElementById(id);
const all = (selector, page = document) => [...page.querySelectorAll(selector)];
const parse = async (reply) => new DOMParser().parseFromString(await reply.text(), "text/html");

const toggle = byId("live");
const stale = byId("stale");
const { tenant, posted } = document.body.dataset;
let updated = new Date();

// The answer to a POST says where it can be had again, if anywhere.
const source = posted ?? location.href;
// Refreshes keep an action's receipt, so that its notice stays true. A reload or a copy drops it.
if (source && tenant && (posted === undefined || byId("handed-back"))) {
  const shown = new URL(source, location.href);
  shown.searchParams.delete("done");
  history.replaceState(null, "", shown);
}

// The page has the address with the file's version, which a static import would lack.
const { patchRegion } = await import(byId("patch").href);

class Trouble extends Error {
  constructor(message, ...controls) {
    super(message);
    this.controls = controls;
  }
}

const isLive = () => Boolean(source) && toggle?.ariaPressed === "true";

function isChanged(control) {
  if (control.matches("[type=checkbox], [type=radio]")) {
    return control.checked !== control.defaultChecked;
  }
  if (!control.options) return control.value !== control.defaultValue;
  const first = [...control.options].findLastIndex((option) => option.defaultSelected);
  return control.selectedIndex !== Math.max(first, 0);
}

const mayLeave = () =>
  isLive() &&
  posted === undefined &&
  !document.querySelector("dialog[open]") &&
  !all("input, textarea, select").some(isChanged);

// The sign-in page's own form, over this page, which therefore loses nothing.
function signInButton(form) {
  const button = document.createElement("button");
  button.textContent = "Sign in again";
  button.addEventListener("click", () => {
    const dialog = document.body.appendChild(document.createElement("dialog"));
    const show = (shown) => {
      shown.className = "stack";
      dialog.replaceChildren(shown);
      shown.elements.next.value = "/ui/banners";
      shown.elements.key.focus();
    };
    dialog.className = "card";
    dialog.ariaLabel = "Sign in again";
    dialog.addEventListener("close", () => dialog.remove());
    dialog.addEventListener("submit", async (event) => {
      event.preventDefault();
      const body = new URLSearchParams(new FormData(event.target));
      const options = { method: "POST", body, signal: AbortSignal.timeout(TIMEOUT_MS) };
      const page = await fetch("/ui/sign-in", options).then(parse).catch(() => null);
      const refused = page && byId("sign-in", page);
      if (refused) return show(refused);
      dialog.close();
      wake();
    });
    show(form.cloneNode(true));
    dialog.showModal();
  });
  return button;
}

function link(words, href) {
  return Object.assign(document.createElement("a"), { textContent: words, href });
}

function check(reply, page, isWhole) {
  const problem = byId("problem", page)?.textContent.replace(/\.$/, "");
  const now = page.body.dataset.tenant;
  if (byId("sign-in", page)) {
    if (mayLeave()) location.reload();
    const message = "Your sign-in has ended. What you have entered here is kept.";
    throw new Trouble(message, signInButton(byId("sign-in", page)));
  }
  if (now && now !== tenant) {
    const message = `This page is of ${tenant}, and you are now signed in to ${now}.`;
    throw new Trouble(message, link(`Go to ${now}`, "/ui/"));
  }
  if (problem && now && reply.status === 404 && isWhole) {
    // The banners are still true, and what was shown stays to be read.
    patchRegion(byId("banners"), byId("banners", page));
    throw new Trouble(`What this page shows no longer exists. ${problem}.`);
  }
  if (problem) throw new Trouble(`${problem}.`);
  if (!now || !byId("banners", page)) {
    throw new Trouble(`The node does not answer: another page came in its place (${reply.status}).`);
  }
}

async function refresh() {
  const isWhole = isLive();
  const hasNotices = Boolean(source) && byId("notices").childElementCount > 0;
  const from = isWhole || hasNotices ? source : "/ui/banners";
  const reply = await fetch(from, { signal: AbortSignal.timeout(TIMEOUT_MS) });
  const page = await parse(reply);
  check(reply, page, from === source);

  const outline = (of) => String(all("[data-live]:not([data-live] *)", of).map(({ id }) => id));
  if (isWhole && posted === undefined && outline(document) !== outline(page)) {
    // There is no place for what the page has now, as after an upgrade.
    if (!mayLeave()) throw new Trouble("The page has changed its shape.", link("Load it anew", ""));
    return location.href === source ? location.reload() : location.replace(source);
  }
  const frame = hasNotices ? "#banners, #notices" : "#banners";
  for (const region of all(isWhole ? "[data-live]" : frame)) {
    // Patching takes nodes out of what it is given, and regions may lie within regions.
    const fresh = byId(region.id, page)?.cloneNode(true);
    // A page's own script may take a region over, as for a search that is not finished.
    const asking = new CustomEvent("patching", { detail: fresh, cancelable: true });
    if (fresh && region.dispatchEvent(asking)) patchRegion(region, fresh);
  }
  // The sign-in may be a new one, of the same tenant.
  const token = page.querySelector("[name=token]").value;
  for (const field of all("input[name=token]")) field.value = token;
  if (isWhole || !toggle) updated = new Date();
  dispatchEvent(new Event("refreshed"));
}

function tell(error) {
  const { message, controls } =
    error instanceof Trouble ? error : new Trouble("The node does not answer.");
  const text = `Not updated since ${updated.toISOString().slice(11, 19)} UTC. ${message} `;
  if (stale.firstChild?.nodeValue !== text) stale.replaceChildren(text, ...controls);
  stale.hidden = false;
  // Nothing says that these are still true.
  if (source) byId("notices").hidden = true;
}

let wake = () => {};

async function keepRefreshing() {
  for (;;) {
    await new Promise((resolve) => {
      wake = resolve;
      setTimeout(resolve, (toggle?.dataset.seconds ?? 3) * 1000);
    });
    if (document.hidden) continue;
    const slow = setTimeout(() => stale.hidden && tell(), SLOW_MS);
    try {
      await refresh();
      stale.hidden = true;
      stale.replaceChildren();
      byId("notices").hidden = false;
    } catch (error) {
      tell(error);
    }
    clearTimeout(slow);
  }
}

if (tenant) {
  if (toggle && source) {
    toggle.hidden = false;
    toggle.addEventListener("click", () => {
      toggle.ariaPressed = String(!isLive());
      if (isLive()) wake();
    });
  }
  addEventListener("visibilitychange", () => wake());
  addEventListener("pageshow", ({ persisted }) => persisted && wake());
  keepRefreshing();
}
