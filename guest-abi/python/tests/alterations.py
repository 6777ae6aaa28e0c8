"""Alters the released bundles at random. The same seed always gives the same cases."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cache
from random import Random
from typing import Any, TypeVar

from forge import DAG_CBOR, RAW, Forgery, Link, Place, at, encode, section, walk
from reseal import _zstd
from support import RELEASED_BUNDLES

T = TypeVar("T")
_SALT_BYTES = 16
# How often a payload is erased before the alteration, since erasure is where a verifier skips work.
_SHARE_ERASED_FIRST = 0.2


@dataclass(frozen=True)
class Case:
    """An altered bundle, and how it was made."""

    story: str
    data: bytes


@cache
def released(name: str) -> bytes:
    """A bundle of the first release, unpacked."""
    return _zstd.unpack((RELEASED_BUNDLES / name).read_bytes())


def _pick_evenly(random: Random, items: Iterable[T], group_of: Callable[[T], str]) -> T:
    """Picks a group and then an item of it, so that the one prompt is met as often as the many replies."""
    groups = defaultdict(list)
    for item in items:
        groups[group_of(item)].append(item)
    return random.choice(groups[random.choice(sorted(groups))])


def _pick_place(forgery: Forgery, random: Random, *, raw: bool) -> Place:
    places = [place for place in forgery.places() if place.target.is_raw == raw]
    return _pick_evenly(random, places, lambda place: place.role)


def _kind_of(forgery: Forgery, link: Link) -> str:
    value = forgery.value(link)
    if link.is_raw:
        return "payload"
    if isinstance(value, list):
        return "tasks"
    for field, kind in (("definition", "checkpoint"), ("limits", "definition"), ("first", "manifest")):
        if field in value:
            return kind
    return "memory"


def _pick_block(forgery: Forgery, random: Random) -> tuple[Link, str]:
    """Any block, a copy of the manifest included, with its kind."""
    links = [*forgery.linked(), forgery.add(encode(forgery.manifest), DAG_CBOR)]
    link = _pick_evenly(random, links, lambda link: _kind_of(forgery, link))
    return link, _kind_of(forgery, link)


def _pick_structured(forgery: Forgery, random: Random) -> tuple[Link, str]:
    """A structured block, with a name that tells the chain's ends and a child's checkpoints from the others."""
    chain = forgery.chain()

    def name_of(link: Link) -> str:
        if link in chain:
            return {chain[0]: "oldest checkpoint", chain[-1]: "head"}.get(link, "middle checkpoint")
        return _kind_of(forgery, link).replace("checkpoint", "child's checkpoint")

    link = _pick_evenly(random, [link for link in forgery.linked() if not link.is_raw], name_of)
    return link, name_of(link)


# Each of these alterations changes the blocks, and says what it did.


def spoil_text(forgery: Forgery, random: Random) -> str:
    place = _pick_place(forgery, random, raw=True)
    block = forgery.blocks[place.target]
    offset = random.randint(len(block) // 2, len(block))
    forgery.replace(place.target, block[:offset] + b"\xff" + block[offset:])
    return f"{place.role} is not UTF-8"


def change_content(forgery: Forgery, random: Random) -> str:
    place = _pick_place(forgery, random, raw=True)
    _, _, salt_bytes = at(forgery.value(place.block), place.path[:-1])
    block = forgery.blocks[place.target]
    salt, old = block[:salt_bytes], block[salt_bytes:]
    new = random.choice([b"", b"null", b"[]", b"{}", old[: len(old) // 2], old + b" ", old.swapcase()])
    forgery.replace(place.target, salt + new)
    return f"{place.role} holds {new[:20]!r}"


def swap_link(forgery: Forgery, random: Random) -> str:
    place = _pick_place(forgery, random, raw=random.random() < 0.2)
    target, kind = _pick_block(forgery, random)
    if place.target.is_raw and target.is_raw:
        forgery.set(place.block, place.path[:-1], [target, len(forgery.blocks[target]), 0])
    else:
        forgery.set(place.block, place.path, target)
    return f"{place.role} links a {kind}"


def change_size(forgery: Forgery, random: Random) -> str:
    place = _pick_place(forgery, random, raw=True)
    link, size, salt = at(forgery.value(place.block), place.path[:-1])
    sizes = random.choice([(size + 1, salt), (0, salt), (1 << 53, salt), (size, _SALT_BYTES - salt), (size, 7)])
    forgery.set(place.block, place.path[:-1], [link, *sizes])
    return f"{place.role} declares the size and salt {sizes}"


def _edit(value: Any, random: Random) -> str:
    """Adds, drops or changes one thing inside `value`, and says what."""
    path, old = _pick_evenly(random, list(walk(value))[1:], lambda item: str(item[0][0]))
    holder, key = at(value, path[:-1]), path[-1]
    where = ".".join(map(str, path))
    action = random.choice(["add", "drop", "change", "change", "retype"])
    if action == "add":
        if isinstance(holder, dict):
            holder["later"] = 1
        else:
            holder.append(old)
        return f"something is added beside {where}"
    if action == "drop":
        del holder[key]
        return f"{where} is dropped"
    if action == "change" and isinstance(old, bool):
        holder[key] = not old
    elif action == "change" and isinstance(old, int):
        holder[key] = random.choice([old + 1, old - 1, 0, 1 << 53])
    elif action == "change" and isinstance(old, str):
        holder[key] = random.choice(["later", "", "auto", "read", "idle", "released", "cancel"])
    else:
        holder[key] = random.choice([None, True, 0, "later", b"bytes", [], {}, {"later": {}}, 1.5])
    return f"{where} is {holder[key]!r}"


def edit_field(forgery: Forgery, random: Random) -> str:
    link, name = _pick_structured(forgery, random)
    value = forgery.value(link)
    what = _edit(value, random)
    forgery.replace(link, encode(value))
    return f"in a {name}, {what}"


def edit_manifest(forgery: Forgery, random: Random) -> str:
    return f"in the manifest, {_edit(forgery.manifest, random)}"


def loosen_encoding(forgery: Forgery, random: Random) -> str:
    link, name = _pick_structured(forgery, random)
    block = forgery.blocks[link]
    forgery.replace(link, random.choice([block + b"\0", block[:-1], b""]))
    return f"a {name} is not one item of CBOR"


def erase(forgery: Forgery, random: Random) -> str:
    place = _pick_place(forgery, random, raw=True)
    forgery.erase(place.target)
    return f"{place.role} is erased"


def erase_structured(forgery: Forgery, random: Random) -> str:
    link, name = _pick_structured(forgery, random)
    forgery.erase(link)
    return f"a {name} is said to be erased"


def claim_needless_erasure(forgery: Forgery, random: Random) -> str:
    present = _pick_place(forgery, random, raw=True).target
    forgery.manifest.setdefault("erased", []).extend([present, present, Link.to(b"unknown", RAW)])
    return "a present and an unlinked payload are said to be erased"


def drop_block(forgery: Forgery, random: Random) -> str:
    link, kind = _pick_block(forgery, random)
    del forgery.blocks[link]
    return f"a {kind} is dropped"


def corrupt_block(forgery: Forgery, random: Random) -> str:
    link = _pick_place(forgery, random, raw=True).target
    forgery.blocks[link] = forgery.blocks[link][:-1] + b"\xff"
    return "a payload no longer matches its CID"


def drop_history(forgery: Forgery, random: Random) -> str:
    chain = forgery.chain()
    dropped = random.choice(chain[:-1])
    first = forgery.value(dropped)["step"] + random.choice([1, 1, 1, 0, 2])
    forgery.manifest["first"] = first
    if random.random() < 0.5:
        # With this the chain is intact, so that the replay has to judge it.
        forgery.set(forgery.head, ("window",), max(first, 1))
    del forgery.blocks[dropped]
    return f"history is dropped, and the chain is said to start at step {first}"


def cut_parent(forgery: Forgery, random: Random) -> str:
    root = random.choice(forgery.chain()[1:])
    value = forgery.value(root)
    del value["parent"]
    forgery.replace(root, encode(value))
    forgery.manifest["first"] = value["step"]
    forgery.set(forgery.head, ("window",), value["step"])
    return f"step {value['step']} has no parent, and the chain is said to start there"


def carry_guest(forgery: Forgery, random: Random) -> str:
    guest = b"This is never run."
    link = forgery.add(guest, RAW)
    fate = random.choice(["present", "erased", "absent", "of another size"])
    forgery.manifest["guest"] = [link, len(guest) + (fate == "of another size"), 0]
    if fate == "erased":
        forgery.erase(link)
    elif fate == "absent":
        del forgery.blocks[link]
    return f"the manifest's guest is {fate}"


def swap_head(forgery: Forgery, random: Random) -> str:
    forgery.head, kind = _pick_block(forgery, random)
    return f"the head is another {kind}"


def _alter_file(forgery: Forgery, random: Random) -> Case:
    """Leaves the blocks as they are, and changes the file that holds them."""
    header, *blocks = forgery.sections()
    whole = b"".join([header, *blocks])
    other, kind = _pick_block(forgery, random)
    cut = random.randrange(len(whole))
    files = {
        f"the file is cut at byte {cut}": whole[:cut],
        "the last section is cut off": whole[: -len(blocks[-1])],
        "a zero follows the last section": whole + b"\0",
        "a block is repeated": whole + random.choice(blocks),
        "a stray block follows": whole + section(Link.to(b"stray", RAW) + b"stray"),
        "the blocks are shuffled": b"".join([header, *random.sample(blocks, len(blocks))]),
        "the header's length is not in its shortest form": bytes([header[0] | 0x80, 0]) + whole[1:],
        "the header has version 2": header[:-1] + b"\2" + whole[len(header) :],
        f"the manifest is a {kind}": b"".join(forgery.sections(manifest=other)),
    }
    return Case(*random.choice(list(files.items())))


# Those that are listed with a higher weight have more ways to go wrong.
_WEIGHTS: dict[Callable[[Forgery, Random], str] | None, int] = {
    spoil_text: 6,
    change_content: 4,
    swap_link: 8,
    change_size: 2,
    edit_field: 12,
    edit_manifest: 1,
    loosen_encoding: 1,
    erase: 5,
    erase_structured: 1,
    claim_needless_erasure: 1,
    drop_block: 1,
    corrupt_block: 1,
    drop_history: 2,
    cut_parent: 1,
    carry_guest: 1,
    swap_head: 1,
    None: 4,
}


def altered(seed: int, number: int) -> Case:
    """One case. It does not depend on the cases before it."""
    random = Random(f"{seed}/{number}")
    name = random.choice(sorted(path.name for path in RELEASED_BUNDLES.iterdir()))
    forgery, story = Forgery(released(name)), [name]
    if random.random() < _SHARE_ERASED_FIRST:
        story.append(erase(forgery, random))
    (alteration,) = random.choices(list(_WEIGHTS), list(_WEIGHTS.values()))
    if alteration is None:
        case = _alter_file(forgery, random)
        return Case("; ".join([*story, case.story]), case.data)
    story.append(alteration(forgery, random))
    return Case("; ".join(story), forgery.to_bytes())
