// What the speaker has sent and the server has not acknowledged. Messages are numbered, so the
// server takes each once, however often it is sent.

const MOST_AUDIO_SECONDS = 600;
const BURST = 50, PER_SECOND = 100; // Under the server's limit on messages.
const MOST_BUFFERED = 1 << 16; // In bytes. More would delay the answers to the server's pings.

// `saved` is what `save` returned before the page was reloaded.
export function outbox(saved) {
  const sender = saved?.sender ?? crypto.getRandomValues(new Uint32Array(4)).join("-");
  let held = saved?.held ?? [], first = saved?.first ?? 1; // The number of held[0].
  let socket = null, next = first, allowance = BURST, pumped = 0;
  let seconds = 0, lostSeconds = saved?.lostSeconds ?? 0;

  function pump() {
    allowance = Math.min(BURST, allowance + ((performance.now() - pumped) / 1000) * PER_SECOND);
    pumped = performance.now();
    while (socket?.readyState === WebSocket.OPEN && next < first + held.length) {
      if (allowance < 1 || socket.bufferedAmount > MOST_BUFFERED) return;
      const { data } = held[next++ - first];
      socket.send(data instanceof ArrayBuffer ? data : JSON.stringify(data));
      allowance--;
    }
  }
  setInterval(pump, 50);

  return {
    // `duration` is that of a block of audio.
    add(data, duration = 0) {
      if (duration && seconds + duration > MOST_AUDIO_SECONDS) return void (lostSeconds += duration);
      held.push({ data, duration });
      seconds += duration;
      pump();
    },
    opened(opening, key) {
      opening.send(JSON.stringify({ type: "hello", key, sender, first }));
      [socket, next] = [opening, first];
    },
    closed: () => (socket = null),
    acknowledge(number) {
      for (const { duration } of held.splice(0, number + 1 - first)) {
        seconds -= duration;
        first++;
      }
      next = Math.max(next, first);
    },
    message: (number) => held[number - first]?.data,
    texts: () => held.filter(({ data }) => data.type === "text").map(({ data }) => data.text),
    audio: () => ({ waiting: seconds, lost: lostSeconds }),
    // Audio is too large for the browser's storage. A harmless message keeps each block's number.
    save() {
      const kept = held.map((each) => (each.duration ? { data: { type: "pause" }, duration: 0 } : each));
      return { sender, first, held: kept, lostSeconds: seconds < 1 ? 0 : seconds };
    },
  };
}
