import js from "@eslint/js";
import { defineConfig } from "eslint/config";
import typescript from "typescript-eslint";

export default defineConfig({ ignores: ["build"] }, js.configs.recommended, {
  files: ["*.ts"],
  extends: [typescript.configs.strictTypeChecked],
  languageOptions: { parserOptions: { projectService: true } },
});
