// The paginated result table.

const PAGE_ROWS = 25;
const MAIN_COLUMNS = report.isRules
  ? { count: formatInteger, support: formatPercent, confidence: formatPercent, lift: formatNumber }
  : { length: formatInteger, count: formatInteger, support: formatPercent };
const EXTRA_COLUMNS = ["leverage", "conviction", "zhang", "jaccard", "kulczynski", "cosine", "certainty", "p_value", "log10_p"];
const formatHeading = (name) => ({ length: "Items", p_value: "p-value", log10_p: "log₁₀ p" })[name] ?? name[0].toUpperCase() + name.slice(1);

function getVisibleColumns() {
  const extraColumns = getElement("all-measures").checked ? EXTRA_COLUMNS.map((name) => [name, formatNumber]) : [];
  return [...Object.entries(MAIN_COLUMNS), ...extraColumns];
}

function createItemsCell(result) {
  const createItemSpans = (items, className) => items.map((item) => createElement("span", className, item));
  const items = report.isRules
    ? [...createItemSpans(result.lhs, "item"), createElement("span", "arrow", "→"), ...createItemSpans(result.rhs, "item rhs")]
    : createItemSpans(result.items, "item");
  return createElement("td", "", createElement("div", "", ...items), createElement("div", "description", describeResult(result)));
}

function drawTable(matches, view, sortBy) {
  const columns = getVisibleColumns();
  const headings = columns.map(([name]) => {
    const button = createElement("button", "", formatHeading(name));
    button.addEventListener("click", () => sortBy(name));
    const cell = createElement("th", "", button);
    if (name === view.column) cell.setAttribute("aria-sort", view.isDescending ? "descending" : "ascending");
    return cell;
  });
  getElement("columns").replaceChildren(createElement("th", "note", report.isRules ? "If → then" : "Itemset"), ...headings);
  const start = view.page * PAGE_ROWS;
  const page = matches.slice(start, start + PAGE_ROWS);
  getElement("rows").replaceChildren(...page.map((result) => createElement(
    "tr", "", createItemsCell(result), ...columns.map(([name, formatValue]) => createElement("td", "", formatValue(result[name]))),
  )));
  getElement("page").textContent = page.length
    ? `${formatInteger(start + 1)}–${formatInteger(start + page.length)} of ${formatInteger(matches.length)}` : "none";
  getElement("previous").disabled = start === 0;
  getElement("next").disabled = start + PAGE_ROWS >= matches.length;
}
