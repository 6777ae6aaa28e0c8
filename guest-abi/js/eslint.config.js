import js from "@eslint/js";
import globals from "globals";

// check.sh also runs this from host/viewer, where `reseal` is a link to src.
export default [
  { ignores: ["types/", "reseal/"] },
  js.configs.recommended,
  {
    languageOptions: { globals: globals.browser },
    rules: {
      eqeqeq: "error",
      "no-eval": "error",
      "no-implied-eval": "error",
      "no-var": "error",
      "prefer-const": "error",
      "no-restricted-properties": [
        "error",
        ...["innerHTML", "outerHTML", "insertAdjacentHTML"].map((property) => ({
          property,
          message: "Text from a run must stay text.",
        })),
      ],
    },
  },
  { files: ["test/**"], languageOptions: { globals: globals.node } },
];
