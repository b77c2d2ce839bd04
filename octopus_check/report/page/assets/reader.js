// The dialog that shows the samples of any two conditions side by side.
const STEP = 20;
const NOTHING = "";
const panes = [byId("first"), byId("second")];
let library; // unpacked on first use, so that the page opens at once however many samples it holds
let reading;

const control = (pane, name) => pane.querySelector(`select[name=${name}]`);
const own = (object, key) => (Object.hasOwn(object, key) ? object[key] : undefined);
const valueOf = (sample, metric) => own(sample.values, metric);
const count = (number) => number.toLocaleString("en");

function sectionOf({ texts, sections }, number) {
  const { sweeps, groups, prompts, samples } = sections[number];
  const rows = (columns) => columns.index.map((_, row) => {
    const sample = Object.fromEntries(Object.entries(columns).map(([name, values]) => [name, values[row]]));
    return { ...sample, text: texts[sample.text], thinking: texts[sample.thinking] };
  });
  return {
    texts,
    sweeps,
    groups: new Map(Object.entries(groups).map(([name, ids]) => [name, new Set(ids)])),
    prompts: new Map(prompts.map(([id, text, label]) => [id, { text, label }])),
    samples: new Map(Object.entries(samples).map(([name, columns]) => [name, rows(columns)])),
  };
}

// Controls

function offer(select, choices, wanted) {
  const options = document.createDocumentFragment();
  for (const [value, label] of choices) options.append(new Option(label ?? value, value));
  select.replaceChildren(options);
  if (choices.some(([value]) => String(value) === String(wanted))) select.value = wanted;
  select.parentElement.hidden = choices.length < 2;
}

function promptChoices(name) {
  const listed = new Set(reading.samples.get(name).map((sample) => sample.prompt));
  const groups = [...reading.groups].filter(([, ids]) => [...ids].some((id) => listed.has(id)));
  return [
    ["", "all"],
    ...groups.map(([group, ids]) => [`group ${group}`, `${group} (${count(ids.size)})`]),
    ...[...listed].map((id) => [`prompt ${id}`, reading.prompts.get(id).label]),
  ];
}

function setPane(pane, { sweep: name, coefficient, direction, prompts }) {
  const names = Object.keys(reading.sweeps).map((each) => [each]);
  offer(control(pane, "sweep"), pane === panes[0] ? names : [[NOTHING, "compare with…"], ...names], name);
  const chosen = control(pane, "sweep").value;
  const sweep = own(reading.sweeps, chosen);
  offer(control(pane, "coefficient"), sweep?.coefficients.map((at) => [at]) ?? [], coefficient);
  offer(control(pane, "direction"), sweep ? [["", "all"], ...sweep.directions.entries()] : [], direction);
  offer(control(pane, "prompts"), sweep ? promptChoices(chosen) : [], prompts);
}

function choicesOf(pane) {
  return Object.fromEntries(all("select", pane).map((select) => [select.name, select.value]));
}

// Only samples with the same model and sampling are offered unasked.
function compareWithBaseline() {
  const first = choicesOf(panes[0]);
  const { baseline } = reading.sweeps[first.sweep];
  const isItself = baseline === first.sweep && Number(first.coefficient) === 0;
  const direction = baseline === first.sweep ? first.direction : "";
  setPane(panes[1], { sweep: isItself ? NOTHING : baseline ?? NOTHING, coefficient: 0, direction, prompts: first.prompts });
}

function offerMetrics(wanted) {
  const sweeps = panes.map((pane) => own(reading.sweeps, choicesOf(pane).sweep)).filter(Boolean);
  offer(byId("metric"), [...new Set(sweeps.flatMap((sweep) => Object.keys(sweep.metrics)))].map((name) => [name]), wanted);
}

// Samples

// A feature's own scale is its largest activation in any of the claim's samples.
function peakOf(metric) {
  reading.peaks ??= new Map();
  if (!reading.peaks.has(metric)) {
    const firings = [...reading.samples.values()].flat().flatMap((sample) => own(sample.firings, metric) ?? []);
    reading.peaks.set(metric, firings.reduce((most, [, , value]) => Math.max(most, value), 0));
  }
  return reading.peaks.get(metric);
}

function highlighted(text, spans, peak) {
  const characters = Array.from(text); // spans count code points
  const paragraph = element("p", "", "completion");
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

function valueText(sample, metric, sweep) {
  const value = valueOf(sample, metric);
  if (value === undefined) return `${metric}: not measured`;
  const reason = own(sample.reasons, metric);
  const shown = sweep.metrics[metric].is_rate ? ["no", "yes"][value] : Number(value.toPrecision(8));
  return `${metric}: ${shown}${reason ? `, ${reason}` : ""}`;
}

function articleOf(sample, sweep, metric) {
  const article = element("article", "");
  const prompt = reading.prompts.get(sample.prompt).text;
  if (sweep.generates || sample.text === undefined) article.append(element("p", prompt, "prompt"));
  const direction = sweep.directions.length ? `${sweep.directions[sample.direction]} · ` : "";
  const isFlag = (name) => sweep.metrics[name]?.is_detector && valueOf(sample, name);
  article.append(element("p", direction + valueText(sample, metric, sweep), isFlag(metric) ? "value flag" : "value"));
  const flags = Object.keys(sweep.metrics).filter((name) => name !== metric && isFlag(name));
  article.append(...flags.map((name) => element("p", valueText(sample, name, sweep), "flag")));
  if (sample.thinking !== undefined) article.append(element("p", sample.thinking, "thinking"));
  const spans = [...own(sample.firings, metric) ?? [], ...own(sample.spans, metric) ?? []].sort(([one], [other]) => one - other);
  if (sample.text !== undefined) article.append(highlighted(sample.text, spans, peakOf(metric)));
  const tokens = own(sweep.tokens, sample.prompt);
  if (tokens !== undefined) {
    const details = element("details", "", "tokens");
    details.append(element("summary", "tokens given to the model"), element("p", reading.texts[tokens]));
    article.append(details);
  }
  return article;
}

function cellTest({ coefficient, direction, prompts }) {
  const name = prompts.slice(prompts.indexOf(" ") + 1);
  const ids = prompts.startsWith("group") ? reading.groups.get(name) : new Set([name]);
  return (at, index, prompt) => at === Number(coefficient) && (direction === "" || index === Number(direction))
    && (prompts === "" || ids.has(prompt));
}

// Samples that the page had no room for are counted too.
function tallyText(samples, about, metric, isInCell) {
  if (!about) return `${metric} was not measured here`;
  const values = samples.map((sample) => valueOf(sample, metric)).filter((value) => value !== undefined);
  let [hits, total] = [values.filter(Boolean).length, values.length];
  for (const [at, direction, prompt, moreHits, more] of about.unlisted) {
    if (isInCell(at, direction, prompt)) [hits, total] = [hits + moreHits, total + more];
  }
  if (!total) return `${metric} was not measured here`;
  const listed = total > values.length ? ` (${count(values.length)} listed)` : "";
  return `${metric} ${about.is_rate ? `in ${count(hits)} of` : "for"} ${count(total)}${listed}`;
}

function conditionText(choices, sweep) {
  const at = sweep.has_doses ? ` at ${choices.coefficient}` : "";
  const unsteered = sweep.has_doses && sweep.unsteered.includes(Number(choices.coefficient)) ? " (unsteered)" : "";
  return `${choices.sweep}${at}${unsteered}${choices.direction === "" ? "" : `, ${sweep.directions[choices.direction]}`}`;
}

function settingsText(sweep) {
  return Object.entries({ model: "not stated", ...sweep.settings }).map((pair) => pair.join(" ")).join(" · ");
}

// It returns whether there are more samples than it shows.
function fillPane(pane) {
  const choices = choicesOf(pane);
  const sweep = own(reading.sweeps, choices.sweep);
  const [heading, settings, list] = all("h3, .settings, .samples", pane);
  pane.classList.toggle("empty", !sweep);
  if (!sweep) {
    const first = reading.sweeps[choicesOf(panes[0]).sweep];
    const isLacking = first.has_doses && first.baseline === null;
    heading.textContent = "";
    settings.textContent = isLacking ? "This claim has no unsteered samples with the same model, sampling and prompts." : "";
    list.replaceChildren();
    return false;
  }
  const metric = byId("metric").value;
  const about = own(sweep.metrics, metric);
  const isInCell = cellTest(choices);
  let samples = reading.samples.get(choices.sweep).filter((each) => isInCell(each.coefficient, each.direction, each.prompt));
  heading.textContent = `${conditionText(choices, sweep)}: ${tallyText(samples, about, metric, isInCell)}`;
  settings.textContent = settingsText(sweep);
  if (about?.is_rate && byId("hits").checked) samples = samples.filter((sample) => valueOf(sample, metric));
  if (sweep.generates) samples.sort((one, other) => one.index - other.index); // so that the first few span the prompts
  else samples.sort((one, other) => (valueOf(other, metric) ?? 0) - (valueOf(one, metric) ?? 0));
  list.replaceChildren(...samples.slice(0, reading.shown).map((sample) => articleOf(sample, sweep, metric)));
  return samples.length > reading.shown;
}

function differencesText() {
  const [one, other] = panes.map((pane) => own(reading.sweeps, choicesOf(pane).sweep)?.settings);
  const names = other ? Object.keys({ ...one, ...other }).filter((name) => one[name] !== other[name]) : [];
  const parts = names.map((name) => `${name} (${one[name] ?? "not stated"} against ${other[name] ?? "not stated"})`);
  return parts.length ? `These two also differ in ${parts.join(", ")}.` : "";
}

function showSamples() {
  const name = choicesOf(panes[0]).sweep;
  const metric = byId("metric").value;
  const listed = reading.samples.get(name).length;
  byId("more").hidden = !panes.map(fillPane).includes(true);
  byId("hits").parentElement.hidden = !Object.values(reading.sweeps).some((sweep) => own(sweep.metrics, metric)?.is_rate);
  byId("differences").textContent = differencesText();
  const { total } = reading.sweeps[name];
  byId("saved").textContent = `Save ${listed < total ? `${count(listed)} of the` : "all"} ${count(total)} samples of ${name}:`;
}

async function openReader(part, cells) {
  library ??= unpacked("samples");
  reading = { ...sectionOf(await library, part.dataset.samples), name: part.dataset.name, shown: STEP };
  if (cells && !own(reading.sweeps, cells.sweep)) return;
  const [firstName, first] = Object.entries(reading.sweeps)[0];
  const prompts = cells?.prompt ? `prompt ${cells.prompt}` : `group ${cells?.group}`;
  const strongest = first.coefficients.findLast((at) => !first.unsteered.includes(at));
  byId("reader-title").textContent = part.closest(".claim").querySelector("h3").textContent;
  setPane(panes[0], cells ? { ...cells, prompts } : { sweep: firstName, coefficient: strongest });
  compareWithBaseline();
  offerMetrics(cells?.metric);
  showSamples();
  byId("reader").showModal();
  byId("close").focus();
  byId("reader").scrollTop = 0;
}

function saveSweep(suffix, type, write) {
  const name = choicesOf(panes[0]).sweep;
  const samples = reading.samples.get(name);
  const words = [reading.name, name, samples.length < reading.sweeps[name].total ? "first samples" : ""];
  save(words, suffix, type, write(recordingRows(reading.sweeps[name], samples, reading.prompts)));
}

for (const pane of panes) {
  pane.addEventListener("change", ({ target }) => {
    if (target.name === "sweep") setPane(pane, choicesOf(pane));
    if (pane === panes[0] && !reading.isCompared) compareWithBaseline();
    else if (pane === panes[0] && target.name === "prompts") setPane(panes[1], { ...choicesOf(panes[1]), prompts: target.value });
    reading.isCompared ||= pane === panes[1]; // the reader's own choice stands
    offerMetrics(byId("metric").value);
    showSamples();
  });
}
for (const id of ["metric", "hits"]) byId(id).addEventListener("change", showSamples);
for (const button of all(".browse")) button.addEventListener("click", () => openReader(button.closest(".part")));
byId("more").addEventListener("click", () => { reading.shown += STEP; showSamples(); });
byId("close").addEventListener("click", () => byId("reader").close());
byId("save-csv").addEventListener("click", () => saveSweep("csv", "text/csv", csv));
byId("save-jsonl").addEventListener("click", () => saveSweep("jsonl", "application/jsonl", jsonLines));
