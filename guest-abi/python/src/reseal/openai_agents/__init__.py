"""Makes agents of the OpenAI Agents SDK durable.

    agent = reseal.openai_agents.wrap(agent)
    with reseal.durable("order-17", ask=["pay"], effects={"stock": "read"}):
        result = Runner.run_sync(agent, "Pay the baker.")

Model requests, local tools and the history of a session are recorded. Hooks, guardrail functions and `on_handoff`
callbacks are the program's own code, so they run at every start. Put their side effects in a `reseal.step`.

A tool whose result is sealed does not run again, so a change that it made to the run's `context` is not made again
either. Return such a value from the tool, and store it from an `on_tool_end` hook.

Inside a block, input guardrails finish before the model is asked, as they do with `run_in_parallel=False`.

With a `session` or a `conversation_id`, give each turn's block a name of its own. The new turn's messages do not show
that it follows the last one, so under the same name it is taken to be a restart of that turn.
"""

from typing import Any, TypeVar

try:
    from agents import Agent
except ModuleNotFoundError as error:
    if error.name != "agents":
        raise
    advice = "run `pip install 'reseal[openai-agents]'`"
    raise ModuleNotFoundError(f"reseal.openai_agents needs the OpenAI Agents SDK; {advice}", name="agents") from None

from ._hooks import install_hooks

__all__ = ["wrap"]

AgentT = TypeVar("AgentT", bound=Agent[Any])


def wrap(agent: AgentT) -> AgentT:
    """Makes an agent durable inside `durable` and `replaying` blocks, and returns the same agent, unchanged.

    The first call adds hooks to the SDK's runner, which do nothing outside a block. Inside one they record every agent
    that runs, and not only this one. So no hand-off, clone, guardrail's agent or `result.last_agent` can run a tool
    without its gate.
    """
    if not isinstance(agent, Agent):
        raise TypeError(f"wrap() takes an agents.Agent, but it was given a {type(agent).__name__}")
    install_hooks()
    return agent
