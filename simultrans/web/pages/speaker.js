// The speaker's page. `draw` makes all of it from `page`, the outbox and the sound.

import { captions, keepPlace } from "./captions.js";
import { $, alerts, drawIfChanged, languageOptions, make, setText, showState, stayAwake } from "./dom.js";
import { editButtons } from "./editing.js";
import { outbox } from "./outbox.js";
import { setUpRecording } from "./recording.js";
import { apiOf, call, connect, describeRoom, downloads, idInAddress } from "./room.js";
import { SHARED, soundSource } from "./sound.js";
import { setUpTerms } from "./terms.js";
import { follow } from "./transcript.js";

const BEHIND_MS = 5000; // The warning stays so long, or it would flicker.
const key = location.hash.slice(1);
const warn = alerts($("alert"));
const counted = (count, unit) => `${count} ${unit}${count === 1 ? "" : "s"}`;
const storageKey = () => `${idInAddress()}-outbox`;

const page = {
  room: null,
  connection: "opening", // Then open, lost or over.
  refusal: null, // Why it is over.
  status: {},
  view: null, // Of the captions.
  typed: {}, // The title or the context, with its talk, until the server has it.
  behindUntil: 0,
};
let sound, drawRecording, listTerms, showCaptions, link;

// It is taken out of the storage, or a duplicated tab would be the same sender.
const saved = JSON.parse(sessionStorage.getItem(storageKey()));
const unsent = outbox(saved);
sessionStorage.removeItem(storageKey());
let wasSounding = Boolean(saved?.wasSounding);
addEventListener("pagehide", () => {
  wasSounding = Boolean(sound?.state().kind);
  sound?.stop();
  sessionStorage.setItem(storageKey(), JSON.stringify({ ...unsent.save(), wasSounding }));
});
addEventListener("pageshow", () => sessionStorage.removeItem(storageKey()));
addEventListener("beforeunload", (event) => page.connection === "lost" && waiting() && event.preventDefault());
addEventListener("hashchange", () => location.reload()); // A new key has been pasted.

function send(data, duration) {
  unsent.add(data, duration);
  draw();
}

// What the server has not acknowledged, in words.
function waiting() {
  const lines = unsent.texts().length;
  const seconds = Math.round(unsent.audio().waiting);
  return [lines && counted(lines, "line"), seconds && `${counted(seconds, "second")} of speech`].filter(Boolean).join(" and ");
}

function problems(source) {
  const { connection, refusal } = page;
  const status = connection === "open" ? page.status : {};
  const held = waiting();
  const audio = unsent.audio();
  const unsaved = Object.keys(page.typed).filter((name) => page.typed[name].failed || connection !== "open");
  return [
    refusal?.message,
    connection === "lost" && "The connection is down.",
    held && (connection === "lost" || (connection === "open" && audio.waiting > 3)) && `Waiting to be sent: ${held}. Keep this page open.`,
    held && connection === "over" && `The room did not confirm ${held}. ${unsent.texts().join(" ")}`,
    audio.lost >= 1 && `Lost: ${counted(Math.round(audio.lost), "second")} of speech that this page could not keep.`,
    unsaved.length && `Not saved yet: the ${unsaved.join(" and the ")}.`,
    wasSounding && "The reload turned the sound off. Start it again.",
    source.quiet && `No sound is arriving from ${source.name}. Check that it is not muted, or choose another.`,
    status.finishing && !source.kind && "Finishing what was said.",
    performance.now() < page.behindUntil && !status.finishing && !status.warning && "The server cannot keep up. Nothing is lost, but the captions are late: pause for a moment.",
    status.unsaved && `The transcript is not being saved: ${status.unsaved}.`,
    status.warning,
  ];
}

function fill(id, value) {
  if (document.activeElement !== $(id) && !page.typed[id]) $(id).value = value;
}

function draw() {
  const { room, status, connection, view } = page;
  const source = sound?.state() ?? {};
  setText($("warning"), problems(source).filter(Boolean).join(" "));
  const cutOff = { lost: "lost", over: status.state === "ended" ? "ended" : "closed" }[connection];
  if (cutOff || status.state) showState($("state"), cutOff ? { state: cutOff } : status);
  for (const each of document.querySelectorAll("fieldset")) each.disabled = connection === "over" || !status.state;
  $("take-over").hidden = !["taken", "replaced"].includes(page.refusal?.code);
  const what = $("device").value === SHARED ? "the shared sound" : "the microphone";
  setText($("microphone"), `${source.kind === "device" ? "Stop" : "Start"} ${what}`);
  setText($("sounding"), source.name ? `Sending ${source.name}` : "No sound is being sent");
  $("level").value = source.level ?? -60;
  $("end").hidden = Boolean(status.over) && !source.kind;
  $("next").hidden = !$("end").hidden;
  drawRecording?.();
  if (view?.talk) drawIfChanged($("downloads"), [room.room, view.talk, view.language], () => downloads(room.room, view.talk, view.language));
  if (!status.state) return;
  setText($("heard"), status.heard);
  setText($("lag"), `${status.lag}`);
  setText($("delay"), `${status.delay.toFixed(1)} s`);
  setText($("listeners"), `${status.listeners}`);
  $("dial").hidden = status.wanted_lag === null;
  fill("wanted", status.wanted_lag);
  $("wanted-text").value = document.activeElement === $("wanted") ? $("wanted").value : status.wanted_lag;
  fill("spoken", status.fixed_language ?? "");
  fill("title", status.title);
}

const ask = (name, ...request) => call(`${apiOf(page.room.room)}/${name}`, key, ...request);

async function saveTyped() {
  for (const [name, typed] of Object.entries(page.typed)) {
    if (typed.saving) continue;
    typed.saving = true;
    try {
      await ask(`talks/${typed.talk}`, "PATCH", { [name]: typed.value });
      typed.failed = false;
    } catch (error) {
      typed.failed = !error.code;
      if (error.code) warn(error.message);
    }
    typed.saving = false;
    if (!typed.failed && page.typed[name] === typed) delete page.typed[name];
  }
}

function showRoom() {
  const { room } = page;
  const names = (languages) => languages.map(({ name }) => name).join(", ");
  history.replaceState(null, "", `${room.room}#${key}`);
  $("pairs").textContent = room.name || [room.sources, room.languages].map(names).filter(Boolean).join(" → ");
  $("qr").src = `${apiOf(room.room)}/qr.svg`;
  $("audience-link").href = room.audience;
  $("overlay-link").href = `../overlay/${room.room}`;
  $("poster-link").href = `../poster/${room.room}`;
  showCaptions();
}

function takeStatus(status) {
  const before = page.status;
  Object.assign(page, { connection: "open", status, refusal: null });
  page.room.state = status.state;
  unsent.acknowledge(status.accepted);
  if (status.behind) page.behindUntil = performance.now() + BEHIND_MS;
  if (status.terms !== before.terms) listTerms();
  if (status.talk !== before.talk || status.title !== before.title) ask("context").then(({ context }) => fill("context", context), () => {});
  if (status.room !== page.room.room) {
    page.room.audience = page.room.audience.replace(page.room.room, status.room);
    page.room.room = status.room;
    showRoom();
  }
  if (status.over && before.over === false && status.talk === before.talk && sound?.state().kind) {
    sound.stop();
    warn("The talk has been ended, so the sound is off.");
  }
  if (status.state === "ended") {
    link.close();
    lost(true);
  }
  saveTyped();
}

function received(message, socket) {
  if (message.type === "status") {
    socket.send('{"type": "alive"}');
    takeStatus(message);
  } else if (["taken", "replaced", "wrong_key", "ended", "no_room"].includes(message.code)) {
    page.refusal = message;
  } else {
    const text = unsent.message(message.number)?.text;
    if (text && ["bad_message", "too_large"].includes(message.code)) $("text").value ||= text;
    warn(message.message);
  }
  draw();
}

function lost(over) {
  page.connection = over ? "over" : "lost";
  if (over) sound?.stop();
  draw();
}

// It cuts off another speaker only once, when that has been asked for.
function speak(replace) {
  const opened = (socket) => {
    unsent.opened(socket, key, replace);
    replace = false;
  };
  link = connect(() => `${apiOf(page.room.room)}/speak`, { opened, received, lost });
}

async function listDevices() {
  const found = await navigator.mediaDevices.enumerateDevices();
  const microphones = found.filter(({ kind, deviceId, label }) => kind === "audioinput" && label && deviceId !== "default");
  const choices = [["", "The usual microphone"], ...microphones.map(({ deviceId, label }) => [deviceId, label])];
  if (navigator.mediaDevices.getDisplayMedia) choices.push([SHARED, "A tab's or this computer's sound"]);
  const chosen = $("device").value;
  drawIfChanged($("device"), choices, () => choices.map(([value, name]) => make("option", { value, selected: value === chosen }, name)));
}

function setUpSound() {
  sound = soundSource(send, warn, () => {
    if (sound.state().name) {
      wasSounding = false;
      unsent.forgetLoss();
    }
    draw();
  });
  drawRecording = setUpRecording(sound, () => `${page.room.room} ${page.status.talk} ${page.status.over}`);
  const start = () => sound.startDevice($("device").value).then(listDevices);
  $("microphone").onclick = ({ detail }) => {
    if (detail > 1) return; // The second half of a double click.
    if (sound.state().kind === "device") sound.stop();
    else start();
  };
  $("device").onchange = () => (sound.state().kind === "device" ? start() : draw());
  navigator.mediaDevices.ondevicechange = listDevices;
  listDevices();
  stayAwake();
}

function pause() {
  wasSounding = false;
  sound?.stop();
  send({ type: "pause" });
}
$("pause").onclick = pause;
$("end").onclick = () => {
  if (!confirm("End this talk? Its transcript is kept, and the room waits for the next.")) return;
  pause();
  send({ type: "end_talk" });
};
$("next").onclick = ({ detail }) => detail > 1 || send({ type: "talk" });
$("take-over").onclick = () => speak(true);
$("typing").onsubmit = (event) => {
  event.preventDefault();
  if (!$("text").value.trim()) return;
  const type = () => send({ type: "text", text: $("text").value, end: true });
  warn("");
  if (sound) sound.around(type);
  else type();
  $("text").value = "";
};
$("spoken").onchange = () => send({ type: "language", code: $("spoken").value || null });
$("wanted").oninput = draw;
$("wanted").onchange = () => send({ type: "lag", words: Number($("wanted").value) });
for (const name of ["title", "context"]) {
  $(name).onchange = () => {
    page.typed[name] = { talk: page.status.talk, value: $(name).value };
    saveTyped().then(draw);
    draw();
  };
}

try {
  const room = await describeRoom(key);
  page.room = room;
  $("spoken").append(...languageOptions(room.sources));
  $("speaking").hidden = room.sources.length < 2;
  $("shown").append(...languageOptions(room.readable));
  listTerms = setUpTerms(room, ask, warn);
  if (room.audio && isSecureContext) {
    setUpSound();
  } else {
    $("microphone").disabled = $("recording").disabled = true;
    $("sound").hidden = true;
    $("playing").textContent = room.audio
      ? "Browsers allow audio only over HTTPS or at localhost. Start the server with --tls-cert."
      : "This server takes text only. For speech, start it with --asr.";
  }
  const drawCaptions = captions($("captions"), room.source.code, editButtons(() => ({ room, key }), warn));
  const restore = keepPlace($("scroller"), { holdUnderPointer: true });
  $("scroller").onpointerleave = ({ pointerType }) => pointerType === "mouse" && restore.toEnd();
  let following;
  showCaptions = () => {
    following?.close();
    following = follow(room.room, $("shown").value, { screen: true }, (view) => {
      page.view = view;
      drawCaptions(view);
      restore(view.talk);
      draw();
    });
  };
  $("shown").onchange = showCaptions;
  showRoom();
  speak(false);
} catch (error) {
  Object.assign(page, { connection: "over", refusal: error });
  draw();
}
