"use strict";
// What is shown, which the address remembers by name, so that it outlives a rewritten page.

let data, whole;
const view = { place: 0, finding: undefined, range: undefined };
const nameOf = (finding) => `${finding.severity === "missed"} ${finding.when}`;

async function show(change) {
  const { place, finding, range } = Object.assign(view, change), key = data.keys[place];
  const wanted = { key: key.name, incident: finding ? nameOf(finding) : "", range: range ?? "" };
  history.replaceState(null, "", `#${new URLSearchParams(wanted)}`);
  byId("key").value = place;
  const summary = key.x.length < key.records
    ? `Of ${counted(key.records)} records, ${counted(key.x.length)} are drawn: each stretch's extremes, and all near an incident.` : "";
  byId("key-hint").textContent = `By ${data.axis}. ${summary} ${isNarrow() ? "" : "Drag to zoom."}`;
  showRecord(finding);
  await drawChart(key, finding, range ?? whole.range);
}

function reveal(change) {
  byId("series").scrollIntoView({ block: isNarrow() ? "start" : "nearest" });
  if (byId("series").getBoundingClientRect().top < 0) byId("series").scrollIntoView();
  return show(change);
}

function openFinding(at) {
  const finding = data.findings[at];
  return reveal({ place: finding.place, finding, range: rangeAround(data.keys[finding.place], finding, data.near) });
}

function remembered() {
  const asked = new URLSearchParams(location.hash.slice(1)), range = asked.get("range")?.split(",").map(Number);
  const place = Math.max(data.keys.findIndex((key) => key.name === asked.get("key")), 0);
  const own = data.findings.filter((each) => each.place === place);
  const finding = asked.size ? own.find((each) => nameOf(each) === asked.get("incident")) : own[0];
  return { place, finding, range: range?.[0] < range?.[1] ? range : undefined };
}

async function showPictures() {
  byId("pictures").hidden = false;
  byId("key").hidden = byId("heat-box").hidden = data.keys.length < 2 && !data.keys[0].name;
  byId("key").append(...data.keys.map((key, place) => new Option(`${shortened(key.name, 80)} (${counted(key.anomalies)})`, place)));
  byId("key").onchange = ({ target }) => show({ place: Number(target.value), finding: undefined });
  byId("whole").onclick = () => show({ range: undefined });
  byId("wider").onclick = () => {
    const [from, to] = view.range ?? whole.range;
    show({ range: [Math.max(2 * from - to, whole.range[0]), Math.min(2 * to - from, whole.range[1])] });
  };
  drawHeatMap(whole.range, (place, range) => reveal({ place, range, finding: undefined }));
  const redraw = (change) => {
    if (!(byId("curve-box").hidden = !data.curve)) drawCurve(data.curve);
    return show(change);
  };
  await redraw(remembered());
  matchMedia("(prefers-color-scheme: dark)").onchange = () => redraw();
  chart.on("plotly_doubleclick", byId("whole").onclick);
  chart.on("plotly_relayout", (moved) => "xaxis.range[0]" in moved && show({ range: chart.layout.xaxis.range.map(fromAxis) }));
}

const ready = (async () => {
  const bytes = Uint8Array.from(atob(byId("data").textContent), (letter) => letter.charCodeAt(0));
  data = await new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"))).json();
  data.keys.forEach(prepare);
  whole = wholeRange(data.keys);
  if (whole.strays) data.remarks.push(`Records off the axis, far from the others in time: ${counted(whole.strays)}.`);
  if (data.keys.some((key) => key.goesBack)) data.remarks.push("The hour that the clocks repeat has two lines.");
  Object.assign(byId("remarks"), { textContent: data.remarks.join(" "), hidden: !data.remarks.length });
  listFindings(openFinding);
  listKinds();
  if (data.keys.length) await showPictures();
})();
