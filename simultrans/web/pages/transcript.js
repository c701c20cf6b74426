// The state of a transcript that a page follows. It knows which talk it holds, and nothing of the document.

import { apiOf, connect } from "./room.js";

const WORDS_PER_MESSAGE = 1000;

// Returns the text that is new, by line. A line that changes is replaced, never changed in place.
function apply(view, message, fromNow) {
  if (message.talk !== view.talk || message.after !== view.count) view.lines = new Map();
  const { talk, title, name, over, state, count, struck, draft } = message;
  Object.assign(view, { talk, title, name, over, state, count, struck, draft, refusal: null });
  for (const line of message.revised ?? []) {
    if (!fromNow || view.lines.has(line.line)) view.lines.set(line.line, line);
  }
  const added = message.lines.filter(({ line }) => !struck.includes(line));
  for (const line of added) {
    view.lines.set(line.line, { ...line, text: (view.lines.get(line.line)?.text ?? "") + line.text });
  }
  for (const line of struck) view.lines.delete(line);
  return added.filter(({ text }) => text);
}

// Follows the room from talk to talk, or only the one in `talk`. With `fromNow` it wants no past
// words, also after an outage. `changed` is given the view, and the words that are news.
export function follow(id, language, { talk, drafts, screen, fromNow }, changed) {
  const view = { language, talk: null, state: "connecting", count: 0, lines: new Map(), struck: [] };
  let replaying = !fromNow;
  const url = () => {
    const query = { language, after: fromNow ? "latest" : view.count, seen: view.talk, talk };
    Object.assign(query, { draft: drafts, screen, heartbeat: true, edits: true });
    return `${apiOf(id)}/listen?${new URLSearchParams(Object.entries(query).filter(([, value]) => value))}`;
  };
  const link = connect(url, {
    received(message) {
      if (message.type === "error") {
        view.refusal = message;
        return;
      }
      const added = apply(view, message, fromNow);
      changed(view, replaying ? [] : added);
      replaying &&= message.count - message.after >= WORDS_PER_MESSAGE;
    },
    lost(over) {
      view.state = over ? "closed" : "lost";
      if (over) Object.assign(view, { lines: new Map(), draft: null, title: "" });
      changed(view, []);
    },
  });
  // A phone that has slept, or changed network, may hold a socket that is dead without knowing it.
  const watching = new AbortController();
  const wake = () => document.hidden || link.reopen();
  addEventListener("online", wake, { signal: watching.signal });
  document.addEventListener("visibilitychange", wake, { signal: watching.signal });
  return {
    close() {
      watching.abort();
      link.close();
    },
  };
}
