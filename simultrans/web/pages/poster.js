import { $, api, describeRoom } from "./room.js";
import { wordsFor } from "./words.js";

$("print").onclick = () => print();
try {
  const room = await describeRoom();
  $("name").textContent = room.name;
  $("headings").textContent = [...new Set(room.readable.map(({ code }) => wordsFor(code)[1].heading))].join(" · ");
  $("languages").textContent = room.readable.map(({ name }) => name).join(" · ");
  $("link").textContent = room.audience;
  $("qr").src = `${api}/qr.svg`;
} catch (error) {
  $("name").textContent = error.message;
}
