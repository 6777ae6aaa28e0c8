import js from "@eslint/js";
import globals from "globals";

// host/viewer uses these rules too.
export default [
  { ignores: ["types/"] },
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
  {
    files: ["src/durable/**", "src/ai/**", "test/**", "example.*/**", "build.js"],
    languageOptions: { globals: globals.node },
  },
];
