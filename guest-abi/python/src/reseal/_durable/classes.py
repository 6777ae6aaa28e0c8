"""Names a class in stored data, and finds it again. Nothing is imported, so a stored name cannot load code."""

import sys
from collections.abc import Iterator
from pathlib import Path

_MAIN_MODULES = ("__main__", "__mp_main__")


def class_name(cls: type) -> str:
    """A name such as `shop:Receipt`."""
    return f"{_importable_name(cls.__module__)}:{cls.__qualname__}"


def _importable_name(module_name: str) -> str:
    """Gives a script the name that it has when imported, so that a test can replay what the script recorded."""
    if module_name not in _MAIN_MODULES:
        return module_name
    module = sys.modules.get(module_name)
    spec = getattr(module, "__spec__", None)
    if spec is not None:
        return str(spec.name)
    file = getattr(module, "__file__", None)
    return Path(file).stem if file else "__main__"


def find_class(name: str) -> type | None:
    """The loaded class with this name. Of several, as when a function defines one each time, the newest is taken."""
    module_name, _, qualified_name = name.partition(":")
    for candidate_module in (*_MAIN_MODULES, module_name):
        found: object = sys.modules.get(candidate_module)
        for part in qualified_name.split("."):
            # `getattr` could make a module import something lazily.
            found = getattr(found, "__dict__", {}).get(part)
        if isinstance(found, type) and class_name(found) == name:
            return found
    matches = [cls for cls in _loaded_classes() if cls.__qualname__ == qualified_name and class_name(cls) == name]
    return matches[-1] if matches else None


def _loaded_classes() -> Iterator[type]:
    """Every class in the process. The subclasses of a class come in the order in which they were defined."""
    pending: list[type] = [object]
    seen = set()
    while pending:
        subclasses: list[type] = type.__subclasses__(pending.pop())
        for subclass in subclasses:
            if id(subclass) not in seen:
                seen.add(id(subclass))
                pending.append(subclass)
                yield subclass
