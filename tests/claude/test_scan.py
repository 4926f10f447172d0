"""A pass over a conversation's files can be paused, and the CLI writes on meanwhile."""

import math

import pytest

from subwatch.doctor.alone import standing_alone
from subwatch.sources.claude.files.catalog import Catalog
from subwatch.sources.claude.files.paths import ClaudeDir
from subwatch.sources.claude.files.scan import Scan
from subwatch.sources.claude.files.session_transcript import SessionTranscript
from subwatch.sources.claude.files.subagents import Subagents
from subwatch.sources.claude.lines.evidence import ApiError, Prompt, Receipt
from subwatch.sources.claude.source import ClaudeSource


def scan_of(rig, session):
    warnings = standing_alone().warnings
    catalog = Catalog(ClaudeDir(rig.folder.as_posix()), rig.clock.wall)
    main = SessionTranscript(session.session_id, catalog, frozenset(), (), warnings)
    return Scan(session.session_id, catalog, main, Subagents(warnings, lambda _: False), {}, warnings)


@pytest.mark.parametrize("background", [True, False], ids=["a notice", "a tool's result"])
def test_a_subagent_is_read_again_after_its_receipt_though_no_event_has_named_it(rig, background):
    session = rig.claude.start()
    session.prompt()
    agent = session.spawn(background=background)
    scan = scan_of(rig, session)
    list(scan.read())

    agent.fail()
    scan.note(session.transcript.as_posix())

    kinds = [type(each) for piece in scan.read() for each in piece.evidence]
    assert kinds.index(Receipt) < kinds.index(ApiError)


def test_a_pass_that_reads_a_subagents_task_reads_the_prompt_that_led_to_it(rig):
    session = rig.claude.start()
    session.prompt("First.")
    agent = session.spawn()
    agent.answer("Done.")
    session.answer()
    pieces = scan_of(rig, session).read()
    next(piece for piece in pieces if piece.agent_id)

    session.prompt("Second.")
    agent.resume()

    own_lines = [each for piece in pieces if not piece.agent_id for each in piece.evidence]
    assert [each.text for each in own_lines if type(each) is Prompt] == ["Second."]


def test_a_look_after_an_exit_finds_a_transcript_that_no_event_has_named(rig):
    session = rig.claude.start()
    around = standing_alone()
    source = ClaudeSource(rig.folder.as_posix(), around)
    source.look()
    conversation = source.open(session.session_id)

    session.prompt()
    [witness] = around.witnesses
    around.witnesses.lose(witness, "killed")
    conversation.look(everything=True)
    conversation.read(math.inf)

    assert conversation.written_at == session.transcript.stat().st_mtime
