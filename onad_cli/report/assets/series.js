"use strict";
// A key's records as lines: which are joined, and what range shows them.

function quantile(values, share) {
  const sorted = Float64Array.from(values).sort();
  return sorted[Math.floor(share * (sorted.length - 1))];
}

function prepare(key) {
  let age = 0;
  key.ages = key.steps.map((step) => (age += step));
  key.order ??= key.x.map((_, row) => row);
  key.goesBack = key.order.some((row, at) => key.x[row] < key.x[key.order[at - 1]]);
  const paces = key.x.slice(1).map((x, row) => (x - key.x[row]) / key.steps[row + 1]).filter((pace) => pace > 0);
  key.pace = quantile(paces, 0.9) || 1;
}

// The rows that have a value, in runs. A run ends where records, or their values, are missing for long.
function runsOf(key, values) {
  const SLACK = 5, runs = [];
  let last;
  for (const row of key.order.filter((each) => values[each] !== null)) {
    const records = Math.min(Math.abs(key.ages[row] - key.ages[last]), 2 * key.stretch);
    const step = key.x[row] - key.x[last];
    if (!(step >= 0 && step <= key.pace * (records + SLACK))) runs.push([]);
    runs.at(-1).push((last = row));
  }
  return runs;
}

// A few wrong times must not squash the axis.
function wholeRange(keys) {
  const all = keys.flatMap((key) => key.x), low = quantile(all, 0.03), high = quantile(all, 0.97);
  const usual = all.filter((x) => low === high || Math.abs(x - (low + high) / 2) <= 3 * (high - low));
  const [first, last] = [quantile(usual, 0), quantile(usual, 1)], margin = (last - first) / 200 || 1;
  return { range: [first - margin, last + margin], strays: all.length - usual.length };
}

function rangeAround(key, finding, near) {
  const close = key.x.filter((_, row) => Math.abs(key.ages[row] - finding.age) <= near);
  const reach = quantile(close.map((x) => Math.abs(x - finding.at)), 0.95) || key.pace;
  return [Math.min(finding.start, finding.at) - reach, Math.max(finding.end, finding.at) + reach];
}

// All values in view, and the band where it is of a usual width: a young model's is huge.
function heightRange(key, series, [from, to]) {
  const inView = (values) => (values ?? []).filter((value, row) => value !== null && key.x[row] >= from && key.x[row] <= to);
  const values = inView(series.value), ends = [quantile(values, 0), quantile(values, 1)];
  ends.push(quantile(inView(series.low ?? series.expected), 0.25), quantile(inView(series.high ?? series.expected), 0.75));
  const known = ends.filter(Number.isFinite), low = Math.min(...known), high = Math.max(...known);
  const margin = high - low > 1e-10 * Math.abs(high) ? (high - low) * 0.08 : Math.abs(high) * 0.1 || 1;
  return known.length ? [low - margin, high + margin] : [0, 1];
}
