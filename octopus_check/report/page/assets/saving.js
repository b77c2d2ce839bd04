// Samples as a recording, with the columns of `octopus-check export`, and figures with their captions.
const FORMULA_START = /^([\s\x1c-\x1f\x85]*[=+\-@＝＋－＠]|[\t\r\n'])/;
const CAPTION_LINE = /\S.{0,55}(?=\s|$)|\S{56}/gu;
const LINE_HEIGHT = 15;

function save(words, suffix, type, content) {
  const name = words.join(" ").replace(/[^\p{L}\p{N}]+/gu, "_").slice(0, 120).replace(/^_|_$/g, "");
  const link = Object.assign(document.createElement("a"), { download: `${name}.${suffix}` });
  link.href = URL.createObjectURL(new Blob([content], { type }));
  link.click();
  setTimeout(() => URL.revokeObjectURL(link.href), 10000);
}

function recordingRows(sweep, samples, prompts) {
  return samples.map((sample) => ({
    prompt: prompts.get(sample.prompt).text,
    coefficient: sample.coefficient,
    direction_idx: sample.direction,
    sample_idx: sample.index,
    [sweep.generates ? "completion" : "text_read"]: sample.text,
    thinking: sample.thinking,
    ...Object.fromEntries(Object.entries(sweep.metrics).map(([name, { column }]) => [column, valueOf(sample, name) ?? null])),
    ...sample.columns,
    ...sweep.coefficient_columns[sweep.coefficients.indexOf(sample.coefficient)],
    ...sweep.columns,
    ...sweep.direction_columns[sample.direction],
  }));
}

function csvField(value) {
  if (value === undefined || value === null) return "";
  if (typeof value === "object") return csvField(JSON.stringify(value));
  return typeof value === "string" ? `"${FORMULA_START.test(value) ? "'" : ""}${value.replaceAll('"', '""')}"` : value;
}

function csv(rows) {
  const columns = [...new Set(rows.flatMap((row) => Object.keys(row).filter((name) => row[name] !== undefined)))];
  const lines = [columns, ...rows.map((row) => columns.map((name) => row[name]))];
  return `\ufeff${lines.map((line) => line.map(csvField).join(",")).join("\r\n")}\r\n`;
}

function jsonLines(rows) {
  return rows.map((row) => `${JSON.stringify(row)}\n`).join("");
}

// A saved figure is on white, whatever the page's colours are.
function captioned({ svg, caption }) {
  const root = new DOMParser().parseFromString(svg, "image/svg+xml").documentElement;
  const made = (tag, attributes, text = "") => {
    const node = Object.assign(root.ownerDocument.createElementNS(root.namespaceURI, tag), { textContent: text });
    for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
    return node;
  };
  const lines = caption.flatMap((text, number) => (text.replace(/[\s\p{Cc}\ufffe\uffff]+/gu, " ").match(CAPTION_LINE) ?? [])
    .map((line) => [line, number ? { class: "soft" } : { class: "ink", "font-weight": "bold" }]));
  const [, , width, height] = root.getAttribute("viewBox").split(" ").map(Number);
  const top = -LINE_HEIGHT * (lines.length + 1);
  const box = { x: -10, y: top, width: width + 20, height: height - top };
  root.setAttribute("viewBox", Object.values(box).join(" "));
  root.prepend(
    made("style", {}, byId("chart-style").textContent),
    made("rect", { ...box, fill: "#fff" }),
    ...lines.map(([line, style], number) => made("text", { ...style, x: 0, y: top + LINE_HEIGHT * (number + 1) }, line)),
  );
  return new XMLSerializer().serializeToString(root);
}
