import { follow, keepAtEnd } from "./captions.js";
import { $, api, connect, describeRoom, roomId, showDownloads, showState } from "./room.js";

const MOST_UNSENT = 600; // A minute of audio.
const key = location.hash.slice(1);
const warn = (text) => ($("alert").textContent = text);
const setText = (id, text) => $(id).textContent === text || ($(id).textContent = text);

let link, sound = null, player = null, connected = false;
const unsent = []; // Held while the connection is down.

function send(data) {
  if (connected && link.send(data)) return;
  if (unsent.length >= MOST_UNSENT) return warn("The connection has been down for a minute. Speech is being lost.");
  unsent.push(data);
}

async function capture(makeSource, release) {
  stopSound();
  const context = new AudioContext();
  sound = { context, release };
  await context.audioWorklet.addModule("/static/capture.js");
  const node = new AudioWorkletNode(context, "capture", { channelCount: 1, channelCountMode: "explicit" });
  node.port.onmessage = ({ data }) => {
    if (sound?.context !== context || player?.paused) return;
    const power = data.reduce((sum, sample) => sum + (sample / 32768) ** 2, 0) / data.length;
    $("level").value = Math.max(10 * Math.log10(power), -60);
    send(data.buffer);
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

async function changeGlossary(file) {
  const type = /\.(tsv|txt)$/i.test(file?.name) ? "text/tab-separated-values" : "text/csv";
  const headers = { authorization: `Bearer ${key}`, "content-type": type };
  try {
    const response = await fetch(`${api}/glossary`, { method: file ? "PUT" : "DELETE", headers, body: file });
    warn(response.ok ? "" : (await response.json()).message);
  } catch {
    warn("The glossary did not reach the server. Try again.");
  }
}
$("glossary").onchange = async ({ target }) => {
  await changeGlossary(target.files[0]);
  target.value = "";
};
$("no-glossary").onclick = () => changeGlossary();

function showStatus(status) {
  showState(status.state);
  setText("heard", status.heard);
  setText("lag", `${status.lag}`);
  setText("delay", `${status.delay.toFixed(1)} s`);
  setText("listeners", `${Math.max(status.listeners - 1, 0)}`); // This page is one.
  setText("terms", status.terms ? `Terms in use: ${status.terms}.` : "A CSV or TSV file whose header names the languages.");
  $("no-glossary").hidden = !status.terms;
  $("dial").hidden = status.wanted_lag === null;
  if (document.activeElement !== $("wanted")) $("wanted").value = $("wanted-text").value = status.wanted_lag;
  const problems = [
    status.behind && "The server cannot keep up. Nothing is lost, but the captions are late: pause for a moment.",
    status.unsaved && `The transcript is not being saved: ${status.unsaved}.`,
  ];
  setText("warning", problems.filter(Boolean).join(" "));
  $("controls").disabled = $("settings").disabled = status.state === "ended";
}

function received(message) {
  if (message.type === "error") return warn(message.message);
  if (!connected) {
    connected = true;
    if (sound) send({ type: "audio", rate: sound.context.sampleRate });
    unsent.splice(0).forEach(send);
  }
  showStatus(message);
}

function lost(over) {
  connected = false;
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
  $("overlay-link").href = `/overlay/${roomId}`;
  showDownloads(language);
  if (!room.audio || !isSecureContext) {
    $("microphone").disabled = $("recording").disabled = true;
    $("no-audio").hidden = false;
    $("no-audio").textContent = room.audio
      ? "Browsers allow audio only over HTTPS or at localhost. Start the server with --tls-cert."
      : "This server takes text only. For speech, start it with --asr.";
  }
  follow($("captions"), room, language, { added: () => scroll() });
  link = connect(() => "speak", { opened: (socket) => socket.send(JSON.stringify({ type: "hello", key })), received, lost });
} catch (error) {
  warn(error.message);
  showState("closed");
}
