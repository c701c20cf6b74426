// What all three pages share: the room's addresses, and a socket that comes back by itself.

export const roomId = location.pathname.split("/").pop();
export const api = new URL(`../v1/rooms/${roomId}`, location).href; // A proxy may add a prefix.
export const $ = (id) => document.getElementById(id);

const STATES = { waiting: "Waiting", live: "Live", paused: "Paused", ended: "Ended", lost: "Reconnecting" };
const TRY_AGAIN = new Set(["too_many_listeners", "too_fast", "too_large", "too_far_behind"]);
const DEAD_MS = 7500; // The server sends something every 2.5 seconds.
const sleep = (ms) => new Promise((done) => setTimeout(done, ms));

export function showState(state) {
  if ($("state").dataset.state === state) return;
  $("state").textContent = STATES[state] ?? "Closed";
  $("state").dataset.state = state;
}

export async function describeRoom() {
  for (;;) {
    const response = await fetch(api, { signal: AbortSignal.timeout?.(DEAD_MS) }).catch(() => null);
    if (response?.ok) return response.json();
    if (response?.status === 404) throw new Error((await response.json()).message);
    await sleep(1000);
  }
}

export function showDownloads(language, id = "downloads") {
  const links = Object.entries({ txt: "Text", srt: "SRT", vtt: "VTT" }).map(([kind, name]) =>
    Object.assign(document.createElement("a"), { href: `${api}/transcripts/${language}.${kind}`, textContent: name }),
  );
  $(id).replaceChildren(...links);
}

// `path` is asked for at each attempt. It reconnects until the room ends or refuses for good.
export function connect(path, { opened, received, lost }) {
  let socket, timer, over = false, failures = 0;
  const drop = () => {
    clearTimeout(timer);
    // This code tells the server that the speaker has not left.
    if (socket) Object.assign(socket, { onopen: null, onmessage: null, onclose: null }).close(3000);
  };
  const retry = () => {
    drop();
    lost?.(over);
    // At random, so that a whole audience does not come back in the same instant.
    if (!over) timer = setTimeout(open, Math.min(250 * 2 ** failures++, 4000) * (0.5 + Math.random()));
  };
  // A connection may die without closing.
  const watch = () => {
    clearTimeout(timer);
    timer = setTimeout(retry, DEAD_MS);
  };
  const open = () => {
    if (over) return;
    drop();
    watch();
    socket = new WebSocket(`${api.replace("http", "ws")}/${path()}`);
    socket.onopen = () => opened?.(socket);
    socket.onmessage = ({ data }) => {
      const message = JSON.parse(data);
      watch();
      failures = message.type === "error" ? Math.max(failures, 3) : 0;
      over ||= message.state === "ended";
      received(message);
    };
    socket.onclose = ({ code, reason }) => {
      over ||= code >= 4000 && !TRY_AGAIN.has(reason);
      retry();
    };
  };
  open();
  return { reopen: open, close() { over = true; drop(); } };
}
