import { follow, keepAtEnd } from "./captions.js";
import { $, describeRoom, showDownloads, showState } from "./room.js";

const scroll = keepAtEnd($("scroller"), (following) => ($("latest").hidden = following));
$("latest").onclick = () => scroll(true);

// Choices are kept in the address, so that a reload and a shared link both have them.
const choices = new URLSearchParams(location.search);
function choice(name, control, apply) {
  const property = control.type === "checkbox" ? "checked" : "value";
  if (choices.has(name)) control[property] = property === "checked" ? choices.get(name) === "true" : choices.get(name);
  if (control.selectedIndex < 0) control.selectedIndex = 0;
  apply(control[property]);
  control.addEventListener("input", () => {
    apply(control[property]);
    scroll();
  });
  control.addEventListener("change", () => {
    choices.set(name, control[property]);
    history.replaceState(null, "", `?${choices}`);
  });
}
choice("source", $("show-source"), (shown) => $("captions").classList.toggle("with-source", shown));
choice("size", $("size"), (size) => ($("captions").style.fontSize = `${size}rem`));
choice("theme", $("theme"), (theme) => (document.documentElement.style.colorScheme = theme));
$("scroller").onpointerdown = () => ($("menu").open = false);

// A screen reader is given phrases. Word by word, it would chop every sentence up.
let unspoken = "", timer;
function announce() {
  $("announcer").append(Object.assign(document.createElement("p"), { textContent: unspoken }));
  if ($("announcer").children.length > 5) $("announcer").firstChild.remove();
  unspoken = "";
}
function added(text, news) {
  $("notice").hidden = $("captions").hasChildNodes();
  scroll();
  if (!news || !text) return;
  clearTimeout(timer);
  unspoken += text;
  timer = setTimeout(announce, /[.,;:!?。，！？]$/.test(unspoken) ? 0 : 1500);
}

function refused(reason) {
  Object.assign($("notice"), { textContent: reason, hidden: false });
  showState("closed");
}

// Otherwise the phone goes dark in mid-talk. Browsers allow it only over HTTPS.
const stayAwake = () => document.hidden || navigator.wakeLock?.request().catch(() => {});
document.addEventListener("visibilitychange", stayAwake);
stayAwake();

try {
  const room = await describeRoom();
  $("language").append(...room.languages.map(({ code, name }) => Object.assign(new Option(name, code), { lang: code })));
  const offered = (tag) => room.languages.find(({ code }) => code.split("-")[0] === tag.split("-")[0]);
  $("language").value = (navigator.languages.map(offered).find(Boolean) ?? room.languages[0]).code;
  let link;
  choice("language", $("language"), (language) => {
    link?.close();
    $("announcer").lang = language;
    showDownloads(language);
    link = follow($("captions"), room, language, { added, state: showState, refused });
  });
} catch (error) {
  refused(error.message);
}
