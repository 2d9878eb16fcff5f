// The scatter plot of all results that match the filters.

const AXIS = { gridcolor: "#edf0f4", zeroline: false, automargin: true };
const lifts = results.map((result) => result.lift).sort((a, b) => a - b);
// The color scale ends at the 99.5th percentile, so that outliers do not compress it.
const liftScale = { colorscale: LIFT_COLORS, cmin: lifts[0], cmax: lifts[Math.floor(0.995 * (lifts.length - 1))] };

function createSupportAxis(matches) {
  const supports = matches.map((result) => 100 * result.support);
  const isWide = Math.max(...supports) > 5 * Math.min(...supports);
  // Plotly omits ticksuffix on ticks between powers of ten.
  const tickvals = [1e-6, 1e-5, 1e-4, 1e-3, 0.01, 0.1, 1, 10, 100].flatMap((n) => [n, 2 * n, 5 * n]);
  const logarithmic = { type: "log", tickvals, ticktext: tickvals.map((n) => `${+n.toPrecision(1)}%`) };
  return { ...AXIS, title: { text: "Support" }, ticksuffix: "%", ...(isWide && logarithmic) };
}

function drawScatter(matches) {
  // Results at the same position share one marker. Markers of higher lift are drawn last.
  const pointsByPosition = new Map();
  for (const result of [...matches].sort((a, b) => (a.lift ?? 0) - (b.lift ?? 0))) {
    const key = `${result.count} ${result.lhs_count ?? result.length}`;
    const resultCount = (pointsByPosition.get(key)?.resultCount ?? 0) + 1;
    pointsByPosition.delete(key);
    pointsByPosition.set(key, { result, resultCount });
  }
  const points = [...pointsByPosition.values()];
  const mapResults = (getValue) => points.map(({ result }) => getValue(result));
  const marker = report.isRules
    ? { ...liftScale, color: mapResults((r) => r.lift), colorbar: { title: { text: "Lift" }, thickness: 12, outlinewidth: 0 } }
    : { color: "#1f6f8b", opacity: 0.55 };
  drawChart("scatter", [{
    type: "scatter",
    mode: "markers",
    x: mapResults((r) => 100 * r.support),
    y: mapResults((r) => report.isRules ? 100 * r.confidence : r.length),
    marker: { size: points.length > 200 ? 7 : 10, line: { color: "white", width: 0.5 }, ...marker },
    text: points.map(({ result, resultCount }) => wrapText(describeResult(result))
      + (resultCount > 1 ? `<br><i>and ${formatQuantity(resultCount - 1, `more ${noun}`)} here</i>` : "")),
    hoverinfo: "text",
  }], {
    margin: { l: 10, r: 10, t: 14, b: 10 },
    xaxis: createSupportAxis(matches),
    yaxis: report.isRules ? { ...AXIS, title: { text: "Confidence" }, ticksuffix: "%" }
      : { ...AXIS, title: { text: "Items" }, ...(Math.max(...mapResults((r) => r.length)) < 15 && { dtick: 1 }) },
  });
}
