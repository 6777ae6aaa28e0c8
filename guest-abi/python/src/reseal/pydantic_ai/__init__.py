"""Makes a Pydantic AI agent durable.

agent = Agent("openai:gpt-5.2", tools=[stock, pay], capabilities=[reseal.pydantic_ai.Durability()])
with reseal.durable("order-17", ask=["pay"], effects={"stock": "read"}):
    result = agent.run_sync("Pay the baker.")
"""

try:
    from ._capability import Durability
except ImportError as error:
    if (error.name or "").partition(".")[0] not in ("pydantic", "pydantic_core", "pydantic_ai"):
        raise
    advice = "install one with `pip install 'reseal[pydantic-ai]'`"
    raise ImportError(f"reseal.pydantic_ai needs a supported release of Pydantic AI ({error}); {advice}") from error

__all__ = ["Durability"]
