import { follow, keepPlace } from "./captions.js";
import { $, api, describeRoom, downloads, languageOptions, make, setText, showState, stayAwake } from "./room.js";
import { phrases, speaker, voiceFor } from "./voice.js";
import { wordsFor } from "./words.js";

let room, link, words, voice = null, state = "connecting", title = "", struck = 0;
const restore = keepPlace($("scroller"), (following) => ($("latest").hidden = following));
$("latest").onclick = () => restore(true);
stayAwake();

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
  const property = control.type === "checkbox" ? "checked" : "value", usual = control[property];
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

function show() {
  [document.documentElement.lang, words] = wordsFor($("language").value, ...navigator.languages);
  for (const each of document.querySelectorAll("[data-word]")) setText(each, words[each.dataset.word]);
  for (const each of document.querySelectorAll("[data-label]")) each.setAttribute("aria-label", words[each.dataset.label]);
  setText($("listen"), voice ? words.stop : words.listen);
  $("listen").setAttribute("aria-pressed", Boolean(voice));
  setText($("title"), (document.title = [room?.name, title].filter(Boolean).join(" · ") || words.heading));
  setText($("notice"), $("captions").hasChildNodes() || state === "closed" ? "" : state === "ended" ? words.nothing : words.soon);
  showState(state, words);
}

const addToPhrase = phrases((phrase) => {
  if (voice) return voice.say(phrase);
  $("announcer").append(make("p", {}, phrase));
  if ($("announcer").children.length > 5) $("announcer").firstChild.remove();
});

function listen(on) {
  voice?.stop();
  const found = on && voiceFor($("language").value);
  voice = found ? speaker(found) : null;
  voice?.say(" "); // A phone lets a page speak only if a tap began it.
  setText($("alert"), on && !found ? words.noVoice : "");
  show();
}
$("listen").onclick = () => listen(!voice);
window.speechSynthesis?.getVoices(); // They load once they are asked for.

function changed(message, text, news) {
  if ($("alert").dataset.refusal) $("alert").textContent = $("alert").dataset.refusal = "";
  if (message.struck.length > struck) {
    addToPhrase();
    voice?.stop();
    $("announcer").replaceChildren();
  }
  [title, struck] = [message.title, message.struck.length];
  if (news && text) addToPhrase(text);
  restore();
}

function refused({ code, message }) {
  $("alert").textContent = $("alert").dataset.refusal = words[code] ?? message;
  state = code === "too_many_listeners" ? "lost" : "closed";
  show();
}

function reconnect() {
  const language = $("language").value, query = $("show-draft").checked ? "&draft=true" : "";
  link?.close();
  addToPhrase();
  $("announcer").lang = language;
  link = follow($("captions"), room, language, { query, changed, refused, state: (now) => { state = now; show(); } });
}

async function showDownloads() {
  const language = $("language").value;
  $("downloads").replaceChildren(...downloads(api, language, "", words.text));
  const talks = await fetch(`${api}/talks`).then((response) => response.json()).catch(() => []);
  const rows = talks.filter((each) => each.state === "ended" && each.words).reverse().map(({ talk, title }) => {
    const clean = make("a", { className: "download", href: `${api}/transcripts/${language}.srt?talk=${talk}&version=clean` }, words.clean);
    const [text] = downloads(api, language, `?talk=${talk}`, words.text);
    return make("p", { className: "row" }, make("bdi", {}, title || `${words.talk} ${talk}`), make("span", {}, text, clean));
  });
  $("talks").replaceChildren(...rows);
  $("earlier").hidden = !rows.length;
}
$("menu").ontoggle = () => $("menu").open && room && showDownloads();
$("scroller").onpointerdown = () => ($("menu").open = false);
addEventListener("keydown", ({ key }) => key === "Escape" && ($("menu").open = false));

choice("source", $("show-source"), (shown) => $("captions").classList.toggle("with-source", shown));
choice("size", $("size"), (size) => ($("captions").style.fontSize = `${size}rem`));
choice("theme", $("theme"), (theme) => (document.documentElement.dataset.theme = theme));
choice("draft", $("show-draft"), () => room && reconnect());
show();
try {
  room = await describeRoom();
  $("language").append(...languageOptions(room.readable));
  const offered = (tag) => room.readable.find(({ code }) => code.split("-")[0] === tag.split("-")[0]);
  $("language").value = (navigator.languages.map(offered).find(Boolean) ?? room.readable[0]).code;
  choice("language", $("language"), () => {
    reconnect();
    show();
    listen(Boolean(voice));
    showDownloads();
  });
} catch {
  refused({ code: "no_room" });
}
