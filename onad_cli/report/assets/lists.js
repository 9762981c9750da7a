"use strict";
// The incidents, the chosen one's record, and the templates.

const tags = (...words) => words.filter(Boolean).map((word) => element("span", `tag ${word}`, word));

function listFindings(open) {
  const buttons = data.findings.map((each, at) => Object.assign(
    element("button", "finding", ...tags(each.severity, each.verdict), element("b", "", each.key), ` ${each.when}`,
      element("div", "why", each.why), element("div", "hint", each.length + (each.p === "-" ? "" : `, p ${each.p}`))),
    { onclick: () => open(at) },
  ));
  byId("findings").append(...(buttons.length ? buttons : [element("p", "hint", "None.")]));
  byId("filter").oninput = ({ target }) => {
    const words = target.value.toLowerCase().split(" ");
    for (const button of buttons) button.hidden = !words.every((word) => button.textContent.toLowerCase().includes(word));
  };
}

function showRecord(finding) {
  document.querySelectorAll(".finding").forEach((button, at) => button.classList.toggle("chosen", data.findings[at] === finding));
  byId("record-box").hidden = !finding;
  byId("record").replaceChildren(...(finding?.record ?? []).map(([name, text]) =>
    element("tr", finding.fields.includes(name) ? "blamed" : "", element("th", "", name), element("td", "", text))));
}

function listKinds() {
  byId("kinds-box").hidden = !data.kinds.length;
  byId("kinds").append(...data.kinds.map(([text, count, isNew]) =>
    element("tr", "", element("th", "", counted(count)), element("td", "", ...tags(isNew && "new"), text))));
}
