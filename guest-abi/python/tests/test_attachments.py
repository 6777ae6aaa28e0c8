"""Images and PDFs on inputs and results. vectors/hosts/ covers how they are spliced."""

import base64
from pathlib import Path

import pytest

import reseal
from support import CLERK, answer, call, calling, guest_of_release_1, refused

PNG = b"\x89PNG\r\n\x1a\n\xff"
PDF = b"%PDF-1.7"


def url(media_type: str, data: bytes) -> str:
    return f"data:{media_type};base64,{base64.b64encode(data).decode()}"


def last_content(run: reseal.Run):
    return run.context()["messages"][-1]["content"]


def without(run: reseal.Run, text: bytes) -> reseal.Run:
    """The run, with every payload that holds `text` erased."""
    erased = [cid for cid, block in run.blocks.items() if text in block and cid.startswith("bafk")]
    blocks = {cid: block for cid, block in run.blocks.items() if cid not in erased}
    return reseal.Run.restore(run.root, blocks, run_id=run.id, erased=erased)


@pytest.mark.parametrize(
    ("data", "media_type"),
    [
        (PNG, "image/png"),
        (b"\xff\xd8\xff", "image/jpeg"),
        (b"GIF87a", "image/gif"),
        (b"GIF89a", "image/gif"),
        (b"RIFF\n\xff\0\0WEBP", "image/webp"),
    ],
)
def test_the_bytes_decide_the_type(data: bytes, media_type: str) -> None:
    run = reseal.Run.start(CLERK)
    run.input("", attachments=[reseal.Attachment(data, "wrong.pdf")])
    assert last_content(run) == [{"type": "image_url", "image_url": {"url": url(media_type, data)}}]


@pytest.mark.parametrize("data", [b"", PNG[:7], b"GIF88a", b"RIFF\0\0\0\0WAVE", b"<svg/>", b" %PDF-"])
def test_any_other_file_is_refused(data: bytes) -> None:
    run = reseal.Run.start(CLERK)
    blocks = dict(run.blocks)
    with refused("event", "number 2 is not a PNG"):
        run.input("Look.", attachments=[PNG, data])
    assert (run.status().step, run.blocks) == (0, blocks)


def test_a_path_gives_only_its_last_name(tmp_path: Path) -> None:
    path = tmp_path / "bill.pdf"
    path.write_bytes(PDF)
    run = reseal.Run.start(CLERK)
    with pytest.raises(TypeError, match="must be a list"):
        run.input("", attachments=str(path))
    with pytest.raises(FileNotFoundError):
        run.input("", attachments=[tmp_path / "absent.pdf"])
    run.input("", attachments=[path, str(path), reseal.Attachment(path, "other.pdf")])
    assert [part["file"]["filename"] for part in last_content(run)] == ["bill.pdf", "bill.pdf", "other.pdf"]


def with_files() -> reseal.Run:
    run = reseal.Run.start({**CLERK, "erasable": True, "context_tokens": 100_000})
    run.input("Look.", attachments=[PNG])
    run.reply(calling(call("look", call_id="secret-id")))
    run.result("2.0", "Found.", attachments=[reseal.Attachment(PDF, "bill.pdf")])
    return run


def test_files_are_salted_and_travel_in_a_bundle() -> None:
    run = with_files()
    (file,) = run.bundle().chain[run.root]["event"]["result"]["attachments"]
    assert [reseal.Payload(*file[key]).salt for key in ("data", "name")] == [16, 16]
    run.overflow()
    run.reply(answer("We looked."))
    copy = reseal.Run.from_bundle(run.bundle().to_bytes())
    assert copy.transcript() == run.transcript()
    assert last_content(copy)[-1]["image_url"]["url"] == url("image/png", PNG)


def test_a_file_its_name_or_its_call_may_be_erased() -> None:
    run = with_files()
    assert last_content(without(run, PDF))[1] == {"type": "text", "text": "[erased]"}
    assert last_content(without(run, b"bill.pdf"))[1]["file"]["filename"] == "document.pdf"
    text, file = last_content(without(run, b"secret-id"))
    assert text["text"] == "The result of a call that is no longer on record:\nFound."
    assert file["file"]["file_data"] == url("application/pdf", PDF)
    verdict = reseal.verify(without(run, PNG).bundle().to_bytes(), allow_erased=True)
    assert (verdict.ok, verdict.unchecked) == (True, [])


def test_a_guest_of_release_1_takes_no_files_and_no_cache_counts() -> None:
    run = reseal.Run.start(CLERK, guest=guest_of_release_1())
    with refused("event", "release 1"):
        run.input("Look.", attachments=[PNG])
    run.input("Look.")
    run.reply(calling(call("look")), usage={"input_tokens": 1, "cache_read_input_tokens": 9, "output_tokens": 2})
    assert run.bundle().chain[run.root]["event"]["reply"]["usage"] == {"input": 10, "output": 2}
    assert run.result("2.0", "Found.").state == "model"
