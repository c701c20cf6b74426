// One room on the organiser's page. `draw` makes all of it from the room and the talk that is chosen.

import { captions, keepPlace } from "./captions.js";
import { $, drawIfChanged, languageOptions, make, onSubmit, setText, showState } from "./dom.js";
import { editButtons } from "./editing.js";
import { apiOf, call, downloads } from "./room.js";
import { follow } from "./transcript.js";

const SERVICES = { zoom: "Zoom", youtube: "YouTube" };
const nameOf = ({ talk, title }) => title || `Talk ${talk}`;

function listed(talk) {
  const when = new Date(1000 * talk.began).toLocaleString([], { dateStyle: "medium", timeStyle: "short" });
  return `${nameOf(talk)} · ${talk.state === "ended" ? when : "now"}`;
}

function outputText(service, { state, problem, host, language, sent, skipped, behind }) {
  return `${SERVICES[service]} (${host}, ${language}): ${state}. ${problem} ${sent} sent, ${skipped} words skipped, ${behind.toFixed(1)} s behind.`;
}

export function roomCard(first, { ask, warn, secret }) {
  const element = $("room").content.firstElementChild.cloneNode(true);
  const part = (name) => element.querySelector(`.${name}`);
  const api = apiOf(first.room);
  const restore = keepPlace(part("preview"), { holdUnderPointer: true });
  const drawCaptions = captions(part("captions"), first.source.code, editButtons(() => ({ room, key: secret() }), warn));
  let room = first;
  let chosen = null; // A talk's number. Without one it is the latest that has begun.
  let reading = ""; // What the captions follow.
  let link;

  const talks = () => room.talks.filter((talk) => talk.words || talk.talk === room.talk);
  const shownTalk = () => talks().find(({ talk }) => talk === chosen) ?? talks().findLast(({ words }) => words) ?? talks().at(-1);

  function drawTalks() {
    const talk = shownTalk();
    const language = part("language").value;
    const over = talk.state === "ended";
    const choices = talks().reverse().map((each) => [each.talk, listed(each)]);
    drawIfChanged(part("talks"), choices, () => choices.map(([value, name]) => make("option", { value }, name)));
    part("talks").value = talk.talk;
    drawIfChanged(part("downloads"), [talk.talk, language, over], () => [
      make("span", {}, "Live:", ...downloads(room.room, talk.talk, language)),
      over ? make("span", {}, "Clean:", ...downloads(room.room, talk.talk, language, { version: "clean" })) : "",
    ]);
    part("delete").hidden = !over || !talk.words;
    const wanted = part("reading").open ? `${talk.talk} ${language}` : "";
    if (wanted === reading) return;
    reading = wanted;
    link?.close();
    if (!wanted) return drawCaptions({ lines: new Map() });
    link = follow(room.room, language, { talk: talk.talk, screen: true }, (view) => {
      drawCaptions(view);
      restore(view.talk);
    });
  }

  function drawOutputs() {
    const services = Object.keys(room.outputs);
    const stop = (service) => make("button", { onclick: () => ask(`${api}/outputs/${service}`, "DELETE") }, "Stop");
    drawIfChanged(part("outputs"), services, () => services.map((service) => make("p", { className: "row" }, make("span"), stop(service))));
    services.forEach((service, place) => {
      const text = part("outputs").children[place].firstChild;
      setText(text, outputText(service, room.outputs[service]));
      text.className = room.outputs[service].problem ? "danger" : "";
    });
  }

  function draw(latest = room) {
    room = latest;
    setText(part("name"), room.name || `Room ${room.room.slice(0, 6)}`);
    element.setAttribute("aria-label", part("name").textContent);
    showState(part("badge"), { state: room.state === "ended" ? "closed" : room.state });
    setText(part("activity"), room.state === "ended" ? "" : `${room.delay.toFixed(1)} s behind · ${room.listeners} listening`);
    setText(part("warning"), [room.warning, room.unsaved && `Not being saved: ${room.unsaved}.`].filter(Boolean).join(" "));
    setText(part("current"), room.over ? "a break" : nameOf(room));
    part("end").hidden = room.over || room.state === "waiting";
    for (const page of ["speaker", "audience", "overlay", "poster"]) part(`${page}-link`).href = room[page];
    for (const each of element.querySelectorAll(".open")) each.hidden = room.state === "ended";
    drawOutputs();
    drawTalks();
  }

  function onClick(name, question, request) {
    part(name).onclick = () => {
      const asked = request();
      if (confirm(question())) ask(...asked);
    };
  }
  onClick("end", () => `End "${nameOf(room)}"?`, () => [`${api}/talks/${room.talk}/end`, "POST"]);
  onClick("delete", () => `Delete "${nameOf(shownTalk())}" and its transcripts for good?`, () => [`${api}/talks/${shownTalk().talk}`, "DELETE"]);
  onClick("new-key", () => "Make a new speaker's link? Whoever has the old one is cut off.", () => [`${api}/key`, "POST"]);
  onClick("new-link", () => "Make a new link for the audience? Phones, overlays and printed posters need the new one.", () => [`${api}/link`, "POST"]);
  onClick("close", () => "Close the room? Its links and its QR code will take no more talks.", () => [api, "DELETE"]);
  onSubmit(part("renaming"), ({ name }) => ask(api, "PATCH", { name }));
  onSubmit(part("sending"), ({ service, ...fields }) => ask(`${api}/outputs/${service}`, "PUT", fields));
  onSubmit(part("next"), async ({ title, context }) => {
    const current = (await call(`${api}/talks`, secret()).catch(() => room.talks)).at(-1);
    const about = { title, context: context || null };
    // A talk in which nothing has been said is only renamed.
    if (!current.words && !["live", "ended"].includes(current.state)) return ask(`${api}/talks/${current.talk}`, "PATCH", about);
    const agreed = current.state === "ended" || confirm(`End "${nameOf(current)}" and start the next talk?`);
    return agreed && ask(`${api}/talks`, "POST", about);
  });
  part("sending").elements.language.append(...languageOptions(room.readable));
  part("language").append(...languageOptions(room.readable));
  part("language").onchange = part("reading").ontoggle = () => draw();
  part("talks").onchange = () => {
    chosen = Number(part("talks").value);
    draw();
  };

  return {
    element,
    draw,
    remove() {
      link?.close();
      element.remove();
    },
  };
}
