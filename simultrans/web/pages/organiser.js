// The organiser's page: the secret, and a card for each room.

import { roomCard } from "./card.js";
import { $, alerts, make, onSubmit, setText } from "./dom.js";
import { address, call } from "./room.js";

const REFRESH_MS = 1500;
const cards = new Map(); // By the room's id.
const warn = alerts($("alert"));
// The secret leaves the address bar, as this page may well be shown on a projector.
let secret = location.hash.slice(1) || sessionStorage.getItem("secret") || "";
history.replaceState(null, "", location.pathname);
let asked = 0;
let answered = 0; // An answer that a later one has overtaken is dropped.

// Returns whether the server did it.
async function ask(url, method, body) {
  try {
    await call(url, secret, method, body);
    warn("");
    await refresh();
    return true;
  } catch (error) {
    warn(error.message);
    return false;
  }
}

function draw(rooms) {
  for (const [id, card] of cards) {
    if (rooms.some(({ room }) => room === id)) continue;
    card.remove();
    cards.delete(id);
  }
  rooms.forEach((room, place) => {
    if (!cards.has(room.room)) cards.set(room.room, roomCard(room, { ask, warn, secret: () => secret }));
    const card = cards.get(room.room);
    const there = $("rooms").children[place] ?? null;
    if (there !== card.element) $("rooms").insertBefore(card.element, there);
    card.draw(room);
  });
}

async function refresh() {
  const own = ++asked;
  let rooms, failure;
  try {
    rooms = await call(address("v1/event"), secret);
  } catch (error) {
    failure = error;
  }
  if (own < answered) return;
  answered = own;
  const refused = failure?.code === "wrong_key";
  setText($("warning"), failure && !refused ? "The server cannot be reached. This page will keep trying." : "");
  if (failure && !refused) return;
  if (refused || $("event").hidden) warn(refused && secret ? "That is not the server's secret." : "");
  if (refused) secret = "";
  sessionStorage.setItem("secret", secret);
  $("entry").hidden = !refused;
  $("event").hidden = refused;
  draw(rooms ?? []);
}

// A plain link could not carry the secret.
$("archive").onclick = async () => {
  $("archive").disabled = true;
  try {
    const response = await fetch(address("v1/event/transcripts.zip"), { headers: { authorization: `Bearer ${secret}` } });
    if (!response.ok) throw new Error((await response.json()).message);
    const href = URL.createObjectURL(await response.blob());
    make("a", { href, download: response.headers.get("content-disposition").split('"')[1] }).click();
  } catch (error) {
    warn(`The transcripts could not be downloaded. ${error.message}`);
  }
  $("archive").disabled = false;
};
onSubmit($("entry"), () => {
  secret = $("secret").value.trim();
  return refresh();
});
onSubmit($("opening"), () => ask(address("v1/rooms"), "POST", { name: $("name").value }));
refresh();
setInterval(() => secret && refresh(), REFRESH_MS);
