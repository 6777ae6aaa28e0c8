export { default } from "../../guest-abi/js/eslint.config.js";
