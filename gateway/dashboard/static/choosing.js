// Choosing rows of a list. A row's box has `data-choice`, the box for the whole page
// `data-choose-all`, a button that needs a choice `data-needs-choice`, and a place for their number
// `data-chosen-count`. An element outside the refreshed regions whose `data-keeps-choices` is the
// form's id keeps the chosen rows that a refresh has pushed off the page.

const all = (selector) => [...document.querySelectorAll(selector)];
const keeper = document.querySelector("[data-keeps-choices]");
// Each value, and the name of its field.
const chosen = new Map(all("[data-keeps-choices] input").map(({ value, name }) => [value, name]));

function remember() {
  for (const box of all("[data-choice]")) {
    if (box.checked) chosen.set(box.value, box.name);
    else chosen.delete(box.value);
  }
  show();
}

function restore() {
  for (const box of all("[data-choice]")) box.checked = chosen.has(box.value);
  show();
}

function keep(value) {
  const field = Object.assign(document.createElement("input"), { type: "hidden", value });
  field.name = chosen.get(value);
  field.setAttribute("form", keeper.dataset.keepsChoices);
  return field;
}

function show() {
  const boxes = all("[data-choice]");
  const listed = new Set(boxes.map((box) => box.value));
  const away = [...chosen.keys()].filter((value) => !listed.has(value));
  if (keeper) keeper.replaceChildren(...away.map(keep));
  else for (const value of away.splice(0)) chosen.delete(value);

  for (const box of all("[data-choose-all]")) {
    box.checked = boxes.length > 0 && boxes.every((each) => each.checked);
    box.indeterminate = chosen.size > 0 && !box.checked;
  }
  for (const button of all("[data-needs-choice]")) button.disabled = chosen.size === 0;
  const aside = away.length ? `, ${away.length} of them no longer on this page` : "";
  for (const place of all("[data-chosen-count]")) {
    place.textContent = chosen.size ? `${chosen.size} chosen${aside}` : "";
  }
}

addEventListener("change", ({ target }) => {
  if (target.matches("[data-choose-all]")) {
    chosen.clear();
    for (const box of all("[data-choice]")) box.checked = target.checked;
  }
  remember();
});
addEventListener("pageshow", remember);
addEventListener("refreshed", restore);
remember();
