// For OBS and projectors. The address may have language, source=true, lines and size.
// It is on air, so whatever goes wrong is told to the console and the title alone.

import { captions } from "./captions.js";
import { $, setText } from "./dom.js";
import { describeRoom } from "./room.js";
import { follow } from "./transcript.js";

const FADE_MS = 8000;
const FADING_MS = 500;
const MOST_LINES = 20;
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

let drawCaptions, timer;
let faded = true;

function draw(view) {
  drawCaptions(view);
  const last = $("captions").lastChild;
  $("original").hidden = asked.get("source") !== "true" || !last || last.className === "own";
  setText($("original").firstChild, last?.firstChild.textContent ?? "");
  $("window").classList.toggle("faded", faded || !last);
}

function changed(view, news) {
  if (view.refusal) complain(view.refusal.message);
  for (const line of [...view.lines.keys()].slice(0, -MOST_LINES)) view.lines.delete(line);
  if (news.length) {
    faded = false;
    clearTimeout(timer);
    timer = setTimeout(() => {
      faded = true;
      draw(view);
      timer = setTimeout(() => {
        view.lines.clear();
        draw(view);
      }, FADING_MS);
    }, FADE_MS);
  }
  draw(view);
}

try {
  const room = await describeRoom();
  const codes = room.readable.map(({ code }) => code);
  const wanted = (asked.get("language") ?? codes[0]).toLowerCase();
  const language = codes.find((code) => code.toLowerCase() === wanted) ?? codes.find((code) => code.split("-")[0] === wanted.split("-")[0]);
  if (!language) complain(`language must be one of ${codes.join(", ")}.`);
  drawCaptions = captions($("captions"), room.source.code);
  follow(room.room, language ?? codes[0], { screen: true, fromNow: true }, changed);
} catch (error) {
  complain(error.message);
}
