// The audience's page in its reader's language. To add one, translate every entry of `en`.

const WORDS = {
  en: {
    heading: "Live captions", captions: "Captions", language: "Language", options: "Options", listen: "Listen", stop: "Stop",
    original: "Show the original", draft: "Show words that may still change", size: "Text size", colours: "Colours",
    device: "As the device", light: "Light", dark: "Dark", download: "Download", text: "Text", now: "The current one",
    talk: "Talk", clean: "Subtitles", latest: "Back to the latest", soon: "The captions will appear here when the speaker starts.",
    nothing: "There are no captions to show.", noVoice: "This device has no voice for this language.",
    keepAwake: "Keep the screen on. The voice stops when it goes dark.",
    no_room: "There is no such room. Ask for the link.", too_many_listeners: "The server is full. This page will keep trying.",
    connecting: "Connecting", waiting: "Waiting", live: "Live", paused: "Paused", ended: "Ended", lost: "Reconnecting", closed: "Closed",
  },
  de: {
    heading: "Live-Untertitel", captions: "Untertitel", language: "Sprache", options: "Optionen", listen: "Anhören", stop: "Stopp",
    original: "Original anzeigen", draft: "Vorläufige Wörter anzeigen", size: "Schriftgröße", colours: "Farben",
    device: "Wie das Gerät", light: "Hell", dark: "Dunkel", download: "Herunterladen", text: "Text", now: "Der aktuelle",
    talk: "Vortrag", clean: "Untertitel", latest: "Zum Neuesten", soon: "Die Untertitel erscheinen hier, sobald der Vortrag beginnt.",
    nothing: "Es gibt keine Untertitel.", noVoice: "Dieses Gerät hat keine Stimme für diese Sprache.",
    keepAwake: "Lassen Sie den Bildschirm an. Die Stimme verstummt, wenn er ausgeht.",
    no_room: "Diesen Raum gibt es nicht. Bitte fragen Sie nach dem Link.", too_many_listeners: "Der Server ist voll. Diese Seite versucht es weiter.",
    connecting: "Verbinden", waiting: "Warten", live: "Live", paused: "Pause", ended: "Beendet", lost: "Neu verbinden", closed: "Geschlossen",
  },
  fr: {
    heading: "Sous-titres en direct", captions: "Sous-titres", language: "Langue", options: "Options", listen: "Écouter", stop: "Arrêter",
    original: "Afficher l’original", draft: "Afficher les mots provisoires", size: "Taille du texte", colours: "Couleurs",
    device: "Comme l’appareil", light: "Clair", dark: "Sombre", download: "Télécharger", text: "Texte", now: "En cours",
    talk: "Exposé", clean: "Sous-titres", latest: "Revenir au direct", soon: "Les sous-titres s’afficheront ici dès le début de l’exposé.",
    nothing: "Il n’y a pas de sous-titres.", noVoice: "Cet appareil n’a pas de voix pour cette langue.",
    keepAwake: "Gardez l’écran allumé. La voix s’arrête quand il s’éteint.",
    no_room: "Cette salle n’existe pas. Demandez le lien.", too_many_listeners: "Le serveur est plein. Cette page va réessayer.",
    connecting: "Connexion", waiting: "En attente", live: "En direct", paused: "En pause", ended: "Terminé", lost: "Reconnexion", closed: "Fermé",
  },
};

// The first of these languages that the page has, and its words.
export function wordsFor(...languages) {
  const code = languages.map((tag) => tag?.split("-")[0]).find((each) => Object.keys(WORDS).includes(each)) ?? "en";
  return [code, WORDS[code]];
}
