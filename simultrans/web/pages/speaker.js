import { follow, keepAtEnd } from "./captions.js";
import { outbox } from "./outbox.js";
import { $, api, connect, describeRoom, roomId, showDownloads, showState } from "./room.js";

const key = location.hash.slice(1);
const warn = (text) => ($("alert").textContent = text);
const setText = (id, text) => $(id).textContent === text || ($(id).textContent = text);
const counted = (count, unit) => `${count} ${unit}${count === 1 ? "" : "s"}`;

let sound = null, player = null, connection = "opening", status = {};

// It is taken out of the storage, or a duplicated tab would number its messages alike.
const unsent = outbox(JSON.parse(sessionStorage.getItem(roomId)));
sessionStorage.removeItem(roomId);
addEventListener("pagehide", () => {
  if (sound) pause();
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
    status.behind && !status.finishing && "The server cannot keep up. Nothing is lost, but the captions are late: pause for a moment.",
    status.unsaved && `The transcript is not being saved: ${status.unsaved}.`,
    status.warning,
  ];
  setText("warning", problems.filter(Boolean).join(" "));
}

async function capture(makeSource, release) {
  stopSound();
  const context = new AudioContext();
  sound = { context, release };
  await context.audioWorklet.addModule(new URL("capture.js", import.meta.url));
  const node = new AudioWorkletNode(context, "capture", { channelCount: 1, channelCountMode: "explicit" });
  node.port.onmessage = ({ data }) => {
    if (sound?.context !== context || player?.paused) return;
    const power = data.reduce((sum, sample) => sum + (sample / 32768) ** 2, 0) / data.length;
    $("level").value = Math.max(10 * Math.log10(power), -60);
    send(data.buffer, data.length / context.sampleRate);
  };
  send({ type: "audio", rate: context.sampleRate });
  makeSource(context).connect(node).connect(context.destination);
}

function stopSound() {
  sound?.release();
  sound?.context.close();
  sound = player = null;
  $("level").value = -60;
  $("microphone").textContent = "Start the microphone";
  $("pause").textContent = "Pause";
}

function pause() {
  stopSound();
  send({ type: "pause" });
}

$("microphone").onclick = async () => {
  warn("");
  if (sound && !player) return pause();
  try {
    const stream = await navigator.mediaDevices.getUserMedia({ audio: { echoCancellation: false } });
    await capture((context) => context.createMediaStreamSource(stream), () => stream.getTracks().forEach((t) => t.stop()));
    stream.getAudioTracks()[0].onended = () => { pause(); warn("The microphone was disconnected."); };
    $("microphone").textContent = "Stop the microphone";
  } catch (error) {
    stopSound();
    warn(`The microphone cannot be used (${error.message}). Allow it in the browser's settings for this page.`);
  }
};

$("recording").onchange = async ({ target }) => {
  const [file] = target.files;
  target.value = "";
  warn("");
  const audio = new Audio(URL.createObjectURL(file));
  const source = (context) => {
    const node = context.createMediaElementSource(audio);
    node.connect(context.destination);
    return node;
  };
  try {
    await capture(source, () => { audio.pause(); URL.revokeObjectURL(audio.src); });
    player = Object.assign(audio, { onended: pause });
    await audio.play();
  } catch {
    pause();
    warn(`This browser cannot play ${file.name}. Try a WAV, MP3 or MP4 file.`);
  }
};

// A recording keeps its place.
$("pause").onclick = () => {
  if (!player) return pause();
  send(player.paused ? { type: "audio", rate: sound.context.sampleRate } : { type: "pause" });
  $("pause").textContent = player.paused ? "Pause" : "Resume";
  player.paused ? player.play() : player.pause();
};

$("end").onclick = () => {
  if (!confirm("End the talk? The transcript stays, and this link stops working.")) return;
  stopSound();
  send({ type: "end" });
};

$("typing").onsubmit = (event) => {
  event.preventDefault();
  if (!$("text").value.trim()) return;
  if (sound) pause();
  warn("");
  send({ type: "text", text: $("text").value, end: true });
  $("text").value = "";
};

$("wanted").oninput = () => ($("wanted-text").value = $("wanted").value);
$("wanted").onchange = () => send({ type: "lag", words: Number($("wanted").value) });

// Returns the server's answer, or null once its refusal is shown.
async function call(name, method, body, type = "text/plain") {
  try {
    const response = await fetch(`${api}/${name}`, { method, body, headers: { authorization: `Bearer ${key}`, "content-type": type } });
    const answer = await response.json();
    if (response.ok) return answer;
    if (method !== "GET") warn(answer.message);
  } catch {
    warn(`The ${name} did not reach the server. Try again.`);
  }
  return null;
}

async function changeContext(text) {
  const answer = await call("context", text === undefined ? "GET" : "PUT", text);
  if (answer && document.activeElement !== $("context")) $("context").value = answer.context;
}
$("context").onchange = () => changeContext($("context").value);

async function changeGlossary(file) {
  const type = /\.(tsv|txt)$/i.test(file?.name) ? "text/tab-separated-values" : "text/csv";
  if (await call("glossary", file ? "PUT" : "DELETE", file, type)) warn("");
}
$("glossary").onchange = async ({ target }) => {
  await changeGlossary(target.files[0]);
  target.value = "";
};
$("no-glossary").onclick = () => changeGlossary();

function showStatus() {
  showState(status.state);
  setText("heard", status.heard);
  setText("lag", `${status.lag}`);
  setText("delay", `${status.delay.toFixed(1)} s`);
  setText("listeners", `${Math.max(status.listeners - 1, 0)}`); // This page is one.
  setText("terms", status.terms ? `Terms in use: ${status.terms}.` : "A CSV or TSV file whose header names the languages.");
  $("no-glossary").hidden = !status.terms;
  $("dial").hidden = status.wanted_lag === null;
  if (document.activeElement !== $("wanted")) $("wanted").value = $("wanted-text").value = status.wanted_lag;
  $("controls").disabled = $("settings").disabled = status.state === "ended";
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
  $("controls").disabled = $("settings").disabled = true;
  if ($("state").dataset.state !== "ended") showState("closed");
}

try {
  const room = await describeRoom();
  const language = room.languages[0].code, scroll = keepAtEnd($("scroller"));
  $("pairs").textContent = `${room.source.name} → ${room.languages.map(({ name }) => name).join(", ")}`;
  $("qr").src = `${api}/qr.svg`;
  $("audience-link").href = room.audience;
  $("overlay-link").href = `../overlay/${roomId}`;
  showDownloads(language);
  showDownloads(room.source.code, "source-downloads");
  if (!room.audio || !isSecureContext) {
    $("microphone").disabled = $("recording").disabled = true;
    $("no-audio").hidden = false;
    $("no-audio").textContent = room.audio
      ? "Browsers allow audio only over HTTPS or at localhost. Start the server with --tls-cert."
      : "This server takes text only. For speech, start it with --asr.";
  }
  follow($("captions"), room, language, { added: () => scroll() });
  connect(() => "speak", { opened: (socket) => unsent.opened(socket, key), received, lost });
  $("about").hidden = !room.audio;
  if (room.audio) await changeContext();
} catch (error) {
  warn(error.message);
  showState("closed");
}
