// A transcript in the page. Words are only ever appended, as text.

import { apiOf, connect, make, setText } from "./room.js";

const RIGHT_TO_LEFT = /^(ar|he|fa|ur|ps|yi|dv|sd|ug|ckb)\b|-(Arab|Hebr)\b/;
export const directionOf = (language) => (RIGHT_TO_LEFT.test(language) ? "rtl" : "ltr");

// Follows a room from talk to talk. `changed` is told each message, its new text, and whether that
// is news or part of a replay. What `element` shows stays until there are words to replace it.
export function follow(element, room, language, { query = "", start = 0, changed, state, refused, decorate }) {
  let count = start, talk = null, shownTalk = null, replaying = !start;
  const rows = new Map(), draft = make("span", { className: "draft", ariaHidden: "true" });
  const rowOf = (line, spoken = room.source.code) => {
    if (shownTalk !== talk) {
      element.replaceChildren();
      rows.clear();
      shownTalk = talk;
    }
    if (!rows.get(line)?.isConnected) {
      const source = make("p", { className: "source", lang: spoken, dir: directionOf(spoken) });
      const target = make("p", { className: "target", lang: language, dir: directionOf(language) }, "");
      rows.set(line, element.appendChild(make("div", { className: spoken === language ? "own" : "" }, source, target)));
      rows.get(line).dataset.line = line;
      decorate?.(rows.get(line), line, talk);
    }
    return rows.get(line);
  };
  const url = () => `${apiOf(room.room)}/listen?language=${encodeURIComponent(language)}&after=${count}&heartbeat=true${talk ? `&seen=${talk}` : ""}${query}`;
  const link = connect(url, {
    received(message) {
      if (message.type === "error") return refused?.(message);
      if (message.talk === talk && message.after !== count) shownTalk = null; // The server lost them.
      talk = message.talk;
      const lines = message.lines.filter(({ line }) => !message.struck.includes(line));
      for (const { line, text, source, spoken } of lines) {
        const row = rowOf(line, spoken);
        row.querySelector(".target").firstChild.appendData(text);
        setText(row.firstChild, source);
      }
      for (const line of shownTalk === talk ? message.struck : []) rows.get(line)?.remove();
      const earlier = draft.parentNode;
      draft.remove();
      if (message.draft?.text) rowOf(message.draft.line).querySelector(".target").append(Object.assign(draft, { textContent: message.draft.text }));
      if (earlier?.textContent === "") earlier.parentNode.remove();
      changed?.(message, lines.map(({ text }) => text).join(""), !replaying);
      replaying &&= message.count - message.after >= 1000;
      count = message.count;
      state?.(message.state);
    },
    lost: (over) => over || state?.("lost"),
  });
  // A phone that has slept, or changed network, may hold a socket that is dead without knowing it.
  const wake = () => document.hidden || link.reopen();
  addEventListener("online", wake);
  document.addEventListener("visibilitychange", wake);
  return link;
}

// Keeps the newest words in view or, if the reader has scrolled back, the line that they are at.
// Call what it returns after each change.
export function keepPlace(scroller, moved) {
  let following = true, top = 0, place = null, height = scroller.scrollHeight;
  const edge = () => scroller.getBoundingClientRect().top;
  const restore = (force) => {
    following ||= force === true;
    const rows = following || !place ? [] : [...scroller.querySelectorAll("[data-line]")];
    const row = rows.find((each) => Number(each.dataset.line) >= place.line);
    if (row) scroller.scrollTop += row.getBoundingClientRect().top - edge() - place.offset;
    if (following) scroller.scrollTop = scroller.scrollHeight;
    [top, height] = [scroller.scrollTop, scroller.scrollHeight];
    moved?.(following);
  };
  scroller.addEventListener("scroll", () => {
    if (scroller.scrollHeight !== height) return restore(); // The text moved, and not the reader.
    if (scroller.scrollTop === top) return;
    const atEnd = scroller.scrollHeight - scroller.scrollTop - scroller.clientHeight < 40;
    following = atEnd || (following && scroller.scrollTop >= top);
    top = scroller.scrollTop;
    const row = following ? null : [...scroller.querySelectorAll("[data-line]")].find((each) => each.getBoundingClientRect().bottom > edge());
    place = row && { line: Number(row.dataset.line), offset: row.getBoundingClientRect().top - edge() };
    moved?.(following);
  });
  new ResizeObserver(() => restore()).observe(scroller);
  return restore;
}
