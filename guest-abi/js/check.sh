#!/usr/bin/env bash
# Installs the development tools, then lints, type-checks and tests the package and its example.
#
#   RESEAL_BIN=PATH   the CLI, for durable runs and the tests that hand runs to it; without it those are skipped
set -euo pipefail
[ -z "${RESEAL_BIN:-}" ] || source "$(dirname "$0")/../../host/tests/command.sh"
cd "$(dirname "$0")"

npm ci --no-audit --no-fund
PATH=$PWD/node_modules/.bin:$PATH

# A copy of the example inside this folder gets the package's settings and dependencies.
example=$(mktemp -d example.XXXXXX)
trap 'rm -r "$example"' EXIT
cp ../../examples/durable/vercel-ai/*.js "$example"

eslint --max-warnings 0 .
prettier --check ./*.js src test "$example"
# Copies the guest in, and checks the source's types as it writes their declarations.
npm run build
tsc --ignoreConfig --noEmit --strict --allowJs --checkJs --module nodenext --types node "$example"/*.js
node --test --test-concurrency=2 --test-reporter=spec test/*.test.js test/*/*.test.js
