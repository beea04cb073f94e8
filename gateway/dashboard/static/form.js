// The form for a job: the fields of what is chosen, and the preview of its schedule.

const byId = (id) => document.getElementById(id);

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

previewSchedule(byId("new-job"));
