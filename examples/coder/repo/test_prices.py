"""Tests of prices.py. The second fails until the agent has fixed that file."""

import unittest

import prices


class MedianTest(unittest.TestCase):
    def test_odd_count(self) -> None:
        self.assertEqual(prices.median([5, 1, 3]), 3)

    def test_even_count(self) -> None:
        self.assertEqual(prices.median([4, 1, 3, 2]), 2.5)
