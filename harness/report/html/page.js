// Search, filters, links and printing.

const filterForm = document.getElementById("filters");
const registrations = [...document.querySelectorAll("[data-search]")];

function matchesFilters({ dataset }, { search, ...selections }) {
  const text = dataset.search.toLowerCase();
  return (
    search.toLowerCase().split(/\s+/).every((word) => text.includes(word)) &&
    Object.entries(selections).every(([name, value]) => !value || JSON.parse(dataset[name]).includes(value))
  );
}

function applyFilters() {
  const filters = Object.fromEntries(new FormData(filterForm));
  const matches = registrations.filter((registration) => matchesFilters(registration, filters));
  const slugs = new Set(matches.map((registration) => registration.id));
  for (const element of document.querySelectorAll("[data-slug]")) element.hidden = !slugs.has(element.dataset.slug);
  const isFiltered = Object.values(filters).some(Boolean);
  for (const group of document.querySelectorAll(".group")) group.hidden = !group.querySelector(".unrun:not([hidden])");
  if (isFiltered) document.getElementById("not-run")?.setAttribute("open", "");
  const unrunCount = matches.filter((registration) => registration.matches(".unrun")).length;
  const summary = `${matches.length} of ${registrations.length} registrations match`;
  document.getElementById("match-count").textContent = isFiltered
    ? `${summary}${unrunCount ? `, of which ${unrunCount} not run` : ""}.`
    : "";
}

// A fragment is an element's id. That of a transcript adds the viewer's state after a question mark.
async function revealFragment() {
  const [id, query] = location.hash.slice(1).split("?");
  const target = document.getElementById(id);
  if (!target) return;
  if (target.closest("[hidden]")) {
    filterForm.reset();
    applyFilters();
  }
  for (let element = target; element; element = element.parentElement) {
    if (element.matches("details")) element.open = true;
  }
  target.querySelector(":scope > .body")?.setAttribute("open", "");
  if (target.matches(".viewer")) (await loadViewer(target))(new URLSearchParams(query));
  target.scrollIntoView();
}

let expandedForPrint = [];
addEventListener("beforeprint", () => {
  expandedForPrint = [...document.querySelectorAll("details:not([open], .long, .viewer)")];
  for (const details of expandedForPrint) details.open = true;
});
addEventListener("afterprint", () => {
  for (const details of expandedForPrint) details.open = false;
});

filterForm.addEventListener("input", applyFilters);
addEventListener("submit", (event) => event.preventDefault());
addEventListener("hashchange", revealFragment);
// A click on a link to the current fragment fires no hashchange event.
addEventListener("click", (event) => event.target.closest("a")?.hash === location.hash && revealFragment());
addEventListener("pageshow", () => {
  applyFilters(); // the browser may have restored the form
  revealFragment();
});
