// Captions aloud: in phrases, as word by word would chop every sentence up.

const PHRASE_END = /[.,;:!?。，、！？؟،।]["”“»]?$/, PHRASE_MS = 1500, LONGEST_PHRASE = 90;
const FASTEST = 1.8, CHARACTERS_FOR_FASTEST = 240, MOST_WAITING = 800;

// Returns what to give each piece of text to. With none, it forgets what it holds.
export function phrases(deliver) {
  let held = "", timer;
  const flush = () => {
    if (held.trim()) deliver(held.trim());
    held = "";
  };
  return (text) => {
    clearTimeout(timer);
    held = text === undefined ? "" : held + text;
    if (PHRASE_END.test(held) || held.length > LONGEST_PHRASE) flush();
    else timer = setTimeout(flush, PHRASE_MS);
  };
}

// The device's own voice for a language, if it has one.
export function voiceFor(language) {
  const voices = window.speechSynthesis?.getVoices() ?? [];
  const own = voices.filter(({ lang }) => lang.split(/[-_]/)[0] === language.split("-")[0]);
  const rank = (voice) => 4 * navigator.languages.includes(voice.lang) + 2 * voice.localService + voice.default;
  return own.sort((a, b) => rank(b) - rank(a))[0];
}

// One phrase at a time, so that each one's speed can follow what is waiting.
export function speaker(voice) {
  let waiting = [], current = null;
  const behind = () => waiting.join("").length;
  const next = () => {
    while (waiting.length > 1 && behind() > MOST_WAITING) waiting.shift();
    if (!(current = waiting.length ? new SpeechSynthesisUtterance(waiting.shift()) : null)) return;
    const rate = 1 + (FASTEST - 1) * Math.min(behind() / CHARACTERS_FOR_FASTEST, 1);
    speechSynthesis.speak(Object.assign(current, { voice, lang: voice.lang, rate, onend: next, onerror: next }));
  };
  return {
    say(phrase) {
      waiting.push(phrase);
      if (!current) next();
    },
    stop() {
      if (current) current.onend = current.onerror = null;
      [waiting, current] = [[], null];
      speechSynthesis.cancel();
    },
  };
}
