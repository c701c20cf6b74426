// Drawing a transcript's view, and keeping the reader's place in it.

import { make, setText } from "./dom.js";

const RIGHT_TO_LEFT = /^(ar|he|fa|ur|ps|yi|dv|sd|ug|ckb)\b|-(Arab|Hebr)\b/;
const directionOf = (language) => (RIGHT_TO_LEFT.test(language) ? "rtl" : "ltr");
const NEAR_END = 40; // In pixels.

// Returns what makes `element` show a view. `decorate` may add to each new row.
export function captions(element, firstSource, decorate) {
  const rows = new Map(); // By line: its element, and what that shows.
  let shown = "";

  function addRow(view, { line, spoken = firstSource }) {
    const source = make("p", { className: "source", lang: spoken, dir: directionOf(spoken) });
    const target = make("p", { className: "target", lang: view.language, dir: directionOf(view.language) });
    target.append("", make("span", { className: "draft", ariaHidden: "true" }));
    const row = make("div", { className: spoken === view.language ? "own" : "" }, source, target);
    row.dataset.line = line;
    decorate?.(row, view.talk, line);
    const isLater = (other) => Number(other.dataset.line) > line;
    const last = element.lastChild;
    element.insertBefore(row, last && isLater(last) ? [...element.children].find(isLater) : null);
    rows.set(line, { row, source, target });
  }

  return (view) => {
    if (shown !== `${view.talk} ${view.language}`) {
      shown = `${view.talk} ${view.language}`;
      rows.clear();
      element.replaceChildren();
    }
    const lines = new Map(view.lines);
    if (view.draft?.text) {
      const { line, text, source, spoken } = view.draft;
      lines.set(line, { line, text: "", spoken, ...lines.get(line), source, draft: text });
    }
    for (const [number, { row }] of rows) {
      if (lines.has(number)) continue;
      row.remove();
      rows.delete(number);
    }
    for (const [number, line] of lines) {
      if (!rows.has(number)) addRow(view, line);
      const drawn = rows.get(number);
      if (drawn.line === line) continue;
      drawn.line = line;
      const words = drawn.target.firstChild;
      if (line.text.startsWith(words.data)) words.appendData(line.text.slice(words.length));
      else words.data = line.text;
      setText(drawn.target.lastChild, line.draft ?? "");
      setText(drawn.source, line.source);
    }
  };
}

// Keeps the newest words in view or, if the reader has scrolled back, the line that they are at.
// Call what it returns after each change, with the talk that is shown.
export function keepPlace(scroller, { moved, holdUnderPointer } = {}) {
  let following = true;
  let held = false;
  let top = 0;
  let place = null;
  let shownTalk = null;
  const rows = () => [...scroller.querySelectorAll("[data-line]")];
  const offset = (row) => row.getBoundingClientRect().top - scroller.getBoundingClientRect().top;

  function markPlace() {
    const row = rows().find((each) => offset(each) + each.offsetHeight > 0);
    place = row && { line: Number(row.dataset.line), offset: offset(row) };
  }

  function noticeReader() {
    const toEnd = scroller.scrollHeight - scroller.scrollTop - scroller.clientHeight;
    const back = scroller.scrollTop < top;
    // The browser itself scrolls back to the end of a text that has shrunk.
    if (scroller.scrollTop === top || (back && toEnd < 1)) return;
    following = !back && toEnd < NEAR_END;
    top = scroller.scrollTop;
    markPlace();
  }

  function restore(talk = shownTalk) {
    noticeReader();
    if (talk !== shownTalk) {
      shownTalk = talk;
      following = true;
      place = null;
    }
    const row = (held || !following) && place && rows().find((each) => Number(each.dataset.line) >= place.line);
    if (row) scroller.scrollTop += offset(row) - place.offset;
    else if (following) scroller.scrollTop = scroller.scrollHeight;
    top = scroller.scrollTop;
    moved?.(following);
  }

  function hold(on) {
    held = on;
    if (on) markPlace();
    restore();
  }
  scroller.addEventListener("scroll", () => {
    noticeReader();
    moved?.(following);
  });
  const [begins, ends] = holdUnderPointer ? ["pointerenter", ["pointerleave"]] : ["touchstart", ["touchend", "touchcancel"]];
  scroller.addEventListener(begins, () => hold(true), { passive: true });
  for (const event of ends) scroller.addEventListener(event, () => hold(false));
  new ResizeObserver(() => restore()).observe(scroller);
  restore.toEnd = () => {
    noticeReader();
    following = true;
    hold(false);
  };
  return restore;
}
