"""Runs the real binary against a mock."""

import json
import os
import subprocess

from providers.common import KEY, MODEL

RESEAL_BIN = os.environ.get("RESEAL_BIN")
ITEM = {"type": "object", "properties": {"item": {"type": "string"}}, "required": ["item"]}


def tool(name, schema, script="cat"):
    """The TOML of a tool. By default, its result is its arguments."""
    return f"""
        [[tools]]
        name = "{name}"
        description = "A tool of the shop."
        effect = "read"
        command = ["sh", "-c", "{script}"]
        parameters = '{json.dumps(schema)}'
    """


TOOLS = tool("stock", ITEM) + tool("price", ITEM, "echo The till is down. >&2; exit 1")


class Agent:
    """An agent file whose model is a mock. All the agents in one folder work on the same run."""

    def __init__(self, folder, server, top="", model="", tools=TOOLS):
        self.folder = folder
        self.server = server
        self.file = folder / f"{server.provider.name}.toml"
        # A run seals the counts of cached tokens only if they have a price.
        self.file.write_text(f"""
            prompt = "You look after a shop."
            memory = false
            {top}

            [model]
            provider = "{server.provider.name}"
            name = "{MODEL}"
            base_url = "{server.base_url}"
            api_key_env = "MOCK_KEY"
            price = {{ input = 2, output = 8, cache_read = 0.2, cache_write = 2.5 }}
            {model}
            {tools}
        """)

    def reseal(self, *arguments):
        command = [RESEAL_BIN, "--store", "store", "--json", *arguments]
        environment = os.environ | {"MOCK_KEY": KEY}
        done = subprocess.run(command, cwd=self.folder, env=environment, capture_output=True, text=True, timeout=120)
        assert done.returncode == 0, done.stdout + done.stderr
        return json.loads(done.stdout)

    def run(self, *replies, options=()):
        return self.converse(["run", self.file, "What is in stock?", "--name", "shop", *options], replies)

    def send(self, *replies):
        return self.converse(["send", "shop", "And now?"], replies)

    def converse(self, arguments, replies):
        """Runs a command that must use up the replies. Returns its requests' bodies, once the SDK's types take each."""
        earlier = len(self.server.requests)
        self.server.replies += replies
        assert self.reseal(*arguments)["state"] == "finished"
        bodies = [request.body for request in self.server.requests[earlier:]]
        assert len(bodies) == len(replies)
        for body in bodies:
            self.server.provider.check_request(body)
        return bodies
