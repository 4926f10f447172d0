"""A pass over a conversation's files can be paused, and the CLI writes on meanwhile."""

from subwatch.doctor.alone import standing_alone
from subwatch.sources.claude.files.catalog import Catalog
from subwatch.sources.claude.files.paths import ClaudeDir
from subwatch.sources.claude.files.scan import Scan
from subwatch.sources.claude.files.session_transcript import SessionTranscript
from subwatch.sources.claude.files.subagents import Subagents
from subwatch.sources.claude.lines.evidence import ApiError, Receipt


def test_a_subagent_is_read_again_after_its_receipt_though_no_event_has_named_it(rig):
    session = rig.claude.start()
    session.prompt()
    agent = session.spawn()
    warnings = standing_alone().warnings
    catalog = Catalog(ClaudeDir(rig.folder.as_posix()), rig.clock.wall)
    main = SessionTranscript(session.session_id, catalog, frozenset(), (), warnings)
    scan = Scan(session.session_id, catalog, main, Subagents(warnings, lambda _: False), {}, warnings)
    list(scan.read())

    agent.fail()
    scan.note(session.transcript.as_posix())

    kinds = [type(each) for piece in scan.read() for each in piece.evidence]
    assert kinds.index(Receipt) < kinds.index(ApiError)
