// A transcript in the page. Words are only ever appended, as text.

import { connect } from "./room.js";

function paragraph(className, lang) {
  return Object.assign(document.createElement("p"), { className, lang, dir: "auto" });
}

// `added` is told each piece of new text, and whether it is news or part of a replay.
export function follow(element, room, language, { added, state, refused }) {
  let count = 0, last = null, replaying = true;
  const clear = () => { element.replaceChildren(); last = null; };
  const add = ({ line, text, source }) => {
    if (last?.line !== line) {
      last = { line, target: paragraph("target", language), source: paragraph("source", room.source.code) };
      const row = document.createElement("div");
      row.append(last.source, last.target);
      element.append(row);
    }
    last.target.append(text);
    if (last.source.textContent !== source) last.source.textContent = source;
  };
  clear();
  const link = connect(() => `listen?language=${encodeURIComponent(language)}&after=${count}&heartbeat=true`, {
    received(message) {
      if (message.type === "error") return refused?.(message.message);
      if (message.after !== count) clear();
      message.lines.forEach(add);
      added?.(message.lines.map(({ text }) => text).join(""), !replaying);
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

// Keeps the newest words in view, unless the reader has scrolled back.
export function keepAtEnd(scroller, moved) {
  let following = true, top = 0;
  scroller.addEventListener("scroll", () => {
    const atEnd = scroller.scrollHeight - scroller.scrollTop - scroller.clientHeight < 40;
    following = atEnd || (following && scroller.scrollTop >= top);
    top = scroller.scrollTop;
    moved?.(following);
  });
  return (force) => {
    if (following || force) scroller.scrollTop = scroller.scrollHeight;
  };
}
