// What forms and keys need beyond plain HTML.

const byId = (id) => document.getElementById(id);
const all = (selector) => [...document.querySelectorAll(selector)];

// A link's token is in the fragment, which no server or proxy sees. It works once.
function signInByLink(form) {
  const attempt = () => {
    if (!location.hash || !form.elements.link) return;
    if (new URLSearchParams(location.search).has("next")) {
      // The fragment is that of the page that was asked for, and the redirect passes it on.
      form.action = location.pathname + location.hash;
      return;
    }
    form.elements.link.value = location.hash.slice(1);
    history.replaceState(null, "", location.pathname);
    form.submit();
  };
  addEventListener("hashchange", attempt);
  attempt();
}

// Back would bring up what was entered to leave a page, above the list from before that. Without
// autocomplete a browser stores no values; a page that it has kept whole has to be reset.
function keepFiltersTrue() {
  const filters = all("form").filter((form) => form.getAttribute("method") !== "post");
  for (const form of filters) form.setAttribute("autocomplete", "off");
  addEventListener("pageshow", ({ persisted }) => {
    if (!persisted) return;
    const ticked = all("[data-choice]:checked");
    for (const form of filters) form.reset();
    for (const box of ticked) box.checked = true;
    for (const dialog of all("dialog[open]")) dialog.close();
  });
}

addEventListener("keydown", (event) => {
  const typing = event.target.matches("input, textarea, select");
  if (event.key === "/" && !typing && !event.ctrlKey && !event.metaKey && byId("find")) {
    event.preventDefault();
    byId("find").focus();
  }
});
addEventListener("click", (event) => byId(event.target.dataset.opens)?.showModal());
// The answer to a second click would hide the first one's, and say that there was nothing to do.
addEventListener("click", (event) => {
  const button = event.target.closest("form[method=post] button");
  if (event.detail > 1 && button?.type === "submit") event.preventDefault();
});

keepFiltersTrue();
if (byId("sign-in")) signInByLink(byId("sign-in"));
else byId("error")?.focus();

// The server can open a dialog, but not make it modal.
for (const dialog of all("dialog[open]")) {
  dialog.removeAttribute("open");
  dialog.showModal();
}
