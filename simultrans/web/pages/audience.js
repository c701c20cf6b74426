// The audience's page. `draw` makes all of it from `page`.

import { captions, keepPlace } from "./captions.js";
import { $, drawIfChanged, languageOptions, make, setText, showState, stayAwake } from "./dom.js";
import { apiOf, call, describeRoom, downloads } from "./room.js";
import { follow } from "./transcript.js";
import { languageOf, phrases, speaker, voiceFor } from "./voice.js";
import { wordsFor } from "./words.js";

const page = {
  room: null,
  view: { state: "connecting", lines: new Map() },
  past: null, // The earlier talk that the reader has chosen.
  talks: [],
  following: true,
  voice: null,
  notice: "", // The name of one of the page's words.
};
let link, drawCaptions;
const restore = keepPlace($("scroller"), {
  moved(following) {
    page.following = following;
    $("latest").hidden = following && !page.past;
  },
});
stayAwake();

function draw() {
  const { room, view, voice, past } = page;
  const [language, words] = wordsFor($("language").value, ...navigator.languages);
  document.documentElement.lang = language;
  for (const each of document.querySelectorAll("[data-word]")) setText(each, words[each.dataset.word]);
  for (const each of document.querySelectorAll("[data-label]")) each.setAttribute("aria-label", words[each.dataset.label]);
  setText($("listen"), voice ? words.stop : words.listen);
  $("listen").setAttribute("aria-pressed", Boolean(voice));
  document.title = [view.name ?? room?.name, view.title].filter(Boolean).join(" · ") || words.heading;
  setText($("title"), document.title);
  setText($("alert"), view.refusal ? (words[view.refusal.code] ?? view.refusal.message) : (words[page.notice] ?? ""));
  showState($("state"), view, words);
  drawCaptions?.(view);
  const isEmpty = !$("captions").hasChildNodes() && view.state !== "closed";
  setText($("notice"), isEmpty ? words[view.state === "ended" ? "nothing" : "soon"] : "");
  restore(view.talk);
  if (!view.talk) return;
  const options = { text: words.text, version: "live" };
  drawIfChanged($("downloads"), [view.talk, view.language, language], () => downloads(room.room, view.talk, view.language, options));
  $("clean").hidden = !view.over;
  $("clean").href = `${apiOf(room.room)}/transcripts/${view.language}.srt?talk=${view.talk}&version=clean`;
  const earlier = page.talks.filter(({ state, words: count }) => state === "ended" && count).reverse();
  $("earlier").hidden = !earlier.length;
  drawIfChanged($("talk"), [earlier, language], () => [
    make("option", { value: "" }, words.now),
    ...earlier.map(({ talk, title }) => make("option", { value: talk }, title || `${words.talk} ${talk}`)),
  ]);
  $("talk").value = past ?? "";
}

const unspoken = phrases((phrase) => {
  if (page.voice) return page.voice.say(phrase);
  const said = make("p", {}, phrase.text);
  said.dataset.said = phrase.line;
  $("announcer").append(said);
  if ($("announcer").children.length > 5) $("announcer").firstChild.remove();
});

function changed(view, news) {
  if (view.refusal?.code === "no_talk") return read(null);
  page.view = view;
  for (const { line, text } of news) unspoken.add({ talk: view.talk, line, text });
  const isStruck = ({ talk, line }) => talk === view.talk && view.struck.includes(line);
  unspoken.drop(isStruck);
  page.voice?.drop(isStruck);
  for (const said of [...$("announcer").children]) {
    if (!view.lines.has(Number(said.dataset.said))) said.remove();
  }
  draw();
}

function read(past) {
  page.past = past;
  link?.close();
  unspoken.drop(() => true);
  $("announcer").lang = $("language").value;
  link = follow(page.room.room, $("language").value, { talk: past, drafts: $("show-draft").checked }, changed);
}

function listen(on) {
  page.voice?.drop(() => true);
  const found = on && voiceFor($("language").value);
  page.voice = found ? speaker(found) : null;
  page.voice?.say({ text: " " }); // A phone lets a page speak only if a tap began it.
  page.notice = "";
  if (on && !found) page.notice = "noVoice";
  if (found && !navigator.wakeLock) page.notice = "keepAwake";
  draw();
}

// Choices are kept in the address, for a shared link, and on the device, for the next scan.
const asked = new URLSearchParams(location.search);
function remembered(name, value) {
  try {
    return value === undefined ? localStorage.getItem(`simultrans-${name}`) : localStorage.setItem(`simultrans-${name}`, value);
  } catch {
    return null; // The browser keeps nothing.
  }
}

function choice(name, control, apply) {
  const property = control.type === "checkbox" ? "checked" : "value";
  const usual = control[property];
  const stored = asked.get(name) ?? remembered(name);
  if (stored !== null) control[property] = property === "checked" ? stored === "true" : stored;
  if (control.selectedIndex < 0) control.value = usual;
  apply(control[property]);
  control.addEventListener("input", () => {
    apply(control[property]);
    restore();
  });
  control.addEventListener("change", () => {
    asked.set(name, control[property]);
    remembered(name, control[property]);
    history.replaceState(null, "", `?${asked}`);
  });
}

$("listen").onclick = () => listen(!page.voice);
window.speechSynthesis?.getVoices(); // They load once they are asked for.
$("latest").onclick = () => {
  if (page.past) read(null);
  restore.toEnd();
};
$("talk").onchange = () => {
  read(Number($("talk").value) || null);
  $("menu").open = false;
};
$("menu").ontoggle = async () => {
  if (!$("menu").open || !page.room) return;
  page.talks = await call(`${apiOf(page.room.room)}/talks`).catch(() => page.talks);
  draw();
};
$("scroller").onpointerdown = () => ($("menu").open = false);
addEventListener("keydown", ({ key }) => key === "Escape" && ($("menu").open = false));

choice("source", $("show-source"), (shown) => $("captions").classList.toggle("with-source", shown));
choice("size", $("size"), (size) => ($("captions").style.fontSize = `${size}rem`));
choice("theme", $("theme"), (theme) => (document.documentElement.dataset.theme = theme));
choice("draft", $("show-draft"), () => page.room && read(page.past));
draw();
try {
  const room = await describeRoom();
  page.room = room;
  drawCaptions = captions($("captions"), room.source.code);
  $("language").append(...languageOptions(room.readable));
  const offered = (tag) => room.readable.find(({ code }) => languageOf(code) === languageOf(tag));
  $("language").value = ([...navigator.languages, "en"].map(offered).find(Boolean) ?? room.readable[0]).code;
  choice("language", $("language"), () => {
    read(page.past);
    listen(Boolean(page.voice));
  });
} catch (refusal) {
  Object.assign(page.view, { state: "closed", refusal });
  draw();
}
