#!/usr/bin/env bash
# Installs the development tools, then lints, type-checks and tests the package.
#
#   RESEAL_BIN=PATH   the CLI, for the tests that hand runs to it and back; without it they are skipped
set -euo pipefail
[ -z "${RESEAL_BIN:-}" ] || RESEAL_BIN=$(realpath "$RESEAL_BIN")
cd "$(dirname "$0")"

npm ci --no-audit --no-fund
PATH=$PWD/node_modules/.bin:$PATH

eslint --max-warnings 0 .
prettier --check ./*.js src test
# Copies the guest in, and checks the source's types as it writes their declarations.
npm run build
node --test --test-reporter=spec test/*.test.js
