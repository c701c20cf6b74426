// The speaker's glossary: its terms can be typed, listed and removed while someone speaks.

import { $, make, setText } from "./dom.js";

const MOST_SHOWN = 200;

// `ask` calls the room's API. Returns what lists them anew.
export function setUpTerms(room, ask, warn) {
  const languages = room.languages.filter(({ code }) => code !== room.source.code);
  $("glossary-card").hidden = !languages.length;
  $("term").placeholder = $("term").ariaLabel = `The term in ${room.source.name}`;
  const fields = languages.map(({ code, name }) => make("input", { type: "text", dir: "auto", lang: code, maxLength: 200, placeholder: `In ${name}`, ariaLabel: `In ${name}` }));
  $("term").after(...fields);
  const patch = (term, valueOf) => change("PATCH", { terms: Object.fromEntries(fields.map((field) => [field.lang, { [term]: valueOf(field) }]).filter(([, own]) => own[term] !== "")) });

  async function list() {
    const answer = await ask("glossary").catch(() => null);
    if (!answer) return;
    const tables = Object.values(answer);
    const terms = [...new Set(tables.flatMap(Object.keys))];
    const row = (term) => {
      const remove = make("button", { onclick: () => patch(term, () => null), ariaLabel: `Remove ${term}` }, "Remove");
      const translations = tables.filter((table) => Object.hasOwn(table, term)).map((table) => table[term]);
      return make("li", { className: "row" }, make("bdi", {}, `${term} → ${translations.join(" / ")}`), remove);
    };
    $("term-list").replaceChildren(...terms.slice(-MOST_SHOWN).reverse().map(row));
    setText($("terms"), terms.length ? `Terms in use: ${terms.length}.` : "A file is a CSV or TSV whose header names the languages.");
    $("no-glossary").hidden = !terms.length;
  }

  async function change(...request) {
    warn("");
    const done = await ask("glossary", ...request).catch((error) => warn(error.message));
    await list();
    return done;
  }

  $("new-term").onsubmit = async (event) => {
    event.preventDefault();
    const term = $("term").value.trim(), same = fields.every(({ value }) => !value.trim()); // A name is kept as it is.
    if (await patch(term, ({ value }) => (same ? term : value.trim()))) $("new-term").reset();
    $("term").focus();
  };
  $("glossary").onchange = async ({ target }) => {
    const [file] = target.files;
    await change("POST", file, /\.(tsv|txt)$/i.test(file.name) ? "text/tab-separated-values" : "text/csv");
    target.value = "";
  };
  $("no-glossary").onclick = () => confirm("Remove all the terms?") && change("DELETE");
  return list;
}
