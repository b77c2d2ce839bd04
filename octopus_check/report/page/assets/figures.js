// A chart enters the document when its check is opened, or when the page is printed.
const ARROWS = { ArrowRight: 1, ArrowDown: 1, ArrowLeft: -1, ArrowUp: -1 };
const REACH = 24; // pixels. A finger need not hit a point exactly
let drawings;

function nearest(marks, { clientX, clientY }) {
  const distances = marks.map((mark) => {
    const { left, right, top, bottom } = mark.getBoundingClientRect();
    return Math.hypot(Math.max(left - clientX, 0, clientX - right), Math.max(top - clientY, 0, clientY - bottom));
  });
  const least = distances.reduce((one, other) => Math.min(one, other), REACH);
  return marks[distances.indexOf(least)];
}

function wireMarks(svg, part, readout) {
  const marks = all(".mark", svg);
  const leads = (mark) => "samples" in part.dataset && "cells" in mark.dataset;
  const choose = (mark) => {
    mark.focus();
    if (leads(mark)) openReader(part, JSON.parse(mark.dataset.cells));
  };
  const tell = (mark) => { readout.textContent = mark?.querySelector("title").textContent ?? ""; };
  marks.forEach((mark, position) => {
    mark.setAttribute("tabindex", position ? -1 : 0);
    mark.setAttribute("role", leads(mark) ? "button" : "img");
    mark.addEventListener("focus", () => tell(mark));
    mark.addEventListener("keydown", (event) => {
      if (event.key in ARROWS) marks.at((position + ARROWS[event.key]) % marks.length).focus();
      else if (event.key === "Enter" || event.key === " ") choose(mark);
      else return;
      event.preventDefault();
    });
  });
  svg.addEventListener("click", (event) => {
    const mark = event.target.closest(".mark") ?? nearest(marks, event);
    if (mark) choose(mark);
  });
}

function drawFigure(figure) {
  const drawing = drawings[figure.dataset.figure];
  const part = figure.closest(".part");
  const svg = new DOMParser().parseFromString(drawing.svg, "image/svg+xml").documentElement;
  const readout = element("span", "", "readout quiet");
  const button = Object.assign(element("button", "Save SVG", "save-svg"), { type: "button" });
  const foot = element("div", "", "foot screen");
  foot.append(readout, button);
  figure.append(svg, foot);
  svg.setAttribute("role", "group");
  svg.setAttribute("aria-label", drawing.caption[0]);
  wireMarks(svg, part, readout);
  button.setAttribute("aria-label", `Save SVG of ${drawing.caption[0]}`);
  const check = figure.closest(".check")?.querySelector("summary b").textContent ?? "";
  button.addEventListener("click", () => save([part.dataset.name, check, drawing.caption[0]], "svg", "image/svg+xml", captioned(drawing)));
}

function drawOpen(within) {
  if (drawings) all("details[open] figure:not(:has(svg))", within).forEach(drawFigure);
}

// Paper cannot be clicked, so it gets all that the filters let through.
let openedForPrint = [];
addEventListener("beforeprint", () => {
  openedForPrint = all("details:not([open]):not([hidden])").filter((details) => !details.closest("[hidden]"));
  for (const details of openedForPrint) details.open = true;
  drawOpen(document);
});
addEventListener("afterprint", () => {
  for (const details of openedForPrint) details.open = false;
});
document.addEventListener("toggle", ({ target }) => drawOpen(target), true);
const figuresAreDrawn = unpacked("figures").then((found) => {
  drawings = found;
  drawOpen(document);
});
