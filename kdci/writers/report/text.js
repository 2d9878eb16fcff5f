"use strict";
// Parses the results and formats them as text. Labels enter the DOM only as text nodes.

const report = JSON.parse(document.getElementById("results").textContent);
const noun = report.isRules ? "rule" : "itemset";
const getElement = (id) => document.getElementById(id);

const results = report.columns.count.map((count, index) => {
  const result = { index, support: count / report.transactionCount };
  for (const [name, values] of Object.entries(report.columns)) {
    const value = values[index];
    result[name] = Array.isArray(value) ? value.map((item) => report.labels[item])
      : value === null ? NaN : Number(value);
  }
  if (report.isRules) {
    result.items = [...result.lhs, ...result.rhs];
    result.confidence = count / result.lhs_count;
    result.lift = (count * report.transactionCount) / (result.lhs_count * result.rhs_count);
  }
  result.length = result.items.length;
  return result;
});

function createElement(tag, className, ...children) {
  const node = document.createElement(tag);
  node.className = className;
  node.append(...children);
  return node;
}

const formatInteger = (number) => number.toLocaleString("en");
const formatQuantity = (number, word) => `${formatInteger(number)} ${word}${number === 1 ? "" : "s"}`;
const formatNumber = (number) => Number.isNaN(number) ? "–" : number === Infinity ? "∞"
  : number !== 0 && Math.abs(number) < 1e-4 ? number.toExponential(1)
  : number.toLocaleString("en", { minimumSignificantDigits: 3, maximumSignificantDigits: 3 });
const formatPercent = (fraction) => `${fraction >= 0.1 ? (100 * fraction).toFixed(1) : (100 * fraction).toPrecision(2)}%`;
const formatList = (items) => new Intl.ListFormat("en-GB").format(items);

function describeResult(result) {
  if (!report.isRules) {
    const predicate = result.length ? `hold ${formatList(result.items)}` : "are there in all";
    return `${formatInteger(result.count)} of the ${formatQuantity(report.transactionCount, "transaction")} ${predicate}.`;
  }
  const liftText = result.lift === 1 ? "just the usual rate" : `${formatNumber(result.lift)} times the usual rate`;
  return `Of ${formatQuantity(result.lhs_count, "transaction")} with ${formatList(result.lhs)}, `
    + `${formatInteger(result.count)} also hold${result.count === 1 ? "s" : ""} ${formatList(result.rhs)}: ${liftText}.`;
}

// Plotly interprets a subset of HTML in strings.
const escapeMarkup = (text) => text.replace(/[&<>%]/g, (character) => `&#${character.charCodeAt(0)};`);
const truncateText = (text, maxLength) => [...text].length > maxLength ? [...text].slice(0, maxLength - 1).join("") + "…" : text;
const wrapText = (text) => truncateText(text, 400).match(/.{1,56}(\s|$)|.{1,56}/gsu).map(escapeMarkup).join("<br>");

const LIFT_COLORS = [[0, "#bcd9e4"], [0.35, "#3f9ab5"], [0.7, "#d9822b"], [1, "#8c2d04"]];

function drawChart(id, traces, layout) {
  Plotly.react(id, traces, {
    font: { family: getComputedStyle(document.body).fontFamily, size: 12, color: "#1c2733" },
    hoverlabel: { bgcolor: "white", bordercolor: "#c5ced8", font: { color: "#1c2733" }, align: "left" },
    hovermode: "closest",
    showlegend: false,
    ...layout,
  }, { responsive: true, displayModeBar: false });
}
