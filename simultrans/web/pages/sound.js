// The speaker's sound, as blocks of samples: from a microphone, a tab or the computer, or a recording.

const QUIET_DECIBELS = -60;
const QUIET_MS = 10000; // After so long with no sound, the speaker is warned.
export const SHARED = "shared"; // In the place of a microphone's id.

async function capture(device) {
  if (device !== SHARED) {
    const audio = { echoCancellation: false, ...(device && { deviceId: { exact: device } }) };
    return navigator.mediaDevices.getUserMedia({ audio }).catch((error) => {
      throw new Error(`The microphone cannot be used (${error.message || error.name}). Allow it in the browser's settings for this page.`);
    });
  }
  // Browsers share sound only together with a picture, which is not sent.
  const audio = { echoCancellation: false, noiseSuppression: false };
  const stream = await navigator.mediaDevices.getDisplayMedia({ video: true, audio, systemAudio: "include" }).catch(() => {
    throw new Error("Nothing was shared. Start again, and choose a tab or a screen.");
  });
  if (stream.getAudioTracks().length) return stream;
  for (const track of stream.getTracks()) track.stop();
  throw new Error("That was shared without its sound. Start again, and turn on the switch that shares audio.");
}

// `send` takes messages and blocks, `warn` what has gone wrong, and `changed` is told of all else.
export function soundSource(send, warn, changed) {
  const context = new AudioContext();
  let current = null; // Its kind, name and node, and how to let go of it.
  let attempt = 0; // A start that has been overtaken lets go of what it gets.
  let level = QUIET_DECIBELS;
  let heardAt = 0;
  let worklet;

  function take({ data }) {
    if (!current?.node) return;
    const power = data.reduce((sum, sample) => sum + (sample / 32768) ** 2, 0) / data.length;
    level = Math.max(10 * Math.log10(power), QUIET_DECIBELS);
    if (level > QUIET_DECIBELS) heardAt = performance.now();
    send(data.buffer, data.length / context.sampleRate);
  }

  async function load() {
    await context.audioWorklet.addModule(new URL("capture.js", import.meta.url));
    worklet = new AudioWorkletNode(context, "capture", { channelCount: 1, channelCountMode: "explicit" });
    worklet.connect(context.destination);
    worklet.port.onmessage = take;
  }
  let loading = load().catch(() => {}); // At once, as the network may be gone when it is needed.

  function stop() {
    attempt++;
    const was = current;
    current = null;
    level = QUIET_DECIBELS;
    if (was?.node) {
      was.node.disconnect(worklet);
      was.release();
      send({ type: "pause" });
    }
    changed();
  }

  // `open` gives a node, its name, what lets go of it, and whether it resumes the last sound.
  async function start(kind, open) {
    stop();
    const own = attempt;
    current = { kind };
    changed();
    try {
      context.resume();
      await loading;
      if (!worklet) await (loading = load().catch(() => {}));
      if (!worklet) throw new Error("Sound cannot start until the connection is back.");
      const opened = await open(context);
      if (own !== attempt) return opened.release();
      current = { kind, ...opened };
      heardAt = performance.now();
      opened.node.connect(worklet);
      send({ type: "audio", rate: context.sampleRate, resume: Boolean(opened.resumes) });
      warn("");
      changed();
    } catch (error) {
      if (own !== attempt) return;
      stop();
      warn(error.message);
    }
  }

  async function openDevice(device) {
    const stream = await capture(device);
    const [track] = stream.getAudioTracks();
    const name = track.label || "the chosen sound";
    track.onended = () => {
      stop();
      warn(`The sound from ${name} has stopped. Start it again.`);
    };
    return { name, node: context.createMediaStreamSource(stream), release: () => stream.getTracks().forEach((each) => each.stop()) };
  }

  // A call, or a sleeping laptop, suspends it with no other sign.
  context.onstatechange = () => {
    if (!current?.node || context.state === "running") return;
    stop();
    warn("The browser has stopped the sound. Start it again.");
  };

  return {
    start,
    stop,
    startDevice: (device) => start("device", () => openDevice(device)),
    // The server takes no text in the midst of audio.
    around(work) {
      if (current?.node) send({ type: "pause" });
      work();
      if (current?.node) send({ type: "audio", rate: context.sampleRate });
    },
    state: () => ({ kind: current?.kind, name: current?.name, level, quiet: Boolean(current?.node) && performance.now() > heardAt + QUIET_MS }),
  };
}
