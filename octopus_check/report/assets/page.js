"use strict";
// All text from models and studies reaches the page through textContent, never as HTML.
const PAGE = 20;
const FORMULA_START = /^(\s*[=+\-@＝＋－＠]|[\t\r\n'])/;
const byId = (id) => document.getElementById(id);
const parsed = new Map();
let view;

// Samples are parsed on first use, so the page opens at once however many it holds.
function data(script) {
  if (!parsed.has(script)) parsed.set(script, JSON.parse(script.textContent));
  return parsed.get(script);
}

function element(tag, text, className = "") {
  return Object.assign(document.createElement(tag), { textContent: text, className });
}

function save(name, type, content) {
  const link = Object.assign(document.createElement("a"), { download: name });
  link.href = URL.createObjectURL(new Blob([content], { type }));
  link.click();
  setTimeout(() => URL.revokeObjectURL(link.href), 10000);
}

function highlighted(text, spans) {
  const characters = Array.from(text); // spans count code points
  const paragraph = element("p", "", "completion");
  const peak = Math.max(...spans.map(([, , value]) => value ?? 0));
  let done = 0;
  for (const [start, end, value] of spans) {
    if (end <= done) continue;
    const from = Math.max(start, done);
    const mark = element("mark", characters.slice(from, end).join(""));
    if (value !== undefined) {
      mark.dataset.value = value;
      mark.style.setProperty("--strength", value / peak);
    }
    paragraph.append(characters.slice(done, from).join(""), mark);
    done = end;
  }
  paragraph.append(characters.slice(done).join(""));
  return paragraph;
}

function fillColumn(column, title, sweep, samples) {
  const metric = byId("metric").value;
  const isRate = samples.every((sample) => [0, 1].includes(sample.values[metric]));
  const hits = samples.filter((sample) => sample.values[metric] === 1);
  const listed = byId("hits").checked && isRate ? hits : [...samples];
  const isRead = view.read.includes(sweep);
  if (isRead) listed.sort((one, other) => (other.values[metric] ?? 0) - (one.values[metric] ?? 0));
  const count = isRate ? `${hits.length} of ${samples.length} match` : `${samples.length} ${isRead ? "texts" : "samples"}`;
  column.querySelector("h3").textContent = `${title}: ${count}`;
  column.querySelector("div").replaceChildren(...listed.slice(0, view.shown).map((sample) => {
    const value = sample.values[metric] ?? "not measured";
    const reason = sample.reasons[metric] ?? Object.values(sample.reasons)[0];
    const broken = reason ? ` · broken: ${reason}` : "";
    const feature = view.features[sweep] ? `feature ${view.features[sweep][sample.direction]} · ` : "";
    const prompt = isRead ? "" : `${view.prompts[sample.prompt]} · `;
    const label = `${feature}${prompt}${metric}: ${isRate ? ["no", "yes"][value] : value}${broken}`;
    const spans = [...sample.firings[metric] ?? [], ...sample.spans[metric] ?? []].sort(([one], [other]) => one - other);
    const article = element("article", "");
    article.append(element("p", label, "quiet"), highlighted(data(byId("texts"))[sample.text], spans));
    return article;
  }));
  return listed.length > view.shown;
}

function matching(sweep, coefficient, direction) {
  const prompt = byId("prompt").value;
  return view.samples[sweep].filter((sample) => sample.coefficient === coefficient
    && (direction === undefined || sample.direction === direction)
    && (prompt ? sample.prompt === prompt : !view.chosen || view.chosen.includes(sample.prompt)));
}

function showSamples() {
  const sweep = byId("sweep").value;
  const coefficient = Number(byId("coefficient").value);
  const unsteered = view.baselines.filter((name) => name in view.samples && matching(name, 0).length
    && view.read.includes(name) === view.read.includes(sweep));
  const baseline = unsteered.includes(sweep) ? sweep : unsteered[0];
  const direction = view.direction === undefined ? "" : `, direction ${view.direction}`;
  let more = fillColumn(byId("steered"), `${sweep} at ${coefficient}${direction}`, sweep, matching(sweep, coefficient, view.direction));
  byId("unsteered").hidden = baseline === undefined || (coefficient === 0 && baseline === sweep);
  if (!byId("unsteered").hidden) more = fillColumn(byId("unsteered"), "Unsteered", baseline, matching(baseline, 0)) || more;
  byId("more").hidden = !more;
}

function offer(id, choices, wanted) {
  byId(id).replaceChildren(...choices.map(([value, label]) => new Option(label ?? value, value)));
  if (choices.some(([value]) => String(value) === String(wanted))) byId(id).value = wanted;
}

function chooseSweep(coefficient, metric) {
  const samples = view.samples[byId("sweep").value];
  const distinct = (values) => [...new Set(values)];
  const prompts = distinct(samples.map((sample) => sample.prompt)).filter((id) => !view.chosen || view.chosen.includes(id));
  offer("coefficient", distinct(samples.map((sample) => sample.coefficient)).sort((a, b) => a - b).map((c) => [c]), coefficient);
  offer("metric", distinct(samples.flatMap((sample) => Object.keys(sample.values))).map((name) => [name]), metric);
  offer("prompt", [["", `all ${prompts.length}`], ...prompts.map((id) => [id, view.prompts[id]])], "");
  showSamples();
}

function openReader(section, mark = {}, metric = "") {
  const listed = data(section.querySelector("script.samples"));
  if (mark.sweep !== undefined && !(mark.sweep in listed.samples)) return;
  view = { ...listed, chosen: mark.prompts, direction: mark.direction, shown: PAGE };
  byId("reader-title").textContent = section.querySelector("h2").textContent;
  offer("sweep", Object.keys(view.samples).map((name) => [name]), mark.sweep);
  chooseSweep(mark.coefficient, metric);
  byId("reader").showModal();
}

function sweepRows() {
  return view.samples[byId("sweep").value].map((sample) => ({
    prompt: view.prompts[sample.prompt],
    coefficient: sample.coefficient,
    direction_idx: sample.direction,
    sample_idx: sample.index,
    [view.read.includes(byId("sweep").value) ? "text_read" : "completion"]: data(byId("texts"))[sample.text],
    ...Object.fromEntries(Object.entries(sample.values).map(([name, value]) => [`metric_${name}`, value])),
    octopus_format: 1,
  }));
}

function csv(rows) {
  const columns = [...new Set(rows.flatMap(Object.keys))];
  const field = (value) => (typeof value === "string"
    ? `"${FORMULA_START.test(value) ? "'" : ""}${value.replaceAll('"', '""')}"` : value ?? "");
  const lines = [columns, ...rows.map((row) => columns.map((name) => row[name]))];
  return `\ufeff${lines.map((line) => line.map(field).join(",")).join("\r\n")}\r\n`;
}

function wireFigure(section, figure, chart) {
  const svg = figure.querySelector("svg");
  const marks = [...svg.querySelectorAll('[id^="mark-"]')];
  svg.setAttribute("role", "group");
  svg.setAttribute("aria-label", chart.title);
  marks.forEach((node, position) => {
    const [, part, number, index] = node.id.split("-");
    const panel = part === "main" ? chart : chart.beneath;
    const mark = panel.series[number].marks[index];
    const value = panel.is_rate ? `${(100 * mark.y).toFixed(1)}%` : mark.y.toPrecision(3);
    const title = document.createElementNS(svg.namespaceURI, "title");
    title.textContent = `${panel.series[number].label}, ${panel.metric} at ${mark.x}: ${value}${panel.is_rate && mark.text ? ` (${mark.text})` : ""}`;
    node.removeAttribute("id");
    node.prepend(title);
    node.setAttribute("tabindex", position ? -1 : 0);
    node.setAttribute("role", mark.sweep && section.querySelector(".browse") ? "button" : "img");
    const open = () => node.getAttribute("role") === "button" && openReader(section, mark, panel.metric);
    node.addEventListener("click", open);
    node.addEventListener("keydown", (event) => {
      const step = { ArrowRight: 1, ArrowDown: 1, ArrowLeft: -1, ArrowUp: -1 }[event.key];
      if (step) marks.at((position + step) % marks.length).focus();
      else if (event.key === "Enter" || event.key === " ") open();
      else return;
      event.preventDefault();
    });
  });
  figure.querySelector(".save-svg").addEventListener("click", () => {
    save("figure.svg", "image/svg+xml", new XMLSerializer().serializeToString(svg));
  });
}

function openLinkedCheck() {
  const target = location.hash && byId(location.hash.slice(1));
  if (target) target.open = true;
}

for (const section of document.querySelectorAll("section.claim")) {
  const charts = data(section.querySelector("script.charts"));
  section.querySelectorAll("figure").forEach((figure, index) => wireFigure(section, figure, charts[index]));
  section.querySelector(".browse")?.addEventListener("click", () => openReader(section));
}
byId("sweep").addEventListener("change", () => {
  view.chosen = view.direction = undefined;
  chooseSweep(byId("coefficient").value, byId("metric").value);
});
for (const id of ["coefficient", "prompt", "metric", "hits"]) byId(id).addEventListener("change", showSamples);
byId("more").addEventListener("click", () => { view.shown += PAGE; showSamples(); });
byId("close").addEventListener("click", () => byId("reader").close());
byId("save-csv").addEventListener("click", () => save("samples.csv", "text/csv", csv(sweepRows())));
byId("save-jsonl").addEventListener("click", () => {
  save("samples.jsonl", "application/jsonl", sweepRows().map((row) => `${JSON.stringify(row)}\n`).join(""));
});
addEventListener("hashchange", openLinkedCheck);
openLinkedCheck();
