// The form for a job: a preview that follows what is typed, and a calendar for its times.

const form = document.querySelector(".job-form");
const preview = document.getElementById("preview");
const { timezone, opened, paused, after } = form.elements;

const TYPING_MS = 150;
const REFRESH_MS = 5000;
const PATIENCE_MS = 10000;

let timer;
let asking;

function question() {
  const query = new URLSearchParams({ when: form.elements.when.value });
  for (const input of form.querySelectorAll("#when input[type=text]")) {
    query.set(input.name, input.value);
  }
  if (paused.checked) query.set("paused", "on");
  if (after?.value.trim()) query.set("after", "some");
  return `${form.dataset.preview}?${query}`;
}

function excuse(text) {
  const words = Object.assign(document.createElement("p"), { className: "waiting" });
  words.textContent = `No preview. ${text}`;
  return [words];
}

async function answer(address, signal) {
  try {
    const reply = await fetch(address, { signal, redirect: "manual" });
    if (reply.type === "opaqueredirect" || reply.status === 401) {
      return excuse("Your sign-in has ended. Saving asks you to sign in again.");
    }
    const page = new DOMParser().parseFromString(await reply.text(), "text/html");
    if (reply.ok) return [...page.body.childNodes];
    const cause = page.getElementById("problem")?.textContent;
    return excuse(cause ?? `The server does not answer (status ${reply.status}).`);
  } catch {
    return excuse("The server does not answer.");
  }
}

// Time passes and servers come back, so it is asked for again, but read out only after a change.
async function load(announced) {
  const own = (asking = new AbortController());
  if (announced || !document.hidden) {
    timer = setTimeout(() => own.abort(), PATIENCE_MS);
    const nodes = await answer(question(), own.signal);
    if (own !== asking) return;
    clearTimeout(timer);
    preview.ariaLive = announced ? "polite" : "off";
    const text = nodes.map((node) => node.textContent).join("");
    if (text !== preview.textContent) preview.replaceChildren(...nodes);
    preview.ariaBusy = "false";
  }
  timer = setTimeout(load, REFRESH_MS, false);
}

let asked;

function follow() {
  if (asked === (asked = question())) return;
  asking?.abort();
  asking = null;
  clearTimeout(timer);
  preview.ariaBusy = "true";
  timer = setTimeout(load, TYPING_MS, true);
}

// After Back, a browser puts values into folded fields too.
function unfold() {
  for (const control of form.querySelectorAll("details :is(input, textarea, select)")) {
    const isAsServed = control.options
      ? control.selectedOptions[0]?.defaultSelected
      : control.value === control.defaultValue;
    if (!isAsServed) control.closest("details").open = true;
  }
}

// The field itself is plain text: a browser's own sends nothing at all for half a date.
function offerCalendar(button) {
  const field = document.getElementById(button.dataset.picks);
  const picker = Object.assign(document.createElement("input"), {
    type: "datetime-local",
    tabIndex: -1,
    ariaHidden: "true",
  });
  picker.setAttribute("form", "");
  picker.addEventListener("input", () => (field.value = picker.value.replace("T", " ")));
  button.addEventListener("click", () => {
    picker.value = field.value.trim().slice(0, 16);
    button.after(picker);
    picker.showPicker();
  });
  button.hidden = !picker.showPicker;
}

const ownZone = Intl.DateTimeFormat().resolvedOptions().timeZone;
const isKnown = [...timezone.list.options].some((option) => option.value === ownZone);
// A schedule that is there already was typed under the zone that the form showed then.
const hasSchedule = ["runAt", "every", "cron"].some((name) => form.elements[name].value);
if (isKnown && !hasSchedule) timezone.value ||= ownZone;

// A browser puts back only what has been changed. With this changed too, values that come back
// into a newer version of the job bring along the version on which they were typed.
if (opened) opened.value += " ";

form.querySelectorAll("[data-picks]").forEach(offerCalendar);
form.addEventListener("input", follow);
form.addEventListener("change", follow);
addEventListener("pageshow", () => {
  // Some browsers put the values back only after this event.
  setTimeout(() => {
    asked = null;
    unfold();
    follow();
  });
});
