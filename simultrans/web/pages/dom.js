// Small helpers for the document. Users' words only ever go in as text.

export const $ = (id) => document.getElementById(id);

export function make(tag, fields = {}, ...children) {
  const element = Object.assign(document.createElement(tag), fields);
  element.append(...children);
  return element;
}

export function setText(element, text) {
  if (element.textContent !== text) element.textContent = text;
}

// Only what has changed is drawn again, so that the keyboard's focus stays where it is.
export function drawIfChanged(element, value, draw) {
  const shows = JSON.stringify(value);
  if (element.dataset.shows === shows) return;
  element.dataset.shows = shows;
  element.replaceChildren(...draw());
}

export const languageOptions = (languages) => languages.map(({ code, name }) => make("option", { value: code, lang: code }, name));

export const STATES = { waiting: "Waiting", live: "Live", paused: "Paused", ended: "Ended", lost: "Reconnecting", closed: "Closed" };

// A talk that is over has ended, though its room is waiting for the next.
export function showState(element, { state, over }, names = STATES) {
  const shown = over && state === "waiting" ? "ended" : state;
  setText(element, names[shown] ?? "");
  element.dataset.state = shown;
}

const ALERT_MS = 15000;

// Returns what shows a message for a while. An empty one takes it away.
export function alerts(element) {
  let timer;
  return (text) => {
    clearTimeout(timer);
    setText(element, text);
    timer = setTimeout(() => setText(element, ""), ALERT_MS);
  };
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

// A form is sent once at a time, and is emptied if `send` says that it was taken.
export function onSubmit(form, send) {
  form.onsubmit = async (event) => {
    event.preventDefault();
    const button = form.querySelector("button");
    if (button.ariaDisabled === "true") return;
    button.ariaDisabled = "true";
    if (await send(Object.fromEntries(new FormData(form)))) form.reset();
    button.ariaDisabled = null;
  };
}
