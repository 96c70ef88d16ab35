// The report's filters, embedded audio, and figure export.
const selectAll = (selector) => [...document.querySelectorAll(selector)];
document.documentElement.classList.add("scripted");

const filters = selectAll("#filters select");
function applyFilters() {
  const entries = selectAll(".disagreement");
  for (const entry of entries) {
    const facets = JSON.parse(entry.dataset.facets);
    entry.hidden = !filters.every(({ name, value }) => !value || facets[name].includes(value));
  }
  document.querySelector("#visible-count").textContent = `${entries.filter((entry) => !entry.hidden).length} of ${entries.length}`;
}
filters.forEach((select) => select.addEventListener("change", applyFilters));
if (filters.length) applyFilters();

const recordings = JSON.parse(document.querySelector("#recordings")?.textContent ?? "{}");
for (const audio of selectAll("audio")) audio.src = recordings[audio.dataset.clip];

function saveSvg(svg, name) {
  const file = new Blob([new XMLSerializer().serializeToString(svg)], { type: "image/svg+xml" });
  Object.assign(document.createElement("a"), { href: URL.createObjectURL(file), download: `${name}.svg` }).click();
}

// The browser makes the PDF: only the figure is printed, on a page of the figure's size.
function printFigure(svg) {
  const pageStyle = document.createElement("style");
  pageStyle.textContent = `@page { size: ${svg.getAttribute("width")}px ${svg.getAttribute("height")}px; margin: 0 }`;
  const copy = Object.assign(svg.cloneNode(true), { id: "printed-figure" });
  document.body.append(pageStyle, copy);
  addEventListener("afterprint", () => [pageStyle, copy].forEach((element) => element.remove()), { once: true });
  print();
}

for (const button of selectAll("figure button")) {
  const figure = button.closest("figure");
  const exportFigure = button.value === "svg" ? saveSvg : printFigure;
  button.addEventListener("click", () => exportFigure(figure.querySelector("svg"), figure.dataset.name));
}

addEventListener("beforeprint", () => {
  const collapsed = selectAll("details:not([open])");
  collapsed.forEach((details) => (details.open = true));
  addEventListener("afterprint", () => collapsed.forEach((details) => (details.open = false)), { once: true });
});
