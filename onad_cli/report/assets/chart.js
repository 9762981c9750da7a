"use strict";
// One key's features, each with its band, above one axis of time.

const chart = byId("chart");
const CONFIG = { displayModeBar: false, responsive: true, doubleClick: false, showTips: false };
const isNarrow = () => matchMedia("(max-width: 900px), (pointer: coarse)").matches;
const baseLayout = () => ({
  font: { family: "system-ui, sans-serif", size: 11, color: colour("faint") }, showlegend: false,
  paper_bgcolor: "transparent", plot_bgcolor: "transparent", dragmode: false,
});

// Dates go in as text, or Plotly would shift them to the browser's zone.
const toAxis = (x) => (data.isDated ? new Date(x).toISOString().slice(0, -1) : x);
const fromAxis = (x) => (data.isDated ? Date.parse(`${x.replace(" ", "T").padEnd(11, "T")}${"00:00".slice(Math.max(x.length - 11, 0))}Z`) : x);
const placeText = (x) => String(toAxis(x)).replace("T", " ").replace(/\.000$/, "");

function tracesOf(key, series, yaxis) {
  const trace = (runs, values, more) => {
    const rows = runs.flatMap((run) => [...run, null]);
    const column = (of) => rows.map((row) => (row === null ? null : of(row)));
    return { x: column((row) => toAxis(key.x[row])), y: column((row) => values[row]), yaxis, mode: "lines", hoverinfo: "skip",
      ...more, ...(more.name && { hoverinfo: "text", text: column((row) => hoverText(key, series, row)) }) };
  };
  const traces = [], runs = runsOf(key, series.value), { low, high, expected, value } = series;
  if (low && high) {
    const outlines = runsOf(key, low.map((each, row) => (high[row] === null ? null : each)));
    const band = trace(outlines.map((run) => [...run, ...run.toReversed()]), low, { fill: "toself", fillcolor: colour("band"), line: { width: 0 } });
    band.y = outlines.flatMap((run) => [...run.map((row) => low[row]), ...run.toReversed().map((row) => high[row]), null]);
    traces.push(band);
  }
  if (expected) traces.push(trace(runsOf(key, expected), expected, { line: { width: 1, color: colour("expected") } }));
  const ink = colour(series.isScore ? "faint" : "line"), shown = series.shown ?? value;
  const dots = (rows, marker) => trace([rows.filter((row) => value[row] !== null)], shown, { name: "dots", mode: "markers", marker });
  const isOutside = (row) => series.isScore || (low?.[row] != null && !(low[row] <= value[row] && value[row] <= high?.[row]));
  const own = data.findings.filter((each) => data.keys[each.place] === key && each.fields.includes(series.name));
  const isBlamed = (row) => own.some((each) => (low ? each.age === key.ages[row] : each.start <= key.x[row] && key.x[row] <= each.end));
  traces.push(
    trace(runs, shown, { name: series.name, line: { width: 1.2, color: ink, simplify: false } }),
    dots(runs.filter((run) => run.length === 1).flat(), { size: 3, color: ink }),
    dots(series.isScore ? key.labelled : [], { size: 7, symbol: "diamond-open", color: colour("good") }),
    dots(key.anomalous.filter((row) => isOutside(row) || isBlamed(row)), { size: 6, color: colour("alarm") }),
  );
  return traces;
}

function hoverText(key, series, row) {
  const [expected, low, high] = ["expected", "low", "high"].map((part) => series[part]?.[row] ?? null);
  const band = low === null || high === null ? "" : `, from ${low} to ${high}`;
  return `<b>${series.value[row]}</b>${expected === null ? "" : `<br>expected ${expected}${band}`}<br>${placeText(key.x[row])}`;
}

// Scores may span many orders of magnitude, and be negative.
function scoreSeries(key) {
  const series = { name: `score${key.labelled.length ? " (\u25c7 labelled as an anomaly)" : ""}`, isScore: true, value: key.score };
  const top = quantile(key.score, 1), step = Math.ceil(Math.log10(top) / 3), ticks = [-10, 0, 3, ...[1, 2, 3].map((n) => 10 ** (n * step))];
  const axis = { tickvals: ticks.map(Math.asinh), ticktext: ticks.map((tick) => (tick < 1e5 ? `${tick}` : tick.toExponential(0))) };
  return top < 100 ? series : { ...series, shown: key.score.map((score) => score && Math.asinh(score)), axis };
}

function drawChart(key, finding, range) {
  const rank = (series) => (finding?.fields.indexOf(series.name) + 1 || Infinity);
  const features = key.series.toSorted((a, b) => Math.sign(rank(a) - rank(b)) || 0);
  const hasChart = !finding?.fields.length || features.some((each) => each.name === finding.fields[0]);
  const rows = features.toSpliced(hasChart ? 1 : 0, 0, scoreSeries(key));
  const heights = rows.map((_, at) => (at ? 125 : rows.length > 2 ? 220 : 340)), total = heights.reduce((a, b) => a + b);
  const layout = {
    ...baseLayout(), height: total + 50, margin: { l: 52, r: 10, t: 44, b: 6 }, hovermode: "closest", annotations: [],
    dragmode: !isNarrow() && "zoom",
    xaxis: { type: data.isDated ? "date" : "linear", range: range.map(toAxis), anchor: "free", position: 1, side: "top",
      gridcolor: colour("rule"), zeroline: false, fixedrange: isNarrow(), automargin: true },
    shapes: data.findings.filter((each) => data.keys[each.place] === key && each.severity !== "missed").map((each) => {
      const margin = Math.max(Math.min(key.pace / 2, (range[1] - range[0]) / 100), (range[1] - range[0]) / 700);
      return { type: "rect", x0: toAxis(each.start - margin), x1: toAxis(each.end + margin), yref: "paper", y0: 0, y1: 1,
        layer: "below", fillcolor: colour("shade"), line: { width: 0 } };
    }),
  };
  let top = 1;
  const traces = rows.flatMap((series, at) => {
    const number = at ? at + 1 : "", inner = top - 24 / total;
    top -= heights[at] / total;
    layout[`yaxis${number}`] = { domain: [Math.max(top, 0), inner], gridcolor: colour("rule"), zeroline: false, fixedrange: true, nticks: 5,
      automargin: true, range: heightRange(key, { ...series, value: series.shown ?? series.value }, range), ...series.axis };
    layout.annotations.push({ text: plain(shortened(series.name, chart.clientWidth / 8.5)), x: 0, y: inner, xref: "paper", yref: "paper", xanchor: "left",
      yanchor: "bottom", showarrow: false, font: { size: 13, color: colour(rank(series) === 1 ? "alarm" : "ink") } });
    return tracesOf(key, series, `y${number}`);
  });
  return Plotly.react(chart, traces, layout, CONFIG);
}
