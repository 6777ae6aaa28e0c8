#!/usr/bin/env bash
# Lints, type-checks and tests the page of `reseal view` and the console of `reseal serve`. Fails if built/ is stale.
#
#   RESEAL_BIN=PATH    the CLI, which writes and serves the pages under test; without it they are skipped
#   CHROMIUM=PATH      the browser, if it is not `chromium` on PATH; without one they are skipped
#   FIREFOX=PATH       Firefox, if it is not `firefox-esr` or `firefox` on PATH; without it the smoke tests are skipped
#   SCREENSHOTS=DIR    keep pictures of the pages there
set -euo pipefail
[ -z "${RESEAL_BIN:-}" ] || source "$(dirname "$0")/../tests/command.sh"
[ -z "${SCREENSHOTS:-}" ] || SCREENSHOTS=$(realpath -m "$SCREENSHOTS")
cd "$(dirname "$0")"

# The page is built from the package's source, and is checked with the package's tools.
package=$PWD/../../guest-abi/js
(cd "$package" && npm ci --no-audit --no-fund && npm run build)
npm ci --no-audit --no-fund --ignore-scripts
PATH=$package/node_modules/.bin:$PATH

eslint --max-warnings 0 .
prettier --check ./*.js src test console/*.js console/src console/test
tsc
node build.js --check
node console/build.js --check
node --test --test-concurrency=2 --test-reporter=spec test/*.test.js
# These spend much of their time waiting for a page to update itself.
node --test --test-concurrency=3 --test-reporter=spec console/test/*.test.js
