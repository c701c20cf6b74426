// Playing a recording into the room. The talk's clock follows it, so the subtitles fit the file.

import { $, setText } from "./dom.js";

const PLACE = "simultrans-recording";
const clock = (seconds) => `${Math.floor(seconds / 60)}:${String(Math.floor(seconds % 60)).padStart(2, "0")}`;

// `talk` names the room's current talk. Returns what draws the player's controls.
export function setUpRecording(sound, talk) {
  const player = new Audio();
  // A page cannot keep a file over a reload, but it keeps the place in it.
  let place = JSON.parse(sessionStorage.getItem(PLACE));
  let file = null;
  let node, loudness;

  async function open(context) {
    if (!node) {
      node = context.createMediaElementSource(player);
      loudness = node.connect(context.createGain());
      loudness.connect(context.destination);
      $("aloud").onchange();
    }
    const resumes = player.currentTime > 0;
    await player.play().catch(() => {
      throw new Error(`This browser cannot play ${file.name}. Try a WAV, MP3 or MP4 file.`);
    });
    return { name: file.name, node, resumes, release: () => player.pause() };
  }

  const isPlaying = () => sound.state().kind === "recording";
  const isOwn = () => place?.talk === talk();
  $("aloud").onchange = () => loudness && (loudness.gain.value = $("aloud").checked ? 1 : 0);
  $("play").onclick = () => (isPlaying() ? sound.stop() : sound.start("recording", open));
  player.onpause = () => isPlaying() && sound.state().name && player.paused && sound.stop();
  player.ontimeupdate = () => {
    if (!isPlaying() && !player.ended) return;
    place = player.ended ? null : { talk: talk(), name: file.name, time: player.currentTime };
    sessionStorage.setItem(PLACE, JSON.stringify(place));
  };
  $("recording").onchange = ({ target }) => {
    sound.stop();
    [file] = target.files;
    target.value = "";
    URL.revokeObjectURL(player.src);
    player.src = URL.createObjectURL(file);
    player.currentTime = isOwn() && place.name === file.name ? place.time : 0;
    sound.start("recording", open);
  };

  return () => {
    const canGoOn = Boolean(file) && (isPlaying() || (isOwn() && place.name === file.name));
    $("player").hidden = !canGoOn;
    setText($("play"), isPlaying() ? "Pause the recording" : "Go on playing");
    if (canGoOn) setText($("playing"), `${file.name}, ${clock(player.currentTime)}`);
    else setText($("playing"), isOwn() ? `Choose ${place.name} again to go on from ${clock(place.time)}.` : "");
  };
}
