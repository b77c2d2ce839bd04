// Search, filters and links.
const FILTERS = ["search", "verdict", "tag", "study"];
const searchable = (node) => (node?.textContent ?? "").toLowerCase();
const findingRows = new Map(all("[data-claim]").map((row) => [row.dataset.claim, row]));
const claims = all(".claim").map((section) => ({
  section,
  row: findingRows.get(section.id),
  text: searchable(section.querySelector("header")),
  checks: all(".check", section).map((node) => ({ node, text: searchable(node) })),
}));

function filterClaims(hasWords, { verdict, tag, study }) {
  let shown = 0;
  for (const { section, row, text, checks } of claims) {
    const isInStudy = !study || section.dataset.study === study;
    for (const { node, text: own } of checks) {
      const has = (name, wanted) => !wanted || node.dataset[name].split(" ").includes(wanted);
      node.hidden = !(isInStudy && has("verdict", verdict) && has("tags", tag) && hasWords(`${text} ${own}`));
      shown += !node.hidden;
    }
    const fitsByItself = !checks.length && isInStudy && !verdict && !tag && hasWords(text);
    section.hidden = !fitsByItself && checks.every(({ node }) => node.hidden);
    if (row) row.hidden = section.hidden;
  }
  for (const part of all(".part:has(.check)")) part.hidden = !part.querySelector(".check:not([hidden])");
  for (const section of all(".study")) section.hidden = !section.querySelector("li:not([hidden])");
  return shown;
}

function filterTables(hasWords) {
  for (const section of all("section.table")) {
    const title = searchable(section.querySelector("h2"));
    const rows = all("tbody tr", section);
    for (const row of rows) row.hidden = !hasWords([title, ...all("td", row).map(searchable)].join(" "));
    section.hidden = !hasWords(title) && rows.every((row) => row.hidden);
  }
}

function applyFilters() {
  const chosen = Object.fromEntries(FILTERS.map((id) => [id, byId(id).value]));
  const words = chosen.search.toLowerCase().split(/\s+/).filter(Boolean);
  const hasWords = (text) => words.every((word) => text.includes(word));
  const checks = filterClaims(hasWords, chosen);
  filterTables(hasWords);
  const rows = all("section.table tbody tr");
  const counts = [
    [claims.filter(({ section }) => !section.hidden).length, claims.length, "claims"],
    [checks, all(".check").length, "checks"],
    [rows.filter((row) => !row.hidden).length, rows.length, "rows"],
  ].filter(([, total]) => total).map(([some, total, noun]) => `${some} of ${total} ${noun}`);
  const filters = Object.entries(chosen).filter(([, value]) => value).map((pair) => pair.join(" "));
  byId("clear").hidden = !filters.length;
  byId("shown").textContent = filters.length ? `Showing ${counts.join(" and ")}, for ${filters.join(", ")}.` : "";
}

function clearFilters() {
  for (const id of FILTERS) byId(id).value = "";
  applyFilters();
}

function decoded(name) {
  return new URLSearchParams(`name=${name}`).get("name");
}

// A link is to a check's id, which mail and chat programs may encode in their own ways.
function followLink() {
  const name = decoded(location.hash.slice(1));
  const target = name && all("main [id]").find((node) => decoded(node.id) === name);
  byId("missing").hidden = !name || Boolean(target);
  byId("missing").textContent = `The link is to ${name}, which this report does not have.`;
  if (!target) return;
  if (target.closest("[hidden]")) clearFilters();
  if (target.matches("details")) target.open = true;
  drawOpen(target);
  (target.querySelector(":scope > summary") ?? target).focus({ preventScroll: true });
  target.scrollIntoView();
}

for (const id of FILTERS) byId(id).addEventListener("input", applyFilters);
byId("clear").addEventListener("click", () => { clearFilters(); byId("search").focus(); });
addEventListener("hashchange", followLink);
addEventListener("pageshow", applyFilters); // a browser restores the controls after a reload
figuresAreDrawn.then(() => {
  followLink();
  document.body.dataset.ready = "";
});
