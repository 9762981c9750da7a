"use strict";
// The heat map of keys by time, and the curve of precision and recall.

function drawHeatMap([from, to], open) {
  const pace = quantile(data.keys.map((key) => key.pace), 0.5);
  const columns = Math.min(Math.max(Math.floor((to - from) / pace), 1), 60), width = (to - from) / columns;
  const level = (key, row) => Math.asinh(Math.max(key.score[row], 1));
  const top = quantile(data.keys.flatMap((key) => key.anomalous.map((row) => level(key, row))), 1);
  byId("heat").replaceChildren(...data.keys.map((key, place) => {
    const cells = Array.from({ length: columns }, () => element("td", "")), levels = [];
    const column = (row) => Math.floor((key.x[row] - from) / width);
    for (const run of runsOf(key, key.x)) {
      for (const cell of cells.slice(Math.max(column(run[0]), 0), Math.max(column(run.at(-1)) + 1, 0))) cell.className = "calm";
    }
    for (const row of key.anomalous) levels[column(row)] = Math.max(levels[column(row)] ?? 0, level(key, row));
    cells.forEach((cell, at) => {
      if (levels[at]) cell.style.background = `color-mix(in srgb, var(--alarm) ${30 + (70 * levels[at]) / top}%, transparent)`;
      cell.title = placeText(Math.round(from + at * width));
      cell.onclick = () => open(place, [from + (at - 2) * width, from + (at + 3) * width]);
    });
    return element("tr", "", Object.assign(element("th", "", key.name), { title: key.name, onclick: () => open(place) }), ...cells);
  }));
}

function drawCurve({ recall, precision, threshold, average_precision: average }) {
  const axis = (text) => ({ range: [-0.03, 1.03], title: { text }, gridcolor: colour("rule"), zeroline: false, fixedrange: true });
  const hovertemplate = "recall %{x:.3f}<br>precision %{y:.3f}<extra></extra>";
  byId("curve-hint").textContent = `By record. Average precision ${average.toFixed(3)}; the dot is the threshold in use.`;
  Plotly.react("curve", [
    { x: [0, ...recall], y: [precision[0], ...precision], mode: "lines", line: { color: colour("line"), shape: "vh" }, hovertemplate },
    { x: [threshold[0]], y: [threshold[1]], mode: "markers", marker: { color: colour("alarm"), size: 9 }, hovertemplate },
  ], { ...baseLayout(), height: 220, margin: { l: 48, r: 8, t: 10, b: 40 }, xaxis: axis("recall"), yaxis: axis("precision") }, CONFIG);
}
