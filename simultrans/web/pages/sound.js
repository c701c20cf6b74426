// The speaker's microphone or recording, as blocks of samples.

import { $, roomId, setText } from "./room.js";

const PLACE = `${roomId}-recording`;
const clock = (seconds) => `${Math.floor(seconds / 60)}:${String(Math.floor(seconds % 60)).padStart(2, "0")}`;

// `send` takes messages and blocks. Returns `stop`, which says whether any sound was being sent.
export function setUpSound(send, warn) {
  const context = new AudioContext(), player = $("player");
  let source = null, microphone = null, file = null, node, fromPlayer;
  // Loaded at once, as the network may be gone when it is needed.
  const load = () => context.audioWorklet.addModule(new URL("capture.js", import.meta.url)).then(() => {
    node = new AudioWorkletNode(context, "capture", { channelCount: 1, channelCountMode: "explicit" });
    node.connect(context.destination);
    node.port.onmessage = ({ data }) => {
      if (!source) return;
      const power = data.reduce((sum, sample) => sum + (sample / 32768) ** 2, 0) / data.length;
      $("level").value = Math.max(10 * Math.log10(power), -60);
      send(data.buffer, data.length / context.sampleRate);
    };
  }, () => {});
  let loading = load();

  async function ready() {
    context.resume();
    await loading;
    if (!node) await (loading = load());
    if (!node) throw new Error("Sound cannot start until the connection is back.");
  }

  function begin(from) {
    warn("");
    (source = from).connect(node);
    send({ type: "audio", rate: context.sampleRate });
  }

  function stop() {
    const was = source;
    source?.disconnect(node);
    microphone?.getTracks().forEach((track) => track.stop());
    source = microphone = null;
    player.pause();
    $("level").value = -60;
    setText($("microphone"), "Start the microphone");
    return Boolean(was);
  }
  const pause = () => stop() && send({ type: "pause" });

  // A call, or a sleeping laptop, suspends it with no other sign.
  context.onstatechange = () => {
    if (source && context.state !== "running" && pause() !== false) warn("The browser has stopped the sound. Start it again.");
  };

  $("microphone").onclick = async () => {
    if (microphone) return pause();
    pause();
    try {
      await ready();
      microphone = await navigator.mediaDevices.getUserMedia({ audio: { echoCancellation: false } }).catch((error) => {
        throw new Error(`The microphone cannot be used (${error.message}). Allow it in the browser's settings for this page.`);
      });
    } catch (error) {
      return warn(error.message);
    }
    begin(context.createMediaStreamSource(microphone));
    microphone.getAudioTracks()[0].onended = () => { pause(); warn("The microphone was disconnected."); };
    setText($("microphone"), "Stop the microphone");
  };

  // A page cannot keep a file over a reload, but it keeps the place in it.
  const left = JSON.parse(sessionStorage.getItem(PLACE));
  if (left) setText($("playing"), `Choose ${left.name} again to go on from ${clock(left.time)}.`);
  player.ontimeupdate = () => player.ended ? sessionStorage.removeItem(PLACE) : sessionStorage.setItem(PLACE, JSON.stringify({ name: file.name, time: player.currentTime }));
  player.onpause = () => source && source === fromPlayer && pause();
  player.onplay = () => {
    if (microphone) { pause(); player.play(); } else if (!source) { context.resume(); begin(fromPlayer); }
  };
  $("recording").onchange = async ({ target }) => {
    const place = JSON.parse(sessionStorage.getItem(PLACE)), chosen = target.files[0];
    target.value = "";
    pause();
    try {
      await ready();
    } catch (error) {
      return warn(error.message);
    }
    fromPlayer ??= context.createMediaElementSource(player);
    fromPlayer.connect(context.destination);
    URL.revokeObjectURL(player.src);
    file = chosen;
    Object.assign(player, { src: URL.createObjectURL(file), hidden: false, currentTime: place?.name === file.name ? place.time : 0 });
    setText($("playing"), file.name);
    player.play().catch((error) => {
      if (error.name !== "NotSupportedError") return;
      pause();
      warn(`This browser cannot play ${file.name}. Try a WAV, MP3 or MP4 file.`);
    });
  };
  return stop;
}
