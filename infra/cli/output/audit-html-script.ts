// The audit page's script. It holds nothing from a report, and the page allows no other.
// The address is the only state: links and the form write it, and everything shown is read from it.

export const SCRIPT = `
const form = document.getElementById("filters");
const list = document.getElementById("list");
const FACETS = ["cluster", "namespace", "handler", "outcome"];
const FIELDS = [...FACETS, "query"];
const articles = [...document.querySelectorAll("article")];
const findings = articles.flatMap((article) =>
  [...article.querySelectorAll("details")].map((element) => {
    const names = [...element.querySelectorAll("[data-name]")].map(({ dataset }) => dataset.name);
    const text = [article.firstElementChild.textContent, element.textContent, ...names].join(" ").toLowerCase();
    return { article, element, text, ...article.dataset, ...element.dataset };
  }),
);
const count = (number, noun) => number.toLocaleString("en") + " " + noun + (number === 1 ? "" : "s");
const workloadsOf = (some) => new Set(some.map(({ workload }) => workload)).size;
const addressOf = (view) => "#" + new URLSearchParams(Object.entries(view).filter(([, value]) => value));

function show() {
  const address = new URLSearchParams(location.hash.slice(1));
  const view = Object.fromEntries(FIELDS.map((name) => [name, address.get(name) ?? ""]));
  for (const name of FIELDS) {
    const field = form.elements[name];
    // A link may come from another day's report, and name something that this one lacks.
    if (field.options && ![...field.options].some(({ value }) => value === view[name])) field.add(new Option(view[name]));
    if (field.value !== view[name]) field.value = view[name];
  }

  const words = view.query.toLowerCase().split(" ");
  const has = (finding, name) => !view[name] || finding[name] === view[name];
  const ofAnyOutcome = findings.filter(
    (one) => FACETS.every((name) => name === "outcome" || has(one, name)) && words.every((word) => one.text.includes(word)),
  );
  const shown = new Set(ofAnyOutcome.filter((one) => has(one, "outcome")));
  const occupied = new Set([...shown].map(({ article }) => article));
  for (const finding of findings) finding.element.hidden = !shown.has(finding);
  for (const article of articles) article.hidden = !occupied.has(article);
  for (const group of document.querySelectorAll(".group")) group.hidden = !group.querySelector("article:not([hidden])");
  form.elements.shown.value =
    findings.length === 0 ? "No findings" : shown.size.toLocaleString("en") + " of " + count(findings.length, "finding") + ", in " + count(workloadsOf([...shown]), "workload");

  for (const tile of document.querySelectorAll("#totals a")) {
    const { outcome } = tile.dataset;
    const number = workloadsOf(ofAnyOutcome.filter((one) => one.outcome === outcome));
    tile.href = addressOf({ ...view, outcome });
    tile.querySelector("b").textContent = number.toLocaleString("en");
    tile.querySelector("i").textContent = (number === 1 ? "workload" : "workloads") + (ofAnyOutcome.length < findings.length ? " in this view" : "");
    tile.classList.toggle("zero", number === 0);
    tile.ariaCurrent = outcome === view.outcome ? "true" : null;
  }
}

function goToList() {
  list.focus({ preventScroll: true });
  list.scrollIntoView();
}

let isTyping = false;
function visit(address, isTyped) {
  // One search is one step back, however many keys it took.
  if (address !== (location.hash || "#")) history[isTyping && isTyped ? "replaceState" : "pushState"](null, "", address);
  isTyping = isTyped;
  show();
}

form.addEventListener("input", ({ target }) =>
  visit(addressOf(Object.fromEntries(FIELDS.map((name) => [name, form.elements[name].value]))), target.name === "query"),
);
form.addEventListener("submit", (event) => event.preventDefault());
document.addEventListener("click", (event) => {
  const link = event.target.closest("a");
  if (!link || event.ctrlKey || event.metaKey || event.shiftKey) return;
  event.preventDefault();
  visit(link.getAttribute("href"), false);
  goToList();
});
addEventListener("popstate", () => {
  isTyping = false;
  show();
});
show();
if (location.hash.length > 1) goToList();
`;
