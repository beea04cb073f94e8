// Reads a chart step by step: by the arrow keys, the pointer or a finger. To a screen reader it is
// a slider over time, whose value is the step's reading.

const MOVES = {
  ArrowLeft: -1, ArrowDown: -1, ArrowRight: 1, ArrowUp: 1,
  PageDown: -10, PageUp: 10, Home: -Infinity, End: Infinity,
};

// By the chart's id. It is a time, because the steps move left as the page refreshes.
const chosen = new Map();

const stepsOf = (chart) => [...chart.querySelectorAll(".step")];

function placeIn(chart) {
  const steps = stepsOf(chart);
  const place = steps.findIndex((step) => step.dataset.at >= chosen.get(chart.id));
  return place < 0 ? steps.length - 1 : place;
}

function choose(chart, wanted) {
  const steps = stepsOf(chart);
  const place = Math.max(0, Math.min(wanted, steps.length - 1));
  chosen.set(chart.id, steps[place].dataset.at);
  steps.forEach((step, n) => step.classList.toggle("chosen", n === place));
  chart.ariaValueNow = place + 1;
  chart.ariaValueText = chart.querySelector(".reading").textContent = steps[place].textContent;
}

function point(event) {
  const chart = event.target.closest?.(".chart");
  if (!chart) return;
  const { left, width } = chart.querySelector("svg").getBoundingClientRect();
  choose(chart, Math.floor(((event.clientX - left) / width) * stepsOf(chart).length));
  if (event.type === "pointerdown") chart.focus({ preventScroll: true });
}

addEventListener("pointerdown", point);
addEventListener("pointermove", point);

addEventListener("focusin", ({ target }) => {
  if (target.matches?.(".chart")) choose(target, placeIn(target));
});

addEventListener("keydown", (event) => {
  const chart = event.target;
  if (!chart.matches?.(".chart") || !(event.key in MOVES)) return;
  if (event.altKey || event.ctrlKey || event.metaKey) return;
  event.preventDefault();
  choose(chart, placeIn(chart) + MOVES[event.key]);
});

addEventListener("refreshed", () => {
  for (const chart of document.querySelectorAll(".chart")) {
    if (chart.matches(":focus, :hover")) choose(chart, placeIn(chart));
    else chosen.delete(chart.id);
  }
});
