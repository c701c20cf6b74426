import { follow, keepPlace } from "./captions.js";
import { outbox } from "./outbox.js";
import { $, api, call, connect, describeRoom, downloads, languageOptions, roomId, setText, showState, stayAwake } from "./room.js";
import { setUpSound } from "./sound.js";
import { setUpTerms } from "./terms.js";

const BEHIND_MS = 5000; // The warning stays so long, or it would flicker.
const key = location.hash.slice(1);
const warn = (text) => setText($("alert"), text);
const counted = (count, unit) => `${count} ${unit}${count === 1 ? "" : "s"}`;

let connection = "opening", status = {}, behindUntil = 0, stopSound = () => false, listTerms, known = {};

// It is taken out of the storage, or a duplicated tab would number its messages alike.
const unsent = outbox(JSON.parse(sessionStorage.getItem(roomId)));
sessionStorage.removeItem(roomId);
addEventListener("pagehide", () => {
  if (stopSound()) pause();
  sessionStorage.setItem(roomId, JSON.stringify(unsent.save()));
});
addEventListener("pageshow", () => sessionStorage.removeItem(roomId));
addEventListener("beforeunload", (event) => connection === "lost" && waiting() && event.preventDefault());

function send(data, duration) {
  unsent.add(data, duration);
  showProblems();
}

// What the server has not acknowledged, in words.
function waiting() {
  const lines = unsent.texts().length, seconds = Math.round(unsent.audio().waiting);
  return [lines && counted(lines, "line"), seconds && `${counted(seconds, "second")} of speech`].filter(Boolean).join(" and ");
}

function showProblems() {
  const held = waiting(), { waiting: seconds, lost } = unsent.audio();
  const problems = [
    connection === "lost" && "The connection is down.",
    held && (connection === "lost" || (connection === "open" && seconds > 3)) && `Waiting to be sent: ${held}. Keep this page open.`,
    held && connection === "over" && `The room did not confirm ${held}. ${unsent.texts().join(" ")}`,
    lost >= 1 && `Lost: ${counted(Math.round(lost), "second")} of speech that this page could not keep.`,
    status.finishing && "Finishing what was said.",
    performance.now() < behindUntil && !status.finishing && "The server cannot keep up. Nothing is lost, but the captions are late: pause for a moment.",
    status.unsaved && `The transcript is not being saved: ${status.unsaved}.`,
    status.warning,
  ];
  setText($("warning"), problems.filter(Boolean).join(" "));
}

function pause() {
  stopSound();
  send({ type: "pause" });
}
$("pause").onclick = pause;

$("end").onclick = () => {
  if (!confirm("End this talk? Its transcript is kept, and the room waits for the next.")) return;
  pause();
  send({ type: "talk" });
};

$("typing").onsubmit = (event) => {
  event.preventDefault();
  if (!$("text").value.trim()) return;
  if (stopSound()) pause();
  warn("");
  send({ type: "text", text: $("text").value, end: true });
  $("text").value = "";
};

$("spoken").onchange = () => send({ type: "language", code: $("spoken").value || null });
$("wanted").oninput = () => ($("wanted-text").value = $("wanted").value);
$("wanted").onchange = () => send({ type: "lag", words: Number($("wanted").value) });

// Returns the server's answer, or null once its refusal is shown.
async function ask(name, method, ...body) {
  try {
    const answer = await call(`${api}/${name}`, key, method, ...body);
    if (method) warn("");
    return answer;
  } catch (error) {
    if (method) warn(error.message);
    return null;
  }
}
$("context").onchange = () => ask("context", "PUT", $("context").value);
$("title").onchange = () => ask(`talks/${status.talk}`, "PATCH", { title: $("title").value });

const fill = (id, value) => document.activeElement === $(id) || ($(id).value = value);
// Whether a value of the status differs from when this was last asked.
const isNew = (name) => known[name] !== status[name] && ((known[name] = status[name]), true);

function showStatus() {
  showState(status.state);
  setText($("heard"), status.heard);
  setText($("lag"), `${status.lag}`);
  setText($("delay"), `${status.delay.toFixed(1)} s`);
  setText($("listeners"), `${status.listeners}`);
  $("dial").hidden = status.wanted_lag === null;
  if (document.activeElement !== $("wanted")) $("wanted").value = $("wanted-text").value = status.wanted_lag;
  if (isNew("fixed_language")) $("spoken").value = status.fixed_language ?? "";
  if (isNew("terms")) listTerms();
  if (isNew("talk") | isNew("title")) {
    fill("title", status.title);
    ask("context").then((answer) => answer && fill("context", answer.context));
  }
  if (status.behind) behindUntil = performance.now() + BEHIND_MS;
  for (const each of document.querySelectorAll("fieldset")) each.disabled = status.state === "ended";
}

function received(message) {
  if (message.type === "error") {
    const text = unsent.message(message.number)?.text;
    if (message.code === "too_large") unsent.acknowledge(message.number);
    if (text && ["bad_message", "too_large"].includes(message.code)) $("text").value ||= text;
    return warn(message.message);
  }
  [connection, status] = ["open", message];
  unsent.acknowledge(status.accepted);
  showStatus();
  showProblems();
}

function lost(over) {
  unsent.closed();
  connection = over ? "over" : "lost";
  status = {};
  showProblems();
  if (!over) return showState("lost");
  stopSound();
  for (const each of document.querySelectorAll("fieldset")) each.disabled = true;
  if ($("state").dataset.state !== "ended") showState("closed");
}

try {
  const room = await describeRoom(), restore = keepPlace($("scroller"));
  const names = (languages) => languages.map(({ name }) => name).join(", ");
  $("pairs").textContent = room.name || [room.sources, room.languages].map(names).filter(Boolean).join(" → ");
  $("qr").src = `${api}/qr.svg`;
  $("audience-link").href = room.audience;
  $("overlay-link").href = `../overlay/${roomId}`;
  $("poster-link").href = `../poster/${roomId}`;
  $("spoken").append(...languageOptions(room.sources));
  $("speaking").hidden = room.sources.length < 2;
  $("shown").append(...languageOptions(room.readable));
  listTerms = setUpTerms(room, ask);
  if (room.audio && isSecureContext) {
    stopSound = setUpSound(send, warn);
    stayAwake();
  } else {
    $("microphone").disabled = $("recording").disabled = true;
    $("playing").textContent = room.audio
      ? "Browsers allow audio only over HTTPS or at localhost. Start the server with --tls-cert."
      : "This server takes text only. For speech, start it with --asr.";
  }
  let link;
  $("shown").onchange = () => {
    link?.close();
    link = follow($("captions"), room, $("shown").value, { query: "&screen=true", changed: () => restore() });
    $("downloads").replaceChildren(...downloads(api, $("shown").value));
  };
  $("shown").onchange();
  connect(() => `${api}/speak`, { opened: (socket) => unsent.opened(socket, key), received, lost });
} catch (error) {
  warn(error.message);
  showState("closed");
}
