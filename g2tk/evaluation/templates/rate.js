// The rating page. A change stays in localStorage until the server has answered it.
// assessment/ordering.py explains the fields that order changes across tabs and devices.
const RETRY_DELAY_MS = 1500;
const REQUEST_TIMEOUT_MS = 8000;
const DOUBLE_TAP_MS = 500;
const HTTP_CONFLICT = 409;

const getElement = (id) => document.getElementById(id);
const getFieldsets = () => [...getElement("outputs").children];
const { itemCount, resumeItem } = JSON.parse(getElement("data").textContent);
const commentField = getElement("comment");
const itemNumberField = getElement("item-number");
const baseUrl = location.pathname;
const pageId = crypto.getRandomValues(new Uint32Array(3)).join("-");

const pendingChanges = new Map(); // By URL: { body, createdAt }. createdAt is known only for this page's changes.
let sequenceNumber = 0;
let lastResponse = { serverTime: 0, receivedAt: 0 };
let progress = null;
let currentItem = resumeItem;
let activeLoad = null; // The AbortController of the load in progress. While it is set, no translation is on screen.
let activeFlush = null;
let pointerBlockTimer = null;

// Storage and requests

/** Run `action` on localStorage. If storage is disabled or full, changes are still sent from memory. */
function accessStorage(action) {
  try {
    action(localStorage);
  } catch (error) {
    console.warn("localStorage is unavailable:", error);
  }
}

function restorePendingChanges() {
  accessStorage((storage) => {
    for (const url of Object.keys(storage).filter((key) => key.startsWith(baseUrl))) {
      pendingChanges.set(url, { body: JSON.parse(storage.getItem(url)) });
    }
  });
}

async function sendRequest(url, options = {}) {
  const response = await fetch(url, { ...options, signal: AbortSignal.timeout(REQUEST_TIMEOUT_MS) }).catch(() => {
    throw new Error("the server does not respond");
  });
  if (!response.ok && response.status !== HTTP_CONFLICT) throw new Error(`the server returned ${response.status}`);
  const content = await response.json();
  if (!progress || content.server_time > lastResponse.serverTime) progress = content.progress;
  lastResponse = { serverTime: content.server_time, receivedAt: performance.now() };
  return content;
}

function waitBeforeRetry() {
  return new Promise((resolve) => setTimeout(resolve, RETRY_DELAY_MS));
}

async function sendChange(url, change) {
  const age = change.createdAt === undefined ? 0 : performance.now() - change.createdAt;
  const { kept_value: keptValue } = await sendRequest(url, {
    method: "PUT",
    headers: { "Content-Type": "application/json" },
    body: JSON.stringify({ ...change.body, age }),
    keepalive: true,
  });
  if (pendingChanges.get(url) !== change) return; // The rater changed the field again during the request.
  pendingChanges.delete(url);
  accessStorage((storage) => {
    if (storage.getItem(url) === JSON.stringify(change.body)) storage.removeItem(url);
  });
  if (keptValue !== null) showConflict(url, change.body.value, keptValue);
}

async function sendPendingChanges() {
  while (pendingChanges.size) {
    try {
      await sendChange(...pendingChanges.entries().next().value);
      setText("error", "");
      if (!pendingChanges.size) setText("save-status", getElement("conflicts").children.length ? "" : "Saved");
      renderProgress();
    } catch (error) {
      setText("error", `Not saved: ${error.message}. This browser keeps your changes and keeps retrying.`);
      setText("save-status", "Not saved");
      renderProgress();
      await waitBeforeRetry();
    }
  }
}

/** Return a promise that resolves once no change is pending. */
function flushChanges() {
  activeFlush ??= sendPendingChanges().finally(() => (activeFlush = null));
  return activeFlush;
}

function saveChange(itemId, field, value) {
  const url = `${baseUrl}items/${itemId}/${field}`;
  const createdAt = performance.now();
  sequenceNumber += 1;
  const body = {
    value,
    page_id: pageId,
    sequence_number: sequenceNumber,
    server_time: lastResponse.serverTime,
    elapsed: createdAt - lastResponse.receivedAt,
  };
  pendingChanges.set(url, { body, createdAt });
  accessStorage((storage) => storage.setItem(url, JSON.stringify(body)));
  setText("save-status", "Saving…");
  renderProgress();
  flushChanges();
}

// Rendering

/** Live regions announce every write, so unchanged text is not written. */
function setText(id, text) {
  if (getElement(id).textContent !== text) getElement(id).textContent = text;
}

/** Ignore taps after a layout change: the second half of a double tap was aimed at the previous layout. */
function blockPointer() {
  document.body.classList.add("pointer-blocked");
  clearTimeout(pointerBlockTimer);
  pointerBlockTimer = setTimeout(() => document.body.classList.remove("pointer-blocked"), DOUBLE_TAP_MS);
}

function findPartlyRatedItem() {
  if (activeLoad) return undefined; // The ratings of the previous item may still be pending.
  return progress?.partly_rated.find((itemId) => itemId !== currentItem);
}

function renderProgress() {
  if (!progress) return;
  const partlyRatedItem = findPartlyRatedItem();
  getElement("progress").value = progress.complete_count;
  setText("progress-text", `${progress.complete_count} of ${itemCount} rated`);
  getElement("first-unrated").disabled = !progress.first_incomplete;
  getElement("finished").hidden = Boolean(progress.first_incomplete || getElement("error").textContent);
  getElement("partly-rated").hidden = !partlyRatedItem;
  setText("partly-rated-text", partlyRatedItem ? `Sentence ${partlyRatedItem} is only partly rated, so it does not count yet.` : "");
}

function showConflict(url, rejectedValue, keptValue) {
  const [, itemId, field, outputIndex] = url.slice(baseUrl.length).split("/");
  const isComment = field === "comment";
  const notice = getElement("conflict-template").content.firstElementChild.cloneNode(true);
  const subject = isComment ? "the comment" : `the rating of translation ${Number(outputIndex) + 1}`;
  notice.querySelector("span").textContent =
    `Sentence ${itemId}: ${subject} was also changed in another tab or on another device. ` +
    `It stays “${keptValue}”. “${rejectedValue}” from this browser was not saved.`;
  notice.querySelector("button").onclick = () => {
    notice.remove();
    blockPointer();
  };
  getElement("conflicts").append(notice);
  if (activeLoad || Number(itemId) !== currentItem) return;
  if (isComment) commentField.value = keptValue;
  else getFieldsets()[outputIndex].querySelectorAll("input")[keptValue].checked = true;
}

function createFieldset(itemId, { text, rating }, outputIndex, outputCount) {
  const fieldset = getElement("output-template").content.firstElementChild.cloneNode(true);
  const [label, translation] = fieldset.querySelectorAll("legend span");
  label.textContent = `Translation ${outputIndex + 1} of ${outputCount}${text ? "" : " is empty"}`;
  translation.textContent = text;
  for (const input of fieldset.querySelectorAll("input")) {
    input.name = `output${outputIndex}`;
    input.checked = Number(input.value) === rating;
    input.onchange = () => saveChange(itemId, `outputs/${outputIndex}`, Number(input.value));
    input.onclick = (event) => {
      if (event.detail) fieldset.focus({ preventScroll: true }); // `detail` is 0 for keyboard input.
    };
  }
  return fieldset;
}

function renderLoading() {
  setText("heading", `Loading sentence ${currentItem}…`);
  setText("source", "Loading…");
  setText("reference", "");
  getElement("outputs").ariaBusy = "true";
  getElement("outputs").inert = true;
  getElement("previous").disabled = currentItem === 1;
  commentField.value = "";
  itemNumberField.value = currentItem;
  if (!pendingChanges.size) setText("save-status", "");
}

function renderItem(item) {
  setText("heading", `Sentence ${currentItem} of ${itemCount}`);
  setText("source", item.source);
  setText("reference", item.reference ?? "");
  setText("save-status", "");
  setText("error", "");
  getElement("reference-section").hidden = !item.reference;
  const fieldsets = item.outputs.map((output, index) => createFieldset(currentItem, output, index, item.outputs.length));
  fieldsets[0].setAttribute("aria-describedby", "context");
  getElement("outputs").replaceChildren(...fieldsets);
  getElement("outputs").ariaBusy = "false";
  getElement("outputs").inert = false;

  const draft = commentField.value; // Typed while the item was loading.
  commentField.value = [item.comment, draft].filter(Boolean).join("\n").slice(0, commentField.maxLength);
  if (draft) saveChange(currentItem, "comment", commentField.value);
  renderProgress();
  blockPointer();
  if (isTextField(document.activeElement)) return;
  scrollTo(0, 0);
  focusOutput(Math.max(0, findFirstUnratedOutput()));
}

// Navigation

function hasCommentDraft() {
  return Boolean(activeLoad && commentField.value);
}

async function openItem(itemId) {
  if (!(itemId >= 1 && itemId <= itemCount) || hasCommentDraft()) return;
  activeLoad?.abort();
  activeLoad = new AbortController();
  const { signal } = activeLoad;
  currentItem = itemId;
  if (isTextField(document.activeElement)) document.activeElement.blur();
  renderLoading();
  blockPointer();
  while (!signal.aborted) {
    await flushChanges(); // The response must include this page's own changes.
    try {
      const item = await sendRequest(`${baseUrl}items/${itemId}`);
      if (signal.aborted) return;
      activeLoad = null;
      return renderItem(item);
    } catch (error) {
      if (!signal.aborted) setText("error", `Sentence ${itemId} did not load: ${error.message}. Retrying.`);
      await waitBeforeRetry();
    }
  }
}

/** Open the first incomplete item. The server's progress may not include the ratings on screen yet. */
function openFirstIncompleteItem() {
  const isCurrentComplete = !activeLoad && findFirstUnratedOutput() < 0;
  const itemId = progress?.first_incomplete;
  if (itemId !== currentItem || !isCurrentComplete) return openItem(itemId);
  flushChanges().then(() => {
    if (itemId === currentItem && !isTextField(document.activeElement)) openItem(progress.first_incomplete);
  });
}

function openNextItem() {
  if (currentItem < itemCount) openItem(currentItem + 1);
  else openFirstIncompleteItem();
}

// Keyboard

function isTextField(element) {
  return element === commentField || element === itemNumberField;
}

function findFirstUnratedOutput() {
  return getFieldsets().findIndex((fieldset) => !fieldset.querySelector(":checked"));
}

function findFocusedOutput() {
  return getFieldsets().findIndex((fieldset) => fieldset.contains(document.activeElement));
}

/** Focus a fieldset, or Next past the last one. On a radio button, scrolling by Space or arrow keys would rate. */
function focusOutput(index) {
  const fieldset = getFieldsets()[index];
  (fieldset ?? getElement("next")).focus({ preventScroll: true });
  fieldset?.scrollIntoView({ block: "nearest" });
}

function rateFocusedOutput(rating) {
  if (activeLoad) return;
  const index = findFocusedOutput() < 0 ? findFirstUnratedOutput() : findFocusedOutput();
  if (index < 0) return;
  getFieldsets()[index].querySelectorAll("input")[rating].click();
  focusOutput(index + 1);
}

const shortcuts = new Map([
  ["n", openNextItem],
  ["p", () => openItem(currentItem - 1)],
  ["u", openFirstIncompleteItem],
  ["j", () => focusOutput(findFocusedOutput() + 1)],
  ["k", () => focusOutput(findFocusedOutput() < 0 ? getFieldsets().length - 1 : Math.max(0, findFocusedOutput() - 1))],
  ["c", () => commentField.focus()],
  ...[0, 1, 2, 3, 4, 5, 6].map((rating) => [String(rating), () => rateFocusedOutput(rating)]),
]);

// A shortcut runs immediately or not at all, so it always applies to what is on screen.
document.onkeydown = (event) => {
  if (event.ctrlKey || event.metaKey || event.altKey || event.isComposing) return;
  if (isTextField(event.target)) {
    if (event.key !== "Escape") return;
    event.target.blur();
    if (!activeLoad) focusOutput(findFirstUnratedOutput());
    return;
  }
  const isEnterOnRating = event.key === "Enter" && event.target.matches("fieldset, [type=radio], #next");
  const action = shortcuts.get(isEnterOnRating ? "n" : event.key.toLowerCase());
  if (!action || !getElement("shortcuts").checked) return;
  event.preventDefault();
  if (!event.repeat) action();
};

getElement("previous").onclick = shortcuts.get("p");
getElement("next").onclick = openNextItem;
getElement("first-unrated").onclick = openFirstIncompleteItem;
getElement("finish-item").onclick = () => openItem(findPartlyRatedItem());
getElement("jump").onsubmit = (event) => {
  event.preventDefault();
  openItem(itemNumberField.valueAsNumber);
};
commentField.oninput = () => {
  if (!activeLoad) saveChange(currentItem, "comment", commentField.value);
};
window.onbeforeunload = (event) => {
  if (pendingChanges.size || hasCommentDraft()) event.preventDefault();
};

// Focused elements must scroll clear of the pinned source and toolbar.
const resizeObserver = new ResizeObserver(() => {
  const [top, bottom] = ["context", "toolbar"].map((id) => getElement(id).offsetHeight + 8);
  document.documentElement.style.scrollPaddingBlock = `${top}px ${bottom}px`;
});
for (const id of ["context", "toolbar"]) resizeObserver.observe(getElement(id));

restorePendingChanges();
openItem(currentItem);
