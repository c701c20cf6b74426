// Correcting or striking one line. A dialog shows the line first, so no slip takes another.

import { make } from "./dom.js";
import { apiOf, call } from "./room.js";

const UNDO_MS = 10000;

// The words that a correction has put in, without the marks around them.
function changedWords(before, after) {
  const old = before.split(/\s+/);
  const words = after.trim().split(/\s+/);
  for (const end of [0, -1]) {
    while (old.length && words.length && old.at(end) === words.at(end)) {
      old.splice(end, 1);
      words.splice(end, 1);
    }
  }
  return words.join(" ").replace(/^\p{P}+|\p{P}+$/gu, "");
}

function offerUndo(undo) {
  document.querySelector(".undo")?.remove();
  const button = make("button", {}, "Undo");
  const note = make("p", { className: "undo card row", role: "status" }, "The line is struck.", button);
  button.onclick = () => {
    note.remove();
    undo();
  };
  document.body.append(note);
  setTimeout(() => note.remove(), UNDO_MS);
}

async function edit(room, key, talk, line, warn) {
  const url = `${apiOf(room.room)}/lines/${line}?talk=${talk}`;
  const said = (await call(url, key)).text;
  const text = make("textarea", { rows: 3, dir: "auto", maxLength: 10000, required: true, value: said });
  const keep = make("input", { type: "checkbox" });
  const term = make("input", { type: "text", dir: "auto", maxLength: 200, ariaLabel: "The term to keep" });
  const problem = make("p", { className: "alert", role: "alert" });
  const strike = make("button", { type: "button", className: "danger" }, "Strike the line");
  const cancel = make("button", { type: "button" }, "Cancel");
  const languages = room.languages.map(({ code }) => code).filter((code) => code !== room.source.code);
  const terms = make("div", { className: "row wrapping" }, make("label", { className: "row" }, keep, "Keep as a term"), term);
  terms.hidden = !languages.length || room.state === "ended";
  const buttons = make("p", { className: "buttons" }, make("button", { className: "primary" }, "Correct it"), strike, cancel);
  const form = make("form", { className: "stack" }, make("label", {}, "What was said", text), terms, problem, buttons);
  const dialog = make("dialog", { ariaLabel: "Edit a line" }, form);

  async function attempt(work) {
    try {
      await work();
      dialog.close();
    } catch (error) {
      problem.textContent = error.message;
    }
  }
  text.oninput = () => (term.value = changedWords(said, text.value));
  form.onsubmit = (event) => {
    event.preventDefault();
    attempt(async () => {
      const kept = term.value.trim();
      const tables = Object.fromEntries(languages.map((code) => [code, { [kept]: kept }]));
      if (keep.checked && kept) await call(`${apiOf(room.room)}/glossary`, key, "PATCH", { terms: tables });
      await call(url, key, "PATCH", { text: text.value });
    });
  };
  strike.onclick = () =>
    attempt(async () => {
      await call(url, key, "DELETE");
      offerUndo(() => call(url, key, "POST").catch((error) => warn(error.message)));
    });
  cancel.onclick = () => dialog.close();
  dialog.onclose = () => dialog.remove();
  document.body.append(dialog);
  dialog.showModal();
}

// Returns a `decorate` for captions. `current` gives the room and the key as they stand.
export function editButtons(current, warn) {
  return (row, talk, line) => {
    const button = make("button", { className: "edit" }, "Edit");
    button.onclick = async () => {
      const { room, key } = current();
      button.disabled = true;
      await edit(room, key, talk, line, warn).catch((error) => warn(error.message));
      button.disabled = false;
    };
    row.append(button);
  };
}
