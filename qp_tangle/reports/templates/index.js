// Each slide is a tbody, and sorts by its first row.
const table = document.querySelector("#slides");
const slides = [...table.tBodies];
const filter = document.querySelector("#filter");
const more = document.querySelector("#more");
const words = new Intl.Collator(undefined, {numeric: true});

function show() {
  const wanted = filter.value.trim().toLowerCase();
  const shown = slides.filter(slide => !wanted || slide.textContent.toLowerCase().includes(wanted));
  table.replaceChildren(table.tHead);
  for (const slide of shown) table.append(slide);
  more.hidden = shown.length <= 100 || !table.classList.contains("paged");
}

function sortBy(header) {
  const order = header.ariaSort ? {ascending: "descending", descending: "ascending"}[header.ariaSort] : header.dataset.first;
  for (const other of table.tHead.rows[0].cells) other.ariaSort = null;
  header.ariaSort = order;
  const keys = new Map(slides.map(slide => {
    const cell = slide.rows[0].cells[header.cellIndex];
    return [slide, "value" in cell.dataset ? Number(cell.dataset.value) : cell.textContent.trim()];
  }));
  const isMissing = key => key === "" || key === "–";
  slides.sort((first, second) => {
    const a = keys.get(first), b = keys.get(second);
    if (isMissing(a) || isMissing(b)) return isMissing(a) - isMissing(b);
    return (order === "ascending" ? 1 : -1) * (typeof a === "number" ? a - b : words.compare(a, b));
  });
  show();
}

for (const button of table.tHead.querySelectorAll("button")) {
  button.addEventListener("click", () => sortBy(button.parentElement));
}
filter.addEventListener("input", show);
more.addEventListener("click", () => {
  table.classList.remove("paged");
  more.hidden = true;
});
