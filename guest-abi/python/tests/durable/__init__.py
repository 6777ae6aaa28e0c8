"""Tests of durable blocks, against the real binary and with no framework."""
