// For OBS and projectors. The address may have language, source=true, lines and size.

import { follow } from "./captions.js";
import { $, describeRoom } from "./room.js";

const FADE_MS = 8000;
const choices = new URLSearchParams(location.search);
const showSource = choices.get("source") === "true";
$("captions").classList.toggle("with-source", showSource);
$("window").style.setProperty("--lines", Number(choices.get("lines")) || (showSource ? 4 : 2));
$("window").style.fontSize = `${Number(choices.get("size")) || 3}vw`;

let timer;
function added(text) {
  if (!text) return;
  while ($("captions").children.length > 20) $("captions").firstChild.remove();
  $("window").classList.remove("faded");
  clearTimeout(timer);
  timer = setTimeout(() => $("window").classList.add("faded"), FADE_MS);
}
const refused = (reason) => ($("captions").textContent = reason);

try {
  const room = await describeRoom();
  follow($("captions"), room, choices.get("language") ?? room.languages[0].code, { added, refused });
} catch (error) {
  refused(error.message);
}
