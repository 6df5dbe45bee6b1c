import js from '@eslint/js';
import globals from 'globals';

export default [
  { ignores: ['target'] },
  js.configs.recommended,
  { files: ['crates/script/js/**'], languageOptions: { sourceType: 'script' } },
  { files: ['crates/browser/js/**', 'crates/console/js/**'], languageOptions: { globals: globals.browser } },
  { files: ['bench/**/*.mjs'], languageOptions: { globals: globals.node } },
  { files: ['bench/**/*.js'], languageOptions: { sourceType: 'commonjs', globals: globals.node } },
];
