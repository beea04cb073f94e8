// Takes a count or a change of many jobs through its steps. Each answer is the form for the next.

const byId = (id) => document.getElementById(id);
let stopping = false;
let busy = false;

function show(fresh) {
  const form = byId("steps");
  if (form.dataset.stage !== fresh.dataset.stage) {
    form.replaceWith(fresh);
    const heading = fresh.querySelector("h1");
    heading.tabIndex = -1;
    heading.focus();
  } else {
    // The buttons stay, or a press on one would be lost.
    byId("steps-state").replaceWith(fresh.querySelector("#steps-state"));
  }
}

// Says whether there is more to do.
async function step() {
  const form = byId("steps");
  const body = new URLSearchParams(new FormData(form));
  if (stopping) body.set("stop", "true");
  const reply = await fetch(form.action, {
    method: "POST",
    body,
    signal: AbortSignal.timeout(40000),
  });
  const page = new DOMParser().parseFromString(await reply.text(), "text/html");
  const fresh = page.getElementById("steps");
  if (fresh) {
    show(fresh);
    return "goesOn" in fresh.dataset;
  }
  if (reply.redirected && new URL(reply.url).searchParams.has("done")) location.replace(reply.url);
  else if (reply.status >= 500) throw new Error(reply.statusText);
  // It was refused, or needs a new sign-in. The browser shows that best, and nothing was changed.
  else if (stopping) location.reload();
  else form.submit();
  return false;
}

async function run() {
  busy = true;
  byId("steps-failed").hidden = true;
  try {
    do byId("continue")?.toggleAttribute("hidden", true);
    while (await step());
  } catch {
    byId("steps-failed").hidden = false;
  }
  busy = stopping = false;
  byId("continue")?.toggleAttribute("hidden", false);
}

addEventListener("submit", (event) => {
  if (event.target.id !== "steps" || event.target.dataset.stage === "confirm") return;
  const stop = event.submitter?.id === "stop";
  if (stop && !busy) return;
  event.preventDefault();
  // A step that is under way is waited for, so that the last figures are true.
  stopping ||= stop;
  if (!busy) run();
});
if ("goesOn" in byId("steps").dataset) run();
