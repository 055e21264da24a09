import js from '@eslint/js';
import { defineConfig } from 'eslint/config';
import globals from 'globals';
import typescript from 'typescript-eslint';

export default defineConfig(
  { ignores: ['target', 'www/dist', 'www/site', 'www/wasm', 'examples/js/extension/www'] },
  js.configs.recommended,
  // Browser tests hold code that runs in the page.
  { files: ['**/*.js'], languageOptions: { globals: { ...globals.node, ...globals.browser } } },
  { files: ['examples/js/extension/*.js'], languageOptions: { globals: globals.webextensions } },
  {
    files: ['**/*.ts'],
    extends: [typescript.configs.strictTypeChecked],
    languageOptions: { parserOptions: { projectService: true } },
  },
);
