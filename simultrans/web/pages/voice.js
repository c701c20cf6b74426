// Captions aloud: in phrases, as word by word would chop every sentence up.
// A phrase has its `text`, and the `talk` and `line` that it is of.

const PHRASE_END = /[.,;:!?。，、！？؟،।]["”“»]?\s*$/;
const PHRASE_MS = 1500;
const LONGEST_PHRASE = 90;
const FASTEST = 1.8;
const CHARACTERS_FOR_FASTEST = 240;
const MOST_WAITING = 800;
const SPARE_MS = 3000; // With these two, how long a phrase may take before it counts as said.
const MS_PER_CHARACTER = 250;

export function phrases(deliver) {
  let held = null;
  let timer;
  const flush = () => {
    if (held?.text.trim()) deliver({ ...held, text: held.text.trim() });
    held = null;
  };
  return {
    add({ talk, line, text }) {
      if (held?.talk !== talk || held?.line !== line) flush();
      for (const word of text.match(/[^\s。，、！？]*[\s。，、！？]?/g)) {
        held = { talk, line, text: (held?.text ?? "") + word };
        if (PHRASE_END.test(held.text) || held.text.length > LONGEST_PHRASE) flush();
      }
      clearTimeout(timer);
      timer = setTimeout(flush, PHRASE_MS);
    },
    drop(isUnwanted) {
      if (held && isUnwanted(held)) held = null;
    },
  };
}

// Phones call Norwegian "nb", and Android writes a tag with an underscore.
const tidy = (tag) => tag.toLowerCase().replaceAll("_", "-").replace(/^no\b/, "nb");
export const languageOf = (tag) => tidy(tag).split("-")[0];

// The device's own voice for a language, if it has one.
export function voiceFor(language) {
  const voices = window.speechSynthesis?.getVoices() ?? [];
  const own = voices.filter(({ lang }) => languageOf(lang) === languageOf(language));
  const wanted = [language, ...navigator.languages].map(tidy);
  const rank = (voice) => 4 * wanted.includes(tidy(voice.lang)) + 2 * voice.localService + voice.default;
  return own.sort((a, b) => rank(b) - rank(a))[0];
}

// One phrase at a time, so that each one's speed can follow what is waiting.
export function speaker(voice) {
  let waiting = [];
  let current = null;
  let utterance, timer;
  const behind = () => waiting.reduce((sum, { text }) => sum + text.length, 0);

  function next() {
    clearTimeout(timer);
    if (utterance) utterance.onend = utterance.onerror = null;
    while (waiting.length > 1 && behind() > MOST_WAITING) waiting.shift();
    current = waiting.shift();
    if (!current) return;
    const rate = 1 + (FASTEST - 1) * Math.min(behind() / CHARACTERS_FOR_FASTEST, 1);
    utterance = new SpeechSynthesisUtterance(current.text);
    Object.assign(utterance, { voice, lang: voice.lang.replaceAll("_", "-"), rate, onend: next, onerror: next });
    timer = setTimeout(skip, SPARE_MS + MS_PER_CHARACTER * current.text.length); // A phone may never say that it is done.
    speechSynthesis.speak(utterance);
  }

  function skip() {
    utterance.onend = utterance.onerror = null;
    speechSynthesis.cancel();
    next();
  }

  return {
    say(phrase) {
      waiting.push(phrase);
      if (current) return;
      current = phrase; // It starts once all that came together is waiting.
      queueMicrotask(next);
    },
    drop(isUnwanted) {
      waiting = waiting.filter((phrase) => !isUnwanted(phrase));
      if (current && isUnwanted(current) && utterance?.onend) skip();
    },
  };
}
