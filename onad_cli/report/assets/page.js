"use strict";
const data = JSON.parse(document.getElementById("data").textContent);
const chart = document.getElementById("chart");
const BLUE = "#2563eb", GREY = "#6b7280", RED = "#dc2626", GRID = "#f0f1f3";
const FONT = { family: "system-ui, sans-serif", size: 11, color: GREY };
const CONFIG = { displayModeBar: false, responsive: true, doubleClick: "autosize" };
const ROW_HEIGHT = 118, ZOOM_BUCKETS = 40;

function unpack(text) {
  return Array.from(new Float64Array(Uint8Array.from(atob(text), (c) => c.charCodeAt(0)).buffer));
}

// Plotly reads a subset of HTML in its labels.
function plain(text) {
  return text.replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll(">", "&gt;");
}

// Dates go in as text, or Plotly would shift them to the browser's zone.
function position(x) {
  return data.isDated && x < 2e11 ? new Date(x * 1000).toISOString().slice(0, -1) : x;
}

// Scores span many orders of magnitude, and may be negative.
function height(series, value) {
  return series ? value : Math.asinh(value);
}

function scoreTicks(highest) {
  const step = Math.ceil(Math.log10(Math.max(highest, 10)) / 4);
  const powers = [0, 1, 2, 3, 4].map((n) => 10 ** (n * step));
  const values = [-10, 0, ...powers];
  return { tickvals: values.map(Math.asinh), ticktext: values.map((v) => (v < 1e5 ? `${v}` : v.toExponential(0))) };
}

function seriesTraces(trace, series) {
  const column = (values, count) => values.slice(series * count, (series + 1) * count);
  const low = column(trace.low, trace.x.length), high = column(trace.high, trace.x.length);
  const x = [], values = [];
  trace.x.forEach((at, bucket) => {
    for (const value of new Set([low[bucket], high[bucket]])) {
      x.push(position(at));
      values.push(value);
    }
  });
  const marks = column(trace.mark, trace.mark_x.length);
  const blamed = trace.mark_field.map((field) => !series || field === series);
  const shared = { yaxis: `y${series ? series + 1 : ""}`, hovertemplate: "%{customdata:.6~g}<br>%{x}<extra></extra>" };
  return [
    { ...shared, x, y: values.map((v) => height(series, v)), customdata: values, mode: "lines",
      connectgaps: true, line: { width: 1, color: series ? BLUE : GREY } },
    { ...shared, x: trace.mark_x.map(position), y: marks.map((v) => height(series, v)), customdata: marks,
      mode: "markers", cliponaxis: false,
      marker: { color: RED, size: blamed.map((is) => (is ? 8 : 5)), symbol: blamed.map((is) => (is ? "circle" : "circle-open")) } },
  ];
}

function draw(key, around) {
  const trace = Object.fromEntries(Object.entries(data.traces[key]).map(([name, text]) => [name, unpack(text)]));
  const count = data.series.length;
  const layout = {
    height: Math.max(ROW_HEIGHT * count, 320) + 50, margin: { l: 56, r: 12, t: 14, b: 44 }, font: FONT,
    showlegend: false, hovermode: "closest", annotations: [],
    xaxis: { anchor: `y${count > 1 ? count : ""}`, gridcolor: GRID, zeroline: false, title: { text: plain(data.axis) },
      showspikes: true, spikemode: "across", spikethickness: 1, spikecolor: GREY },
  };
  data.series.forEach((name, series) => {
    const top = 1 - series / count;
    layout[`yaxis${series ? series + 1 : ""}`] = {
      domain: [Math.max(top - 0.97 / count, 0), top - 0.2 / count], gridcolor: GRID, zeroline: false, fixedrange: true, nticks: 4,
      ...(series ? {} : scoreTicks(Math.max(...trace.high.slice(0, trace.x.length).filter(isFinite)))),
    };
    layout.annotations.push({ text: plain(name), x: 0, y: top - 0.2 / count, xref: "paper", yref: "paper", xanchor: "left",
      yanchor: "bottom", showarrow: false, font: { size: 13, color: "#1f2937" } });
  });
  if (isFinite(around)) {
    const reach = (ZOOM_BUCKETS * (Math.max(...trace.x) - Math.min(...trace.x))) / trace.x.length;
    layout.xaxis.range = [position(around - reach), position(around + reach)];
  }
  Plotly.react(chart, data.series.flatMap((_, series) => seriesTraces(trace, series)), layout, CONFIG);
  for (const row of document.querySelectorAll("#keys tr[data-key]")) {
    if (row.classList.toggle("chosen", Number(row.dataset.key) === key)) {
      document.getElementById("shown").textContent = row.cells[0].textContent;
    }
  }
}

for (const row of document.querySelectorAll("tr[data-key]")) {
  row.addEventListener("click", () => {
    document.querySelector("#incidents .chosen")?.classList.remove("chosen");
    row.classList.add("chosen");
    draw(Number(row.dataset.key), Number(row.dataset.x));
    document.getElementById("series").scrollIntoView({ block: "nearest" });
  });
  row.addEventListener("keydown", (event) => event.key === "Enter" && row.click());
}

draw(0);
if (data.curve) {
  const axis = (text) => ({ range: [0, 1.03], title: { text }, gridcolor: GRID, zeroline: false });
  const curve = { x: [0, ...data.curve.recall], y: [data.curve.precision[0], ...data.curve.precision], mode: "lines",
    line: { color: BLUE, shape: "vh" }, hovertemplate: "recall %{x}<br>precision %{y}<extra></extra>" };
  const layout = { height: 240, margin: { l: 48, r: 8, t: 10, b: 40 }, font: FONT, xaxis: axis("recall"), yaxis: axis("precision") };
  Plotly.newPlot("curve", [curve], layout, CONFIG);
}
