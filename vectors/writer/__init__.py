"""Writes `vectors/format-2`: a release's stores and bundles, and what its commands say of them."""
