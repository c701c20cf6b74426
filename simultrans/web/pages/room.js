// Talking to the server: a room's addresses, and a socket that comes back by itself.

import { make } from "./dom.js";

// A proxy may add a prefix, so each address starts from this file's own.
export const address = (path) => new URL(`../${path}`, import.meta.url).href;
export const apiOf = (id) => address(`v1/rooms/${id}`);
export const idInAddress = () => location.pathname.split("/").pop();

const TRY_AGAIN = new Set(["too_many_listeners", "too_fast", "too_large", "too_far_behind"]);
const DEAD_MS = 7500; // The server sends something every 2.5 seconds.
const CALL_MS = 30000;

// Returns the server's answer, or throws its refusal, which has a `code`. An object is sent as JSON.
export async function call(url, key, method = "GET", body = undefined, type = "text/plain") {
  const json = body?.constructor === Object;
  const headers = { "content-type": json ? "application/json" : type };
  if (key) headers.authorization = `Bearer ${key}`;
  const signal = AbortSignal.timeout?.(method === "GET" ? DEAD_MS : CALL_MS);
  let response, answer;
  try {
    response = await fetch(url, { method, body: json ? JSON.stringify(body) : body, headers, signal });
    answer = await response.json();
  } catch {
    throw new Error("The server did not answer. Try again.");
  }
  if (!response.ok) throw Object.assign(new Error(answer.message), { code: answer.code });
  return answer;
}

export async function describeRoom(key) {
  for (;;) {
    try {
      return await call(apiOf(idInAddress()), key);
    } catch (error) {
      if (error.code === "no_room") throw error;
    }
    await new Promise((done) => setTimeout(done, 1000));
  }
}

export function downloads(id, talk, language, { text = "Text", version = "live" } = {}) {
  return Object.entries({ txt: text, srt: "SRT", vtt: "VTT" }).map(([kind, name]) => {
    const href = `${apiOf(id)}/transcripts/${language}.${kind}?talk=${talk}&version=${version}`;
    return make("a", { className: "download", href }, name);
  });
}

// `url` is asked for at each attempt. It reconnects until it is refused for good.
export function connect(url, { opened, received, lost }) {
  let socket, timer;
  let over = false;
  let failures = 0;
  const drop = () => {
    clearTimeout(timer);
    // This code tells the server that the speaker has not left.
    if (socket) Object.assign(socket, { onopen: null, onmessage: null, onclose: null }).close(3000);
  };
  const retry = () => {
    drop();
    lost(over);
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
    socket = new WebSocket(url().replace("http", "ws"));
    socket.onopen = () => opened?.(socket);
    socket.onmessage = ({ data }) => {
      const message = JSON.parse(data);
      watch();
      failures = message.type === "error" ? Math.max(failures, 3) : 0;
      received(message, socket);
    };
    socket.onclose = ({ code, reason }) => {
      over ||= code >= 4000 && !TRY_AGAIN.has(reason);
      retry();
    };
  };
  open();
  return {
    reopen: open,
    close() {
      over = true;
      drop();
    },
  };
}
