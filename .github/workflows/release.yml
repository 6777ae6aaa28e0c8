name: Release

# Publishing a release attaches the packages to it. A manual run only builds and tests them.
on:
  release:
    types: [published]
  workflow_dispatch:

permissions:
  contents: read

defaults:
  run:
    shell: bash

jobs:
  binary:
    strategy:
      matrix:
        include:
          # A binary needs a glibc as new as the one that it was linked to. These images have 2.28, from 2018.
          - { platform: linux-x64, runner: ubuntu-24.04, image: quay.io/pypa/manylinux_2_28_x86_64 }
          - { platform: linux-arm64, runner: ubuntu-24.04-arm, image: quay.io/pypa/manylinux_2_28_aarch64 }
          - { platform: darwin-arm64, runner: macos-15, image: "" }
          - { platform: darwin-x64, runner: macos-15-intel, image: "" }
    runs-on: ${{ matrix.runner }}
    container: ${{ matrix.image }}
    timeout-minutes: 60
    env:
      MACOSX_DEPLOYMENT_TARGET: "11.0"
    steps:
      - uses: actions/checkout@v5
      - uses: dtolnay/rust-toolchain@master
        with:
          toolchain: "1.95"
      - run: cargo build --release --locked --package reseal --bin reseal --features postgres
      - name: Check that the release is tagged with the binary's version
        if: github.event_name == 'release'
        run: |
          read -r _ version _ < <(target/release/reseal --version)
          if [ "$GITHUB_REF_NAME" != "v$version" ]; then
            echo "::error::The tag is $GITHUB_REF_NAME, but the binary's version is $version. Tag the release v$version."
            exit 1
          fi
      # An archive keeps the execute bits, which an artifact would lose.
      - run: tar -czf "reseal-cli-${{ matrix.platform }}.tar.gz" LICENSE-APACHE LICENSE-MIT -C target/release reseal
      - uses: actions/upload-artifact@v4
        with:
          name: binary-${{ matrix.platform }}
          path: reseal-cli-*.tar.gz
          if-no-files-found: error

  packages:
    needs: binary
    runs-on: ubuntu-24.04
    timeout-minutes: 20
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      - uses: actions/setup-node@v5
        with:
          node-version: 20
      - uses: actions/download-artifact@v5
        with:
          pattern: binary-*
          merge-multiple: true
          path: dist
      - name: Build the packages
        run: |
          for archive in dist/reseal-cli-*.tar.gz; do
            folder=binaries/$(basename "$archive" .tar.gz)
            mkdir -p "$folder"
            tar -xzf "$archive" -C "$folder"
          done
          guest-abi/packaging/build.sh --out dist binaries/*/reseal
          # On any other platform pip takes this wheel, which has the in-memory API and no binary.
          python -m pip wheel --no-deps --wheel-dir dist ./guest-abi/python
          cd dist
          sha256sum reseal-* >SHA256SUMS
      - uses: actions/upload-artifact@v4
        with:
          name: packages
          path: dist
          if-no-files-found: error

  # Installs the very files that will be attached, and makes a durable payment with each.
  smoke-test:
    needs: packages
    strategy:
      fail-fast: false
      matrix:
        runner: [ubuntu-24.04, ubuntu-24.04-arm, macos-15, macos-15-intel]
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 20
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      - uses: actions/setup-node@v5
        with:
          node-version: 20
      - uses: actions/download-artifact@v5
        with:
          name: packages
          path: dist
      - run: guest-abi/packaging/check.sh
        env:
          RESEAL_PACKAGES: dist

  attach:
    if: github.event_name == 'release'
    needs: smoke-test
    runs-on: ubuntu-24.04
    timeout-minutes: 10
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v5
        with:
          name: packages
          path: dist
      - run: gh release upload "$GITHUB_REF_NAME" dist/* --repo "$GITHUB_REPOSITORY" --clobber
        env:
          GH_TOKEN: ${{ github.token }}
