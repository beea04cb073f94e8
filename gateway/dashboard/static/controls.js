// What forms and keys need beyond plain HTML.

const byId = (id) => document.getElementById(id);

// A link's token is in the fragment, which no server or proxy sees. It works once.
function signInByLink(form) {
  const attempt = () => {
    if (!location.hash) return;
    form.elements.link.value = location.hash.slice(1);
    history.replaceState(null, "", location.pathname);
    form.submit();
  };
  addEventListener("hashchange", attempt);
  attempt();
}

addEventListener("keydown", (event) => {
  const typing = event.target.matches("input, textarea, select");
  if (event.key === "/" && !typing && !event.ctrlKey && !event.metaKey && byId("find")) {
    event.preventDefault();
    byId("find").focus();
  }
});
addEventListener("click", (event) => byId(event.target.dataset.opens)?.showModal());

if (byId("sign-in")) signInByLink(byId("sign-in"));
else byId("error")?.focus();
