// Plots the first rows of the table: rules as an item-rule graph, itemsets as a bar chart.

const MAX_GRAPH_RESULTS = 12;
const MAX_GRAPH_ITEMS = 26;

function selectGraphResults(matches) {
  const selected = matches.slice(0, MAX_GRAPH_RESULTS);
  const exceedsItemLimit = (side) => new Set(selected.flatMap((rule) => rule[side])).size > MAX_GRAPH_ITEMS;
  while (report.isRules && selected.length > 1 && (exceedsItemLimit("lhs") || exceedsItemLimit("rhs"))) selected.pop();
  return selected;
}

// Barycenter heuristic: sorting each layer by the mean position of its neighbors reduces crossings.
function computePositions(rules) {
  const computeMean = (numbers) => numbers.reduce((sum, number) => sum + number, 0) / numbers.length;
  const distributeEvenly = (nodes, score) => new Map([...nodes].sort((a, b) => score(a) - score(b))
    .map((node, index, sorted) => [node, (index + 0.5) / sorted.length]));
  const positions = { rules: distributeEvenly(rules, () => 0) };
  for (let iteration = 0; ; iteration++) {
    for (const side of ["lhs", "rhs"]) {
      positions[side] = distributeEvenly(new Set(rules.flatMap((rule) => rule[side])), (item) =>
        computeMean(rules.filter((rule) => rule[side].includes(item)).map((rule) => positions.rules.get(rule))));
    }
    if (iteration === 8) return positions;
    positions.rules = distributeEvenly(rules, (rule) =>
      computeMean(["lhs", "rhs"].map((side) => computeMean(rule[side].map((item) => positions[side].get(item))))));
  }
}

function createCurve(fromX, fromY, toX, toY) {
  const steps = Array.from({ length: 17 }, (_, step) => step / 16);
  return {
    x: [...steps.map((t) => fromX + t * (toX - fromX)), null],
    y: [...steps.map((t) => fromY + t * t * (3 - 2 * t) * (toY - fromY)), null],
  };
}

function drawRules(rules) {
  const positions = computePositions(rules);
  const lines = rules.map((rule) => {
    const y = positions.rules.get(rule);
    const curves = [
      ...rule.lhs.map((item) => createCurve(0, positions.lhs.get(item), 0.6, y)),
      ...rule.rhs.map((item) => createCurve(0.6, y, 1, positions.rhs.get(item))),
    ];
    return { mode: "lines", hoverinfo: "skip", line: { color: "#a9b7c4", width: 1.3 },
      x: curves.flatMap((curve) => curve.x), y: curves.flatMap((curve) => curve.y) };
  });
  const maxCount = Math.max(...rules.map((rule) => rule.count));
  const markers = {
    mode: "markers",
    x: rules.map(() => 0.6),
    y: rules.map((rule) => positions.rules.get(rule)),
    marker: { ...liftScale, color: rules.map((rule) => rule.lift), opacity: 1, line: { color: "white", width: 1.5 },
      size: rules.map((rule) => 9 + 15 * Math.sqrt(rule.count / maxCount)) },
    text: rules.map((rule) => wrapText(describeResult(rule))),
    hoverinfo: "text",
  };
  const maxLength = getElement("graph").clientWidth < 500 ? 14 : 28;
  const createAxis = (side, color) => ({
    range: [1, 0], fixedrange: true, showgrid: false, zeroline: false, automargin: true,
    tickvals: [...positions[side].values()], tickfont: { color }, ticklabelstandoff: 4,
    ticktext: [...positions[side].keys()].map((item) => escapeMarkup(truncateText(item, maxLength))),
  });
  const createCaption = (x, text, xanchor) => ({ x, text, xanchor, y: 1, yref: "paper", yanchor: "bottom", showarrow: false, font: { color: "#5b6875" } });
  drawChart("graph", [...lines, markers, { x: [], y: [], yaxis: "y2" }], {
    margin: { l: 10, r: 10, t: 30, b: 4 },
    xaxis: { visible: false, range: [0, 1], fixedrange: true },
    yaxis: createAxis("lhs", "#14505f"),
    yaxis2: { ...createAxis("rhs", "#9a4a12"), overlaying: "y", side: "right" },
    annotations: rules.length ? [createCaption(0, "if all of", "left"), createCaption(0.6, "rule", "center"), createCaption(1, "then", "right")] : [],
  });
  const highlightRule = (selectedIndex) => Plotly.restyle("graph", {
    "line.color": rules.map((_, index) => index === selectedIndex ? "#1c2733" : "#a9b7c4"),
    "line.width": rules.map((_, index) => index === selectedIndex ? 2.4 : 1.3),
  }, rules.map((_, index) => index));
  for (const [event, getIndex] of [["plotly_hover", (e) => e.points[0].pointNumber], ["plotly_unhover", () => -1]]) {
    getElement("graph").removeAllListeners(event);
    getElement("graph").on(event, (e) => highlightRule(getIndex(e)));
  }
}

function drawBars(itemsets) {
  const indices = itemsets.map((_, index) => index);
  drawChart("graph", [{
    type: "bar", orientation: "h", y: indices, marker: { color: "#3f9ab5" },
    x: itemsets.map((itemset) => 100 * itemset.support),
    hovertext: itemsets.map((itemset) => wrapText(describeResult(itemset))), hoverinfo: "text",
  }], {
    margin: { l: 10, r: 10, t: 14, b: 10 },
    xaxis: { ...AXIS, title: { text: "Support" }, ticksuffix: "%", fixedrange: true },
    yaxis: { automargin: true, autorange: "reversed", fixedrange: true, tickvals: indices, ticklabelstandoff: 6,
      ticktext: itemsets.map((itemset) => escapeMarkup(truncateText(itemset.items.join(", "), 48))) },
  });
}

function drawGraph(matches) {
  const selected = selectGraphResults(matches);
  getElement("graph-title").textContent = `The first ${formatQuantity(selected.length, noun)} of the table`;
  (report.isRules ? drawRules : drawBars)(selected);
}
