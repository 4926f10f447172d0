import asyncio
import os

import pytest

from subwatch.system.pipes import is_broken_pipe, when_unread
from tests.systems import needs_posix


def test_a_write_to_a_pipe_with_no_reader_is_known_for_what_it_is():
    reader, writer = os.pipe()
    os.close(reader)
    with open(writer, "wb", buffering=0) as pipe, pytest.raises(OSError) as raised:
        pipe.write(b"\n")
    assert is_broken_pipe(raised.value)
    assert not is_broken_pipe(FileNotFoundError())


@needs_posix("polling a pipe")
@pytest.mark.parametrize("has_left", [False, True])
async def test_a_pipe_that_is_readable_only_for_its_data_as_on_macos_has_not_lost_its_reader(monkeypatch, has_left):
    callbacks = []
    left = asyncio.Event()
    monkeypatch.setattr(asyncio.get_running_loop(), "add_reader", lambda _, callback: callbacks.append(callback))
    reader, writer = os.pipe()
    with open(reader, "rb") as reading, open(writer, "wb", buffering=0) as writing:
        when_unread(writer, left.set)
        writing.write(b"A line.\n")
        if has_left:
            reading.close()
        callbacks[0]()
    assert left.is_set() == has_left
