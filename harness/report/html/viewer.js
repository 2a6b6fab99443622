// The transcript viewer. Its data comes from `build_viewer_data` in viewer_data.py.

// String children become text nodes, so prompts and model output are never parsed as HTML.
function createElement(tagName, className, ...children) {
  const element = Object.assign(document.createElement(tagName), { className });
  element.append(...children);
  return element;
}

async function decodeViewerData(encodedData) {
  const bytes = Uint8Array.from(atob(encodedData), (character) => character.charCodeAt(0));
  return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"))).json();
}

// `cue` is normalized text that the scorer's patterns match. It is emphasized if `text` has it as whole words.
function createSegment([kind, text], cue) {
  if (kind !== "scored") return createElement("span", kind, text);
  const escapedCue = cue.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&").replaceAll("'", "['’]");
  const match = cue && new RegExp(`(?<!\\w)${escapedCue}(?!\\w)`, "i").exec(text);
  if (!match) return createElement("mark", kind, text);
  const suffix = text.slice(match.index + match[0].length);
  return createElement("mark", kind, text.slice(0, match.index), createElement("b", "", match[0]), suffix);
}

// Return a function that restores the state in a link's URLSearchParams.
async function initializeViewer(viewer) {
  const data = await decodeViewerData(viewer.dataset.packed);
  const form = viewer.querySelector("form");
  const { comparison: comparisonSelect, flag: flagSelect, row: itemSelect, previous, next } = form.elements;
  const getComparison = () => data.comparisons[comparisonSelect.value];

  function createCellPanel(cellIndex) {
    const { name, scorer, rows } = data.cells[cellIndex];
    const [outcome, segments, cue, notes] = rows[itemSelect.value];
    return createElement(
      "article",
      "",
      createElement("h4", "", `${name}: ${data.outcomes[outcome]}`),
      ...segments.map((segment) => createSegment(segment, cue)),
      ...notes.map((note) => createElement("p", "caution", note)),
      createElement("p", "muted", `${scorer}.${cue ? ` Found: “${cue}”.` : ""}`),
    );
  }

  function renderItem() {
    const { study, cells } = getComparison();
    const hasItem = itemSelect.value !== "";
    viewer.querySelector(".request").textContent = hasItem ? data.studies[study].prompts[itemSelect.value] : "";
    const frames = hasItem ? cells.map((indices) => createElement("div", "", ...indices.map(createCellPanel))) : [];
    viewer.querySelector(".frames").replaceChildren(...frames);
  }

  function updateItemOptions(selectedValue) {
    const { study, flags } = getComparison();
    const { prompts, labels } = data.studies[study];
    const listMatches = (flag) => [...flags.keys()].filter((index) => !flag || flags[index].includes(flag));
    for (const option of flagSelect) {
      option.text = `${option.value || "any item"} (${listMatches(option.value).length})`;
    }
    const options = document.createDocumentFragment();
    for (const index of listMatches(flagSelect.value)) {
      const text = `${labels[index]}. ${prompts[index].slice(0, 80)}`;
      options.append(new Option(text, index, false, `${index}` === selectedValue));
    }
    itemSelect.replaceChildren(options);
    viewer.querySelector(".match-count").textContent = `${itemSelect.length} of ${flags.length} items match.`;
    renderItem();
  }

  function saveState() {
    history.replaceState(null, "", `#${viewer.id}?${new URLSearchParams(new FormData(form))}`);
  }

  function moveSelection(offset) {
    itemSelect.selectedIndex = (itemSelect.selectedIndex + offset + itemSelect.length) % itemSelect.length;
    renderItem();
    saveState();
  }

  comparisonSelect.append(...data.comparisons.map(({ name }, index) => new Option(name, index)));
  comparisonSelect.onchange = flagSelect.onchange = () => updateItemOptions(itemSelect.value);
  itemSelect.onchange = renderItem;
  form.onchange = saveState;
  previous.onclick = () => moveSelection(-1);
  next.onclick = () => moveSelection(1);
  updateItemOptions("");
  return (state) => {
    for (const select of [comparisonSelect, flagSelect]) {
      select.selectedIndex = Math.max(0, [...select].findIndex((option) => option.value === state.get(select.name)));
    }
    updateItemOptions(state.get("row"));
  };
}

const viewerPromises = new Map();

function loadViewer(viewer) {
  if (!viewerPromises.has(viewer)) viewerPromises.set(viewer, initializeViewer(viewer));
  return viewerPromises.get(viewer);
}

for (const viewer of document.querySelectorAll(".viewer")) viewer.addEventListener("toggle", () => loadViewer(viewer));
