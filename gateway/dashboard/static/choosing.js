// Choosing rows of a list. A row's box has `data-choice`, the box for the whole page
// `data-choose-all`, and a button that needs a choice `data-needs-choice`.

const all = (selector) => [...document.querySelectorAll(selector)];

function show() {
  const boxes = all("[data-choice]");
  const chosen = boxes.filter((box) => box.checked).length;
  for (const box of all("[data-choose-all]")) {
    box.checked = chosen > 0 && chosen === boxes.length;
    box.indeterminate = chosen > 0 && !box.checked;
  }
  for (const button of all("[data-needs-choice]")) button.disabled = chosen === 0;
}

addEventListener("change", ({ target }) => {
  if (target.matches("[data-choose-all]")) {
    for (const box of all("[data-choice]")) box.checked = target.checked;
  }
  show();
});
addEventListener("pageshow", show);
addEventListener("refreshed", show);
show();
