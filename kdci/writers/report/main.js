// Initializes the page, and updates it when the filters or the sort order change.

const ranking = report.metadata["Ranked by"] ?? "count";
const P_COLUMNS = ["p_value", "log10_p"];
const view = { column: ranking, isDescending: !P_COLUMNS.includes(ranking), page: 0 };
let matches = [];

function filterResults() {
  const words = getElement("search").value.toLowerCase().split(/\s+/).filter(Boolean);
  const side = getElement("side").value === "all" ? "items" : getElement("side").value;
  const readBound = (id, defaultValue) => getElement(id).value === "" ? defaultValue : Number(getElement(id).value);
  // The quotient alone is rounded twice, and could exclude a confidence that equals the percentage.
  const fromPercent = (percentage) => Number((percentage / 100).toPrecision(15));
  const minimums = ["count", "confidence", "lift", "length"].map((name) =>
    [name, (name === "confidence" ? fromPercent : Number)(readBound(`min-${name}`, 0))]);
  const maxLength = readBound("max-length", Infinity);
  return results.filter((result) => result.length <= maxLength
    && minimums.every(([name, value]) => !(result[name] < value))
    && words.every((word) => result[side].some((item) => item.toLowerCase().includes(word))));
}

function compareResults(a, b) {
  const column = P_COLUMNS.includes(view.column) ? "log10_p" : view.column;
  const [first, second] = [a[column], b[column]];
  const nanOrder = Number.isNaN(first) - Number.isNaN(second);
  return nanOrder || (view.isDescending ? second - first : first - second) || b.count - a.count || a.index - b.index;
}

function sortBy(column) {
  view.isDescending = column === view.column ? !view.isDescending : !P_COLUMNS.includes(column);
  view.column = column;
  updateView();
}

function changePage(pageOffset) {
  view.page += pageOffset;
  drawTable(matches, view, sortBy);
}

function updateView() {
  matches = filterResults().sort(compareResults);
  getElement("matches").textContent = matches.length === results.length
    ? formatQuantity(results.length, noun) : `${formatInteger(matches.length)} of ${formatInteger(results.length)}`;
  changePage(-view.page);
  drawScatter(matches);
  drawGraph(matches);
}

function renderStaticText() {
  const { Data: data, ...metadata } = report.metadata;
  document.title = `${report.isRules ? "Association rules" : "Frequent itemsets"}${data ? ` in ${data}` : ""}`;
  document.body.className = `${noun}s-report`;
  const texts = {
    "title": document.title,
    "summary": results.length < report.totalCount
      ? `${formatQuantity(report.totalCount, noun)} were found. This report shows the ${formatInteger(results.length)} best by ${ranking}.`
      : results.length ? `This report shows all ${formatQuantity(results.length, noun)} that were found.`
      : `No ${noun} meets these thresholds.`,
    "scatter-title": report.isRules ? "Support against confidence" : "Support against size",
    "scatter-note": "Point at a dot to read it. Drag to zoom, and double-click to zoom out.",
    "graph-note": report.isRules ? "A larger dot has a higher count, and its colour is the lift. Point at one to follow its lines."
      : "Filter or sort the table to see others.",
    "table-title": report.isRules ? "Rules" : "Itemsets",
    "version": `Made with kdci ${report.version}`,
  };
  for (const [id, text] of Object.entries(texts)) getElement(id).textContent = text;
  getElement("metadata").append(...Object.entries(metadata).map(([name, text]) =>
    createElement("div", "", createElement("dt", "", name), createElement("dd", "", text))));
}

let debounceTimer;
for (const event of ["input", "reset"]) {
  getElement("filters").addEventListener(event, () => {
    clearTimeout(debounceTimer);
    debounceTimer = setTimeout(updateView, 150);
  });
}
getElement("filters").addEventListener("submit", (event) => event.preventDefault());
getElement("previous").addEventListener("click", () => changePage(-1));
getElement("next").addEventListener("click", () => changePage(1));
getElement("all-measures").addEventListener("change", () => changePage(0));
renderStaticText();
updateView();
