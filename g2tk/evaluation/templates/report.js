// The sentence browser. Only one page of sentences is in the DOM at a time.
// Its state is the form controls, `wordFilter` and `pageStart`. It is saved in the history entry for Back and reload.
const PAGE_SIZE = 25;

const getElement = (id) => document.getElementById(id);
const data = JSON.parse(getElement("data").textContent);
const controls = getElement("controls");
const columnsBySide = {
  all: [data.sources, ...data.references, ...data.outputs],
  source: [data.sources],
  "reference and outputs": [...data.references, ...data.outputs],
  reference: data.references,
  outputs: data.outputs,
};

let wordFilter = null; // { system, errorType, rank }: an entry of data.wordErrors.
let pageStart = 0;
let matchingLines = [];
let searchPattern = null;

// Filtering

function createPattern(text, wholeWords) {
  const escaped = text.replace(/[\\^$.*+?()[\]{}|/]/g, "\\$&");
  return new RegExp(wholeWords ? `(?<!\\S)${escaped}(?!\\S)` : escaped, "giu");
}

function getFilteredWord() {
  const [word, , lineIndices] = data.wordErrors[wordFilter.system][wordFilter.errorType][wordFilter.rank];
  return { word, lineIndices };
}

function getSortKey() {
  const [scoresA, scoresB] = ["system-a", "system-b"].map((id) => data.chrf[getElement(id).selectedIndex]);
  return {
    line: (line) => line,
    "A's worst": (line) => scoresA[line],
    "A's best": (line) => -scoresA[line],
    "largest difference": (line) => -Math.abs(scoresA[line] - scoresB[line]),
    "A most ahead": (line) => scoresB[line] - scoresA[line],
    "B most ahead": (line) => scoresA[line] - scoresB[line],
  }[getElement("order").value];
}

function updateMatchingLines() {
  const query = getElement("search").value.normalize().trim().replace(/\s+/g, " ");
  searchPattern = query ? createPattern(query, getElement("match").value === "whole words") : null;
  let lines = data.buckets[getElement("bucket").value] ?? [...data.sources.keys()];
  if (wordFilter) {
    const errorLines = new Set(getFilteredWord().lineIndices);
    lines = lines.filter((line) => errorLines.has(line));
  }
  if (searchPattern) {
    const columns = columnsBySide[getElement("side").value];
    lines = lines.filter((line) => columns.some((column) => column[line].search(searchPattern) >= 0));
  }
  const sortKey = getSortKey();
  matchingLines = lines.toSorted((first, second) => sortKey(first) - sortKey(second));
}

// Rendering

function createElement(tag, children, properties = {}) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children);
  return element;
}

/** Return the [start, end] offsets to highlight in one line of `column`. */
function findHighlights(column, line) {
  let pattern = null;
  if (searchPattern) {
    if (columnsBySide[getElement("side").value].includes(column)) pattern = searchPattern;
  } else if (wordFilter) {
    const columns = wordFilter.errorType === "missed" ? data.references : [data.outputs[wordFilter.system]];
    if (columns.includes(column)) pattern = createPattern(getFilteredWord().word, true);
  }
  return pattern ? [...column[line].matchAll(pattern)].map((match) => [match.index, match.index + match[0].length]) : [];
}

/** Return the nodes of text.slice(start, end), with its parts inside `highlights` in <mark> elements. */
function renderText(text, highlights, start = 0, end = text.length) {
  const nodes = [];
  let offset = start;
  for (const [highlightStart, highlightEnd] of highlights) {
    const markStart = Math.max(highlightStart, start);
    const markEnd = Math.min(highlightEnd, end);
    if (markStart >= markEnd) continue;
    nodes.push(text.slice(offset, markStart), createElement("mark", [text.slice(markStart, markEnd)]));
    offset = markEnd;
  }
  return [...nodes, text.slice(offset, end)];
}

function renderDiff(system, line) {
  const output = data.outputs[system][line];
  const highlights = findHighlights(data.outputs[system], line);
  const outputWords = output.matchAll(/[^ ]+/g);
  const reference = data.references.map((column) => column[line]).find(Boolean) ?? "";
  const referenceWords = reference.split(" ").values();
  return [...data.diffs[system][line]].flatMap((symbol) => {
    const referenceWord = symbol === "+" ? null : referenceWords.next().value;
    if (symbol === "-") return [createElement("del", [referenceWord]), " "];
    const match = outputWords.next().value;
    const nodes = renderText(output, highlights, match.index, match.index + match[0].length);
    return symbol === "+" ? [createElement("ins", nodes), " "] : [...nodes, " "];
  });
}

/** The select elements may cut off a long name, so the list says which systems A and B are while they set the order. */
function getSystemLabel(system) {
  const order = getElement("order").value;
  const roles = [];
  if (order !== "line" && getElement("system-a").selectedIndex === system) roles.push("A");
  if (/most ahead|difference/.test(order) && getElement("system-b").selectedIndex === system) roles.push("B");
  return roles.length ? `${data.names[system]} (${roles.join(", ")})` : data.names[system];
}

function renderSentence(line) {
  const renderRow = (label, nodes) => [createElement("dt", [label]), createElement("dd", nodes, { dir: "auto" })];
  const renderColumn = (label, column) => renderRow(label, renderText(column[line], findHighlights(column, line)));
  const rows = [
    renderColumn(`source, line ${line + 1}`, data.sources),
    ...data.references.filter((column) => column[line]).map((column) => renderColumn("reference", column)),
    ...data.names.map((_, system) => [
      ...renderRow(getSystemLabel(system), renderDiff(system, line)),
      createElement("dd", [data.chrf[system][line].toFixed(1)], { className: "score" }),
    ]),
  ];
  return createElement("dl", rows.flat(), { className: "sentence" });
}

function renderPage() {
  const lines = matchingLines.slice(pageStart, pageStart + PAGE_SIZE);
  getElement("sentence-list").replaceChildren(...lines.map(renderSentence));
  getElement("count").textContent = lines.length
    ? `${pageStart + 1} to ${pageStart + lines.length} of ${matchingLines.length}`
    : "No line matches.";
  getElement("previous").disabled = pageStart === 0;
  getElement("next").disabled = pageStart + PAGE_SIZE >= matchingLines.length;
  getElement("word-filter").hidden = !wordFilter;
  if (wordFilter) {
    const verb = wordFilter.errorType === "missed" ? "missed" : "wrongly added";
    getElement("word-filter-text").textContent =
      `Lines where ${data.names[wordFilter.system]} ${verb} “${getFilteredWord().word}”`;
  }
  saveState();
}

function applyFilters() {
  pageStart = 0;
  updateMatchingLines();
  renderPage();
}

function focusSentenceList() {
  getElement("sentences").scrollIntoView();
  getElement("sentence-list").focus({ preventScroll: true });
}

// History

// A regenerated report can be reloaded into an old history entry, whose state would not fit it.
const reportKey = JSON.stringify([data.names, data.sources.length, getElement("data").textContent.length]);

function saveState() {
  const values = [...controls.elements].map((control) => control.value);
  history.replaceState({ reportKey, values, wordFilter, pageStart }, "");
}

function restoreState() {
  if (history.state?.reportKey === reportKey) {
    history.state.values.forEach((value, index) => (controls.elements[index].value = value));
    ({ wordFilter, pageStart } = history.state);
  }
  updateMatchingLines();
  renderPage();
}

// Events

controls.oninput = applyFilters;
controls.onsubmit = (event) => event.preventDefault();
window.onhashchange = saveState;
for (const [id, step] of [["previous", -PAGE_SIZE], ["next", PAGE_SIZE]]) {
  getElement(id).onclick = () => {
    pageStart += step;
    renderPage();
    focusSentenceList();
  };
}
for (const button of document.querySelectorAll(".word-lists button")) {
  button.onclick = () => {
    wordFilter = { ...button.dataset };
    getElement("search").value = "";
    getElement("bucket").value = "all";
    applyFilters();
    focusSentenceList();
  };
}
getElement("clear-word-filter").onclick = () => {
  wordFilter = null;
  applyFilters();
  focusSentenceList();
};
for (const button of document.querySelectorAll("[data-copy]")) {
  button.onclick = async () => {
    const source = getElement(button.dataset.copy);
    const status = button.nextElementSibling;
    try {
      await navigator.clipboard.writeText(source.textContent);
      status.textContent = "Copied";
    } catch {
      getSelection().selectAllChildren(source); // Pages served over plain HTTP have no clipboard access.
      status.textContent = "Selected. Press Ctrl+C or ⌘C to copy.";
    }
  };
}
restoreState();
