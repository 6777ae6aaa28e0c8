"""Makes an agent from LangChain's `create_agent` crash-safe.

    agent = create_agent(model, tools, middleware=[reseal.langchain.Middleware()])
    with reseal.durable("order-17"):
        agent.invoke({"messages": "Pay the baker."})

Outside a `durable` or `replaying` block, the agent behaves as it does without the middleware.
"""

from importlib.util import find_spec

if find_spec("langchain") is None:
    raise ImportError("reseal.langchain needs LangChain; run `pip install 'reseal[langchain]'`", name="langchain")

from ._middleware import Middleware
from ._model import wrap

__all__ = ["Middleware", "wrap"]
