import { follow, keepPlace } from "./captions.js";
import { $, STATES, address, apiOf, call, downloads, languageOptions, make, setText } from "./room.js";

const REFRESH_MS = 1500;
const cards = new Map();
// The secret leaves the address bar, as this page may well be shown on a projector.
let secret = location.hash.slice(1) || sessionStorage.getItem("secret") || "", offline = false;
history.replaceState(null, "", location.pathname);

// Returns whether the server did it.
async function ask(url, method, body) {
  try {
    await call(url, secret, method, body);
    setText($("alert"), "");
    refresh();
    return true;
  } catch (error) {
    setText($("alert"), error.message);
    return false;
  }
}

function submitted(form, send) {
  form.onsubmit = async (event) => {
    event.preventDefault();
    const button = form.querySelector("button");
    if (button.ariaDisabled === "true") return;
    button.ariaDisabled = "true";
    if (await send(Object.fromEntries(new FormData(form)))) form.reset();
    button.ariaDisabled = null;
  };
}
const nameOf = ({ talk, title }) => title || `Talk ${talk}`;
const button = (text, onclick, className = "") => make("button", { onclick, className }, text);

// Only what has changed is drawn again, so that the keyboard's focus stays where it is.
function drawn(element, value, draw) {
  if (element.dataset.shows === JSON.stringify(value)) return;
  element.dataset.shows = JSON.stringify(value);
  element.replaceChildren(...draw());
}

function pastTalk(room, talk) {
  const api = apiOf(room.room), query = `?talk=${talk.talk}`;
  const remove = () => confirm(`Delete "${nameOf(talk)}" and its transcripts for good?`) && ask(`${api}/talks/${talk.talk}`, "DELETE");
  const languages = room.readable.map(({ code, name }) =>
    make("p", { className: "row wrapping" }, make("span", { lang: code }, name), make("span", {}, "Live:", ...downloads(api, code, query)), make("span", {}, "Clean:", ...downloads(api, code, `${query}&version=clean`))),
  );
  const when = new Date(1000 * talk.began).toLocaleString([], { dateStyle: "medium", timeStyle: "short" });
  const summary = make("summary", {}, make("bdi", {}, nameOf(talk)), make("span", { className: "hint" }, ` ${when}, ${talk.words} words`));
  return make("details", { className: "talk" }, summary, ...languages, button("Delete this talk", remove, "danger"));
}

function newCard(first) {
  const element = $("room").content.firstElementChild.cloneNode(true), api = apiOf(first.room);
  const part = (name) => element.querySelector(`.${name}`), restore = keepPlace(part("preview"));
  let room = first, link;
  for (const page of ["speaker", "audience", "overlay", "poster"]) part(`${page}-link`).href = room[page];
  part("sending").elements.language.append(...languageOptions(room.readable));
  submitted(part("sending"), ({ service, ...fields }) => ask(`${api}/outputs/${service}`, "PUT", fields));
  submitted(part("next"), async ({ title, context }) => {
    const current = (await call(`${api}/talks`, secret).catch(() => room.talks)).pop(), about = { title, context: context || null };
    // A talk in which nothing has been said is only renamed.
    const unused = !current.words && current.state !== "live";
    return unused ? ask(`${api}/talks/${current.talk}`, "PATCH", about) : ask(`${api}/talks`, "POST", about);
  });
  part("close").onclick = () => confirm("Close the room? Its links and its QR code will take no more talks.") && ask(api, "DELETE");
  part("striking").ontoggle = () => {
    link?.close();
    const decorate = (row, line, talk) => row.append(button("Strike", () => ask(`${api}/lines/${line}?talk=${talk}`, "DELETE"), "danger"));
    if (part("striking").open) link = follow(part("captions"), room, room.readable[0].code, { query: "&screen=true", decorate, changed: () => restore() });
  };

  const outputRows = new Map();
  function update(latest) {
    room = latest;
    setText(part("name"), room.name || `Room ${room.room.slice(0, 6)}`);
    element.setAttribute("aria-label", part("name").textContent);
    setText(part("badge"), STATES[(part("badge").dataset.state = room.state)]);
    setText(part("activity"), room.state === "ended" ? "" : `${room.delay.toFixed(1)} s behind · ${room.listeners} listening`);
    setText(part("warning"), [room.warning, room.unsaved && `Not being saved: ${room.unsaved}.`].filter(Boolean).join(" "));
    setText(part("current"), nameOf(room));
    for (const each of element.querySelectorAll(".open")) each.hidden = room.state === "ended";
    drawn(part("outputs"), Object.keys(room.outputs), () =>
      Object.keys(room.outputs).map((service) => {
        outputRows.set(service, make("span"));
        return make("p", { className: "row" }, outputRows.get(service), button("Stop", () => ask(`${api}/outputs/${service}`, "DELETE")));
      }),
    );
    for (const [service, { state, problem, host, language, sent, skipped }] of Object.entries(room.outputs)) {
      setText(outputRows.get(service), `${service} (${host}, ${language}): ${state}. ${problem} ${sent} sent, ${skipped} words skipped.`);
      outputRows.get(service).className = problem ? "danger" : "";
    }
    const past = room.talks.filter(({ state, words }) => state === "ended" && words).reverse();
    drawn(part("talks"), past, () => past.map((talk) => pastTalk(room, talk)));
  }
  return { element, update };
}

async function refresh() {
  try {
    const rooms = await call(address("v1/event"), secret);
    sessionStorage.setItem("secret", secret);
    if (offline || $("event").hidden) setText($("alert"), "");
    [$("entry").hidden, $("event").hidden, offline] = [true, false, false];
    for (const room of rooms) {
      if (!cards.has(room.room)) $("rooms").append(cards.set(room.room, newCard(room)).get(room.room).element);
      cards.get(room.room).update(room);
    }
  } catch (error) {
    offline = error.code !== "wrong_key";
    if (offline) return setText($("alert"), "The server cannot be reached. This page will keep trying.");
    setText($("alert"), secret && "That is not the server's secret.");
    [$("entry").hidden, $("event").hidden, secret] = [false, true, ""];
  }
}

submitted($("entry"), () => ((secret = $("secret").value.trim()), refresh()));
submitted($("opening"), () => ask(address("v1/rooms"), "POST", { name: $("name").value }));
refresh();
setInterval(() => secret && refresh(), REFRESH_MS);
