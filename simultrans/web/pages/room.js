// What the pages share: a room's addresses, and a socket that comes back by itself.

export const $ = (id) => document.getElementById(id);
export const make = (tag, fields = {}, ...children) => {
  const element = Object.assign(document.createElement(tag), fields);
  element.append(...children);
  return element;
};
export const setText = (element, text) => element.textContent === text || (element.textContent = text);

// A proxy may add a prefix, so each address starts from this file's own.
export const address = (path) => new URL(`../${path}`, import.meta.url).href;
export const roomId = location.pathname.split("/").pop();
export const apiOf = (id) => address(`v1/rooms/${id}`);
export const api = apiOf(roomId);

export const STATES = { waiting: "Waiting", live: "Live", paused: "Paused", ended: "Ended", lost: "Reconnecting", closed: "Closed" };
const TRY_AGAIN = new Set(["too_many_listeners", "too_fast", "too_large", "too_far_behind"]);
const DEAD_MS = 7500; // The server sends something every 2.5 seconds.
const sleep = (ms) => new Promise((done) => setTimeout(done, ms));

export function showState(state, names = STATES) {
  setText($("state"), names[state]);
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

// Returns the server's answer, or throws its refusal. An object is sent as JSON.
export async function call(url, key, method = "GET", body = undefined, type = "text/plain") {
  if (body?.constructor === Object) [body, type] = [JSON.stringify(body), "application/json"];
  const headers = { authorization: `Bearer ${key}`, "content-type": type };
  const answer = await fetch(url, { method, body, headers }).then(async (response) => [response.ok, await response.json()]).catch(() => null);
  if (!answer) throw new Error("That did not reach the server. Try again.");
  if (!answer[0]) throw Object.assign(new Error(answer[1].message), { code: answer[1].code });
  return answer[1];
}

export const languageOptions = (languages) => languages.map(({ code, name }) => make("option", { value: code, lang: code }, name));

export function downloads(roomApi, language, query = "", text = "Text") {
  return Object.entries({ txt: text, srt: "SRT", vtt: "VTT" }).map(([kind, name]) =>
    make("a", { className: "download", href: `${roomApi}/transcripts/${language}.${kind}${query}` }, name),
  );
}

// Otherwise the screen goes dark in mid-talk. Browsers allow it over HTTPS, and iPhones on a tap.
export function stayAwake() {
  let lock = null;
  const ask = async () => {
    if (!document.hidden && (lock?.released ?? true)) lock = await navigator.wakeLock?.request().catch(() => null);
  };
  for (const event of ["visibilitychange", "click"]) document.addEventListener(event, ask);
  ask();
}

// `url` is asked for at each attempt. It reconnects until the room ends or refuses for good.
export function connect(url, { opened, received, lost }) {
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
    socket = new WebSocket(url().replace("http", "ws"));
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
