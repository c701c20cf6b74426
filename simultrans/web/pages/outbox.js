// What the speaker has sent and the server has not acknowledged. Each message carries its number,
// so the server takes it once, however often it is sent.

const MOST_AUDIO_SECONDS = 600;
const BURST = 50;
const PER_SECOND = 100; // Under the server's limit on messages.
const MOST_BUFFERED = 1 << 16; // In bytes. More would delay the answers to the server's pings.
const NUMBER_BYTES = 6;

function encoded({ number, data }) {
  if (!(data instanceof ArrayBuffer)) return JSON.stringify({ ...data, number });
  const bytes = new Uint8Array(NUMBER_BYTES + data.byteLength);
  new DataView(bytes.buffer).setUint32(0, number, true);
  bytes.set(new Uint8Array(data), NUMBER_BYTES);
  return bytes;
}

// `saved` is what `save` returned before the page was reloaded.
export function outbox(saved) {
  const sender = saved?.sender ?? crypto.getRandomValues(new Uint32Array(4)).join("-");
  const held = saved?.held ?? [];
  let last = saved?.last ?? 0;
  let lostSeconds = saved?.lostSeconds ?? 0;
  let seconds = 0;
  let socket = null;
  let sent = 0; // How many of those held this socket has been given.
  let allowance = BURST;
  let pumped = 0;

  function pump() {
    allowance = Math.min(BURST, allowance + ((performance.now() - pumped) / 1000) * PER_SECOND);
    pumped = performance.now();
    while (socket?.readyState === WebSocket.OPEN && sent < held.length) {
      if (allowance < 1 || socket.bufferedAmount > MOST_BUFFERED) return;
      socket.send(encoded(held[sent++]));
      allowance--;
    }
  }
  setInterval(pump, 50);

  return {
    // `duration` is that of a block of audio.
    add(data, duration = 0) {
      if (duration && seconds + duration > MOST_AUDIO_SECONDS) {
        lostSeconds += duration;
        return;
      }
      held.push({ number: ++last, data, duration });
      seconds += duration;
      pump();
    },
    opened(opening, key, replace) {
      opening.send(JSON.stringify({ type: "hello", key, sender, replace, numbered: true, heartbeat: true }));
      socket = opening;
      sent = 0;
    },
    acknowledge(number) {
      while (held[0]?.number <= number) {
        seconds -= held.shift().duration;
        sent = Math.max(sent - 1, 0);
      }
    },
    message: (number) => held.find((each) => each.number === number)?.data,
    texts: () => held.filter(({ data }) => data.type === "text").map(({ data }) => data.text),
    audio: () => ({ waiting: seconds, lost: lostSeconds }),
    forgetLoss: () => (lostSeconds = 0),
    // Audio is too large for the browser's storage.
    save: () => ({ sender, last, held: held.filter(({ duration }) => !duration), lostSeconds: seconds < 1 ? 0 : seconds }),
  };
}
