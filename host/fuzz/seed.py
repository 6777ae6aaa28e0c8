"""Writes a first corpus for each target into a folder, from the project's own vectors and examples."""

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


def seeds() -> Iterator[tuple[str, bytes]]:
    bundle = (PROJECT / "examples/ollama/run.car").read_bytes()
    yield "bundles", bundle
    yield from (("blocks", section[36:]) for section in sections(bundle))
    for path in (PROJECT / "host/tests/wire-cases").glob("*.json"):
        yield from (("streams", it["body"].encode()) for it in json.loads(path.read_bytes())["responses"])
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


for number, (target, content) in enumerate(seeds()):
    folder = Path(sys.argv[1], target)
    folder.mkdir(parents=True, exist_ok=True)
    (folder / f"seed-{number}").write_bytes(content)
