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

function setPane(pane, { sweep: name, coefficient, direction, prompts, size }) {
  const names = Object.keys(reading.sweeps).map((each) => [each]);
  offer(control(pane, "sweep"), pane === panes[0] ? names : [[NOTHING, "compare with…"], ...names], name);
  const chosen = control(pane, "sweep").value;
  const sweep = own(reading.sweeps, chosen);
  offer(control(pane, "coefficient"), sweep?.coefficients.map((at) => [at]) ?? [], coefficient);
  offer(control(pane, "direction"), sweep ? [["", "all"], ...sweep.directions.entries()] : [], direction);
  offer(control(pane, "prompts"), sweep ? promptChoices(chosen) : [], prompts);
  offer(control(pane, "size"), sweep ? [["", "all"], ...sweep.sizes.map((each) => [each, `the first ${each} a prompt`])] : [], size);
}

// The choices that show the samples behind a point of a chart.
function choicesFor(cells) {
  return { ...cells, prompts: cells.prompt ? `prompt ${cells.prompt}` : `group ${cells.group}` };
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
  setPane(panes[1], { sweep: isItself ? NOTHING : baseline ?? NOTHING, coefficient: 0, direction, prompts: first.prompts, size: first.size });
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

// The characters from `first` to `last`, with the spans among them marked.
function highlighted(characters, first, last, spans, peak) {
  const pieces = [];
  let done = first;
  for (const [start, end, value] of spans) {
    const [from, to] = [Math.max(start, done), Math.min(end, last)];
    if (to <= from) continue;
    const mark = element("mark", characters.slice(from, to).join(""));
    if (value !== undefined) {
      mark.dataset.value = value;
      mark.style.setProperty("--strength", value / peak);
    }
    pieces.push(characters.slice(done, from).join(""), mark);
    done = to;
  }
  return [...pieces, characters.slice(done, last).join("")];
}

function textOf(sample, spans, peak) {
  const characters = Array.from(sample.text); // spans count code points
  const end = characters.length - sample.answer;
  const paragraph = element("p", "", "completion");
  paragraph.append(...highlighted(characters, 0, end, spans, peak));
  if (sample.answer) {
    const answer = Object.assign(element("span", "", "answer"), { title: "the answer" });
    answer.append(...highlighted(characters, end, characters.length, spans, peak));
    paragraph.append(answer);
  }
  return paragraph;
}

function valueText(sample, metric, sweep) {
  const value = valueOf(sample, metric);
  if (value === undefined) return `${metric}: not measured`;
  const reason = own(sample.reasons, metric);
  const shown = sweep.metrics[metric].is_rate ? ["no", "yes"][value] : Number(value.toPrecision(8));
  return `${metric}: ${shown}${reason ? `, ${reason}` : ""}`;
}

// A text that is read holds its own prompt.
function promptOf(sample, sweep) {
  return sweep.generates || sample.text === undefined ? [element("p", reading.prompts.get(sample.prompt).text, "prompt")] : [];
}

function articleOf(sample, sweep, metric) {
  const article = element("article", "");
  const direction = sweep.directions.length ? `${sweep.directions[sample.direction]} · ` : "";
  const isFlag = (name) => sweep.metrics[name]?.is_detector && valueOf(sample, name);
  article.append(element("p", direction + valueText(sample, metric, sweep), isFlag(metric) ? "value flag" : "value"));
  const flags = Object.keys(sweep.metrics).filter((name) => name !== metric && isFlag(name));
  article.append(...flags.map((name) => element("p", valueText(sample, name, sweep), "flag")));
  if (sample.thinking !== undefined) article.append(element("p", sample.thinking, "thinking"));
  const spans = [...own(sample.firings, metric) ?? [], ...own(sample.spans, metric) ?? []].sort(([one], [other]) => one - other);
  if (sample.text !== undefined) article.append(textOf(sample, spans, peakOf(metric)));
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
function tallyText(samples, about, metric, isInCell, size) {
  if (!about) return `${metric} was not measured here`;
  const values = samples.map((sample) => valueOf(sample, metric)).filter((value) => value !== undefined);
  let [hits, total] = [values.filter(Boolean).length, values.length];
  for (const [at, direction, prompt, ownSize, moreHits, more] of about.unlisted) {
    if (isInCell(at, direction, prompt) && String(ownSize ?? "") === size) [hits, total] = [hits + moreHits, total + more];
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

// It returns the samples of that side.
function fillPane(pane) {
  const choices = choicesOf(pane);
  const sweep = own(reading.sweeps, choices.sweep);
  const [heading, settings] = all("h3, .settings", pane);
  if (!sweep) {
    const first = reading.sweeps[choicesOf(panes[0]).sweep];
    const isLacking = first.has_doses && first.baseline === null;
    heading.textContent = "";
    settings.textContent = isLacking ? "This claim has no unsteered samples with the same model, sampling and prompts." : "";
    return { samples: [] };
  }
  const metric = byId("metric").value;
  const about = own(sweep.metrics, metric);
  const isInCell = cellTest(choices);
  let samples = reading.samples.get(choices.sweep).filter((each) => isInCell(each.coefficient, each.direction, each.prompt)
    && (choices.size === "" || each.index < Number(choices.size)));
  const measured = samples.filter((sample) => valueOf(sample, metric) !== undefined);
  heading.textContent = `${conditionText(choices, sweep)}: ${tallyText(samples, about, metric, isInCell, choices.size)}`;
  settings.textContent = settingsText(sweep);
  if (measured.length) samples = measured;
  const byPrompt = Map.groupBy(samples.sort((one, other) => one.index - other.index), (sample) => sample.prompt);
  const means = new Map([...byPrompt].map(([prompt, some]) => [prompt, meanOf(some, metric)]));
  if (about?.is_rate && byId("hits").checked) samples = samples.filter((sample) => valueOf(sample, metric));
  return { sweep, samples, means };
}

function meanOf(samples, metric) {
  return samples.reduce((sum, sample) => sum + valueOf(sample, metric), 0) / samples.length;
}

// Each row has one prompt's samples from both sides. Sides with no prompt in common are only set beside each other.
function rowsOf(sides, metric) {
  const isPaired = sides.every(({ means }) => means) && [...sides[0].means.keys()].some((prompt) => sides[1].means.has(prompt));
  const orders = [["", "by prompt"], ["highest", "highest first"], ["lowest", "lowest first"]];
  const byDifference = [["rise", "largest difference first"], ["fall", "smallest difference first"]];
  offer(byId("order"), isPaired ? [...orders, ...byDifference] : orders, reading.order);
  const order = byId("order").value;
  const sign = { highest: -1, lowest: 1, rise: -1, fall: 1 }[order] ?? 0;
  const sorted = (items, key) => items.toSorted((one, other) => {
    const [a, b] = [key(one), key(other)];
    return Number.isNaN(a) - Number.isNaN(b) || sign * (a - b) || 0;
  });
  const value = (sample) => (sample && valueOf(sample, metric)) ?? NaN;
  const zipped = (lists) => Array.from({ length: Math.max(...lists.map((list) => list.length)) },
    (_, rank) => ({ rank, samples: lists.map((list) => list[rank]) }));
  if (!isPaired) return zipped(sides.map(({ samples }) => sorted(samples, value)));
  const groups = sides.map(({ samples }) => Map.groupBy(samples, (sample) => sample.prompt));
  const rows = [...new Set(groups.flatMap((group) => [...group.keys()]))].flatMap((prompt) => {
    const difference = sides[0].means.get(prompt) - sides[1].means.get(prompt);
    return zipped(groups.map((group) => group.get(prompt) ?? [])).map((row) => ({ ...row, isPaired, difference }));
  });
  rows.sort((one, other) => one.rank - other.rank); // so that the first few span the prompts
  if (!order) return rows;
  return sorted(rows, ["rise", "fall"].includes(order) ? (row) => row.difference : (row) => value(row.samples[0]));
}

function rowOf({ samples, isPaired, difference }, sides, metric) {
  const [row, both] = [element("div", "", "pair"), element("div", "", "sides")];
  const present = samples.findIndex(Boolean);
  if (isPaired) row.append(...promptOf(samples[present], sides[present].sweep));
  if (Number.isFinite(difference)) {
    const shown = sides[0].sweep.metrics[metric].is_rate ? `${Math.round(100 * difference)} points` : Number(difference.toPrecision(4));
    row.append(element("p", `difference on this prompt: ${shown}`, "difference quiet"));
  }
  samples.forEach((sample, place) => {
    const { sweep } = sides[place];
    const side = element("div", "", panes[place].id);
    if (sample) side.append(...isPaired ? [] : promptOf(sample, sweep), articleOf(sample, sweep, metric));
    if (sweep) both.append(side);
  });
  row.append(both);
  return row;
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
  const sides = panes.map(fillPane);
  const rows = rowsOf(sides, metric);
  byId("pairs").replaceChildren(...rows.slice(0, reading.shown).map((row) => rowOf(row, sides, metric)));
  byId("more").hidden = rows.length <= reading.shown;
  byId("hits").parentElement.hidden = !Object.values(reading.sweeps).some((sweep) => own(sweep.metrics, metric)?.is_rate);
  byId("differences").textContent = differencesText();
  const { total } = reading.sweeps[name];
  byId("saved").textContent = `Save ${listed < total ? `${count(listed)} of the` : "all"} ${count(total)} samples of ${name}:`;
}

// Opening

async function load(part) {
  library ??= unpacked("samples");
  reading = { ...sectionOf(await library, part.dataset.samples), part, name: part.dataset.name, shown: STEP };
  byId("reader-title").textContent = part.closest(".claim").querySelector("h3").textContent;
}

function show({ metric, order, hits = false }) {
  reading.order = order;
  byId("hits").checked = hits;
  offerMetrics(metric);
  showSamples();
  if (byId("reader").open) return;
  byId("reader").showModal();
  byId("close").focus();
  byId("reader").scrollTop = 0;
}

async function openReader(part, wanted) {
  await load(part);
  const isListed = (each) => each && own(reading.sweeps, each.sweep);
  const [firstName, first] = Object.entries(reading.sweeps)[0];
  const strongest = first.coefficients.findLast((at) => !first.unsteered.includes(at));
  const opening = part.querySelector(".check:not([hidden])[data-opening]")?.dataset.opening;
  const cells = wanted ?? [opening && JSON.parse(opening)].find(isListed);
  if (cells && !isListed(cells)) return;
  setPane(panes[0], cells ? choicesFor(cells) : { sweep: firstName, coefficient: strongest });
  reading.isCompared = Boolean(isListed(cells?.against));
  if (reading.isCompared) {
    const { against, prompt, direction } = cells;
    const shared = reading.groups.get(against.group).has(prompt) ? { prompt } : {};
    setPane(panes[1], choicesFor({ ...against, ...shared, direction: against.sweep === cells.sweep ? direction : "" }));
  } else compareWithBaseline();
  show({ metric: cells?.metric, order: reading.sweeps[choicesOf(panes[0]).sweep].generates ? "" : "highest" });
  remember(true);
}

function readerState() {
  if (!byId("reader").open) return "";
  const claim = reading.part.closest(".claim");
  const [metric, order] = ["metric", "order"].map((id) => byId(id).value);
  const part = all(".part", claim).indexOf(reading.part);
  return JSON.stringify({ claim: claim.id, part, sides: panes.map(choicesOf), metric, order, hits: byId("hits").checked });
}

// An address can be cut short, or be of another run's report.
async function restoreReader(written) {
  let state;
  try { state = JSON.parse(written); } catch { state = null; }
  const part = state && byId(state.claim) && all(".part", byId(state.claim))[state.part];
  if (!part?.dataset.samples) return byId("reader").close();
  await load(part);
  panes.forEach((pane, place) => setPane(pane, state.sides[place]));
  reading.isCompared = true;
  show(state);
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
  });
}
byId("order").addEventListener("change", ({ target }) => { reading.order = target.value; });
byId("reader").addEventListener("change", () => { showSamples(); remember(false); });
byId("reader").addEventListener("close", () => remember(true));
for (const button of all(".browse")) button.addEventListener("click", () => openReader(button.closest(".part")));
byId("more").addEventListener("click", () => { reading.shown += STEP; showSamples(); });
byId("close").addEventListener("click", () => byId("reader").close());
byId("save-csv").addEventListener("click", () => saveSweep("csv", "text/csv", csv));
byId("save-jsonl").addEventListener("click", () => saveSweep("jsonl", "application/jsonl", jsonLines));
