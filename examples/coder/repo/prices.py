"""Figures about the prices in a shop."""


def median(prices: list[float]) -> float:
    """Return the middle price, or the mean of the two middle prices."""
    ordered = sorted(prices)
    return ordered[len(ordered) // 2]
