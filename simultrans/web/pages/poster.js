import { $ } from "./dom.js";
import { apiOf, describeRoom } from "./room.js";
import { wordsFor } from "./words.js";

$("print").onclick = () => print();
try {
  const room = await describeRoom();
  $("name").textContent = room.name;
  $("headings").textContent = [...new Set(room.readable.map(({ code }) => wordsFor(code)[1].heading))].join(" · ");
  $("languages").textContent = room.readable.map(({ name }) => name).join(" · ");
  $("link").textContent = room.audience;
  $("qr").src = `${apiOf(room.room)}/qr.svg`;
  $("local").hidden = !/^(localhost|127\.[\d.]+|\[::1\])$/.test(new URL(room.audience).hostname);
} catch (error) {
  $("name").textContent = error.message;
}
