// For OBS and projectors. The address may have language, source=true, lines and size.
// It is on air, so whatever goes wrong is told to the console and the title alone.

import { follow } from "./captions.js";
import { $, describeRoom } from "./room.js";

const FADE_MS = 8000, FADING_MS = 500;
const asked = new URLSearchParams(location.search);
const complain = (problem) => console.warn((document.title = `Caption overlay: ${problem}`));

function number(name, usual, least, most) {
  const value = Number(asked.get(name) ?? usual);
  if (value >= least && value <= most) return value;
  complain(`${name} must be from ${least} to ${most}.`);
  return usual;
}
$("window").style.setProperty("--lines", Math.round(number("lines", 2, 1, 10)));
$("window").style.fontSize = `${number("size", 3, 0.5, 15)}vw`;

let timer;
function changed(message, text) {
  const rows = $("captions").children, last = rows[rows.length - 1];
  while (rows.length > 20) rows[0].remove();
  $("original").hidden = asked.get("source") !== "true" || !last || last.className === "own";
  $("original").firstChild.textContent = last?.firstChild.textContent ?? "";
  if (!last) $("window").classList.add("faded");
  if (!text) return;
  $("window").classList.remove("faded");
  clearTimeout(timer);
  timer = setTimeout(() => {
    $("window").classList.add("faded");
    timer = setTimeout(() => $("captions").replaceChildren(), FADING_MS);
  }, FADE_MS);
}

try {
  const room = await describeRoom(), codes = room.readable.map(({ code }) => code);
  const wanted = (asked.get("language") ?? codes[0]).toLowerCase();
  const language = codes.find((code) => code.toLowerCase() === wanted) ?? codes.find((code) => code.split("-")[0] === wanted.split("-")[0]);
  if (!language) complain(`language must be one of ${codes.join(", ")}.`);
  follow($("captions"), room, language ?? codes[0], { query: "&screen=true", start: "latest", changed, refused: ({ message }) => complain(message) });
} catch (error) {
  complain(error.message);
}
