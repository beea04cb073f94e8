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

// So that a reload or a copied address does not announce an action again.
function forgetNotice() {
  const address = new URL(location);
  if (!address.searchParams.has("done")) return;
  address.searchParams.delete("done");
  address.searchParams.delete("count");
  history.replaceState(null, "", address);
}

function chooseLetters(all) {
  const boxes = [...all.form.querySelectorAll("[name=fireId]")];
  const show = () => {
    const chosen = boxes.filter((box) => box.checked).length;
    all.checked = chosen === boxes.length;
    all.indeterminate = chosen > 0 && !all.checked;
    byId("replay").disabled = chosen === 0;
  };
  all.addEventListener("change", () => boxes.forEach((box) => (box.checked = all.checked)));
  all.form.addEventListener("change", show);
  addEventListener("pageshow", show);
  show();
}

function previewSchedule(form) {
  const { kind, when, timezone } = form.elements;
  let timer;
  let latest;
  const showChosenFields = () => {
    for (const group of form.querySelectorAll("[data-for]")) {
      const wanted = group.dataset.for.split(" ");
      group.hidden = !wanted.includes(kind.value) && !wanted.includes(when.value);
    }
  };
  const load = async () => {
    const query = (latest = new URLSearchParams({ when: when.value }));
    for (const input of byId("when").querySelectorAll(".field input")) {
      query.set(input.name, input.value);
    }
    const reply = await fetch(`/ui/new-job/preview?${query}`).catch(() => null);
    const html = reply?.ok && !reply.redirected ? await reply.text() : "No preview can be had now.";
    if (query !== latest) return;
    const fragment = new DOMParser().parseFromString(html, "text/html").body;
    byId("preview").replaceChildren(...fragment.childNodes);
  };
  if (!byId("error")) timezone.value ||= Intl.DateTimeFormat().resolvedOptions().timeZone;
  form.addEventListener("change", showChosenFields);
  addEventListener("pageshow", showChosenFields);
  byId("when").addEventListener("input", () => {
    clearTimeout(timer);
    timer = setTimeout(load, 150);
  });
  showChosenFields();
}

addEventListener("keydown", (event) => {
  const typing = event.target.matches("input, textarea, select");
  if (event.key === "/" && !typing && !event.ctrlKey && !event.metaKey && byId("find")) {
    event.preventDefault();
    byId("find").focus();
  }
});
addEventListener("click", (event) => byId(event.target.dataset.opens)?.showModal());

forgetNotice();
if (byId("sign-in")) signInByLink(byId("sign-in"));
else byId("error")?.focus();
if (byId("choose-all")) chooseLetters(byId("choose-all"));
if (byId("new-job")) previewSchedule(byId("new-job"));
