"""Pays once, after approval. It prints `waiting`, or the payment's result."""

import reseal


@reseal.step
def pay(cents: int) -> str:
    with open("payments.txt", "a") as payments:
        print(cents, file=payments)
    return f"paid {cents}"


try:
    with reseal.durable("order-17", ask=["pay"]):
        print(pay(500))
except reseal.Waiting:
    print("waiting")
