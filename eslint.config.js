import js from "@eslint/js";
import globals from "globals";

const markupSinks = ["innerHTML", "outerHTML", "insertAdjacentHTML"].map((property) => ({
  property,
  message: "Traced text must stay text: build nodes instead.",
}));

export default [
  js.configs.recommended,
  { languageOptions: { globals: globals.browser }, rules: { eqeqeq: "error", "no-var": "error", "prefer-const": "error" } },
  { files: ["crates/ui/assets/*.js"], rules: { "no-restricted-properties": ["error", ...markupSinks] } },
  { files: ["tests/**/*.js", "bench/*.js", "scripts/screenshot"], languageOptions: { globals: globals.node } },
];
