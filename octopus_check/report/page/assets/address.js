// The address is #TARGET?FILTERS&reader=..., so that Back, a reload and a copied link all show the same.
function address() {
  const [target, ...query] = location.hash.slice(1).split("?");
  return { target, state: new URLSearchParams(query.join("?")) };
}

function remember(isNewStep) {
  const state = new URLSearchParams(Object.entries({ ...chosenFilters(), reader: readerState() }).filter(([, value]) => value));
  const hash = `#${address().target}${state.size ? `?${state}` : ""}`;
  if (isNewStep && hash !== (location.hash || "#")) history.pushState({}, "", hash);
  else history.replaceState({}, "", hash);
}

function decoded(name) {
  return new URLSearchParams(`name=${name}`).get("name");
}

// A link is to a check's id, which mail and chat programs may encode in their own ways.
function followLink() {
  const name = decoded(address().target);
  const target = name && all("main [id]").find((node) => decoded(node.id) === name);
  byId("missing").hidden = !name || Boolean(target);
  byId("missing").textContent = `The link is to ${name}, which this report does not have.`;
  if (!target) return;
  if (target.closest("[hidden]") && !address().state.size) setFilters(new URLSearchParams());
  if (target.matches("details")) target.open = true;
  drawOpen(target);
  (target.querySelector(":scope > summary") ?? target).focus({ preventScroll: true });
  target.scrollIntoView();
}

// A step with no state is a link that has just been followed. It keeps the filters, unless it brings its own.
async function restore({ isLoading = false }) {
  const { state } = address();
  const isLink = history.state === null;
  if (!isLink || state.size) setFilters(state);
  if (isLink || isLoading) followLink();
  await restoreReader(state.get("reader"));
  remember(false);
}

addEventListener("popstate", restore);
figuresAreDrawn.then(() => restore({ isLoading: true })).then(() => { document.body.dataset.ready = ""; });
