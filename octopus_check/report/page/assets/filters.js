// Search and filters.
const FILTERS = ["search", "verdict", "tag", "study"];
const searchable = (node) => (node?.textContent ?? "").toLowerCase();
const numbersIn = (text) => text.match(/(?<![\w./%-])\d+(?![\w%/]|\.\d)/g) ?? [];
const NAMING_COLUMN = /feature|component|joint|condition/;
const findingRows = new Map(all("[data-claim]").map((row) => [row.dataset.claim, row]));
const claims = all(".claim").map((section) => ({
  section,
  row: findingRows.get(section.id),
  text: `${searchable(section.querySelector("header"))} ${section.dataset.title?.toLowerCase() ?? ""}`,
  numbers: [...section.dataset.features.split(" "), ...numbersIn(searchable(section.querySelector("h3")))],
  checks: all(".check", section).map((node) => ({
    node,
    text: searchable(node),
    numbers: numbersIn(searchable(node.querySelector("summary b"))),
  })),
}));

function filterClaims(has, { verdict, tag, study }) {
  let shown = 0;
  for (const { section, row, text, numbers, checks } of claims) {
    const isInStudy = !study || [section.dataset.study, section.dataset.paper].includes(study);
    for (const { node, ...own } of checks) {
      const is = (name, wanted) => !wanted || node.dataset[name].split(" ").includes(wanted);
      node.hidden = !(isInStudy && is("verdict", verdict) && is("tags", tag) && has(`${text} ${own.text}`, [...numbers, ...own.numbers]));
      shown += !node.hidden;
    }
    const fitsByItself = !checks.length && isInStudy && !verdict && !tag && has(text, numbers);
    section.hidden = !fitsByItself && checks.every(({ node }) => node.hidden);
    if (row) row.hidden = section.hidden;
  }
  for (const part of all(".part:has(.check)")) part.hidden = !part.querySelector(".check:not([hidden])");
  for (const section of all(".study")) section.hidden = !section.querySelector("li:not([hidden])");
  return shown;
}

function filterTables(has) {
  for (const section of all(".table")) {
    const title = searchable(section.querySelector("h2, summary"));
    const rows = all("tbody tr", section);
    for (const row of rows) {
      const named = all("td", row).filter((cell) => NAMING_COLUMN.test(cell.dataset.label) || cell.matches(".long"));
      const numbers = numbersIn([title, ...named.map(searchable)].join(" "));
      row.hidden = !has([title, ...all("td", row).map(searchable)].join(" "), numbers);
    }
    section.hidden = !has(title, numbersIn(title)) && rows.every((row) => row.hidden);
  }
}

const chosenFilters = () => Object.fromEntries(FILTERS.map((id) => [id, byId(id).value]));

function applyFilters() {
  const chosen = chosenFilters();
  const words = chosen.search.toLowerCase().split(/\s+/).filter(Boolean);
  // A number alone is a feature, and not a part of some count or interval.
  const has = (text, numbers) => words.every((word) => (/^\d+$/.test(word) ? numbers : text).includes(word));
  const checks = filterClaims(has, chosen);
  filterTables(has);
  const rows = all(".table tbody tr");
  const counts = [
    [claims.filter(({ section }) => !section.hidden).length, claims.length, "claims"],
    [checks, all(".check").length, "checks"],
    [rows.filter((row) => !row.hidden).length, rows.length, "rows"],
  ].filter(([, total]) => total).map(([some, total, noun]) => `${some} of ${total} ${noun}`);
  const filters = Object.entries(chosen).filter(([, value]) => value).map((pair) => pair.join(" "));
  byId("clear").hidden = !filters.length;
  byId("shown").textContent = filters.length ? `Showing ${counts.join(" and ")}, for ${filters.join(", ")}.` : "";
}

function setFilters(state) {
  for (const id of FILTERS) byId(id).value = state.get(id) ?? "";
  applyFilters();
}

for (const id of FILTERS) {
  byId(id).addEventListener("input", ({ target }) => {
    applyFilters();
    remember(id !== "search" || !target.value || !address().state.has(id)); // a word is one step, and not each letter
  });
}
byId("clear").addEventListener("click", () => {
  setFilters(new URLSearchParams());
  remember(true);
  byId("search").focus();
});

// The bar wraps on a narrow screen, and what a link leads to must clear it.
new ResizeObserver(([{ target }]) => {
  const height = getComputedStyle(target).position === "sticky" ? target.offsetHeight : 0;
  document.documentElement.style.setProperty("--bar", `${height}px`);
}).observe(document.querySelector("search"));
