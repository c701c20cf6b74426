const js = require("@eslint/js");
const globals = require("globals");

module.exports = [
  js.configs.recommended,
  {
    languageOptions: { globals: { ...globals.browser, ...globals.audioWorklet } },
    rules: { eqeqeq: "error", "no-shadow": "error", "prefer-const": "error" },
  },
];
