// The recommended rules, from ESLint's own list. tsc finds undefined names in the sources, with their types.
import { createRequire } from "node:module";
import process from "node:process";
import { realpathSync } from "node:fs";

const { builtinRules } = createRequire(realpathSync(process.argv[1]))("eslint/use-at-your-own-risk");
const recommended = [...builtinRules].filter(([, rule]) => rule.meta.docs.recommended);

export default [
  { ignores: ["build/", ".venv/"] },
  {
    rules: {
      ...Object.fromEntries(recommended.map(([name]) => [name, "error"])),
      "no-undef": "off",
      "no-control-regex": "off", // Text from models is searched for just those.
      "no-var": "error",
      "prefer-const": "error",
      eqeqeq: "error",
    },
  },
];
