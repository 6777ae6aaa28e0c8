"""Leaves credentials out of a request's settings, by the rule in docs/durable.md.

Requests are matched on what is left, so any change to the rule makes recorded runs diverge. JavaScript has the same
rule in guest-abi/js/src/ai/credentials.js, and both are tested against guest-abi/credentials.json.
"""

import re

from .status import Json

# These count even when they are run together with the word before them, as in `accesstoken`.
_ENDINGS = (
    "apikey",
    "authorization",
    "byok",
    "cookie",
    "cookies",
    "credential",
    "credentials",
    "headers",
    "keyid",
    "password",
    "secret",
    "secrets",
    "token",
)
# These count only as whole words, because `monkey` and `database` are not credentials. An address is among them
# because it may hold a password or a signature.
_LAST_WORDS = frozenset({"auth", "base", "endpoint", "key", "proxy", "query", "url"})
# A word of a name in any case style. Digits and punctuation only separate words.
_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")
# The keywords of JSON Schema whose objects map names that the program chose to schemas.
_SCHEMA_MAPS = frozenset({"$defs", "definitions", "patternProperties", "properties"})


def without_credentials(settings: Json) -> Json:
    """Copies JSON data without the members that are named like credentials, at any depth.

    The properties of a JSON schema are kept, so a tool may have a parameter called `password`.
    """
    return _filtered(settings, is_schema_map=False)


def _filtered(value: Json, *, is_schema_map: bool) -> Json:
    if isinstance(value, list):
        return [without_credentials(item) for item in value]
    if not isinstance(value, dict):
        return value
    kept = {}
    for name, member in value.items():
        if is_schema_map and isinstance(member, dict | bool):
            kept[name] = without_credentials(member)
        elif not _is_credential(str(name)):
            kept[name] = _filtered(member, is_schema_map=name in _SCHEMA_MAPS)
    return kept


def _is_credential(name: str) -> bool:
    words = [word.lower() for word in _WORD.findall(name)]
    return bool(words) and (words[-1] in _LAST_WORDS or "".join(words).endswith(_ENDINGS))
