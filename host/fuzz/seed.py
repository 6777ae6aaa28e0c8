"""Writes a first corpus for each target into a folder, from the project's own vectors and examples.

Usage: seed.py FIXTURES CORPUS, where FIXTURES is the folder that fixtures.sh filled.
"""

import base64
import json
import sys
from collections.abc import Iterator
from pathlib import Path

PROJECT = Path(__file__).resolve().parents[2]


def sections(car: bytes) -> Iterator[bytes]:
    while car:
        last = next(at for at, byte in enumerate(car) if byte < 0x80)
        end = last + 1 + sum((byte & 0x7F) << 7 * at for at, byte in enumerate(car[: last + 1]))
        yield car[last + 1 : end]
        car = car[end:]


def conversation_seeds() -> Iterator[tuple[str, bytes]]:
    samples = PROJECT / "host/wire/samples"
    for case in json.loads((samples / "translations.json").read_bytes()):
        others = {"model": "m", "system": "Be brief.", "tools": [{"name": "count", "parameters": {}}], "stream": True}
        for key in ("messages", "input", "contents"):
            request = json.dumps({key: [case["from"]], **others}).encode()
            yield "requests", request
            yield "imports", request
    for name in ("gemini.json", "gemini.stream", "responses.json", "responses.stream"):
        yield from ((target, (samples / name).read_bytes()) for target in ("streams", "recordings"))
    yield from (("imports", path.read_bytes()) for path in (PROJECT / "host/fuzz/samples").iterdir())


def fixture_seeds(fixtures: Path) -> Iterator[tuple[str, bytes]]:
    files = {"journals": "audit.car", "trees": "files.car", "timestamps": "reply.tsr", "imports": "shop.atif.json"}
    for target, name in files.items():
        yield target, (fixtures / name).read_bytes()


def vector_seeds() -> Iterator[tuple[str, bytes]]:
    bundle = (PROJECT / "examples/ollama/run.car").read_bytes()
    yield "bundles", bundle
    yield from (("blocks", section[36:]) for section in sections(bundle))
    for path in (PROJECT / "host/tests/wire-cases").glob("*.json"):
        for response in json.loads(path.read_bytes())["responses"]:
            yield from ((target, response["body"].encode()) for target in ("streams", "recordings"))
    for path in (PROJECT / "vectors").glob("*.json"):
        for case in json.loads(path.read_bytes()):
            if "bytes" in case:
                yield "blocks", base64.b64decode(case["bytes"])
                request = {"op": {case["op"]: case["cid"]}, "blocks": [{key: case[key] for key in ("cid", "bytes")}]}
                yield "messages", json.dumps(request).encode()
                continue
            yield "messages", json.dumps({"op": {"define": case["spec"]}}).encode()
            for tool in case["spec"].get("tools", []):
                yield "schemas", f'{tool.get("parameters")}\n{{"a": [1, "b"], "v": "ab"}}'.encode()


seeds = [*vector_seeds(), *conversation_seeds(), *fixture_seeds(Path(sys.argv[1]))]
for number, (target, content) in enumerate(seeds):
    folder = Path(sys.argv[2], target)
    folder.mkdir(parents=True, exist_ok=True)
    (folder / f"seed-{number}").write_bytes(content)
