"""A subagent writes in the folder of whichever session its process is in. So its lines show where that process went."""

import math
import os
from collections.abc import Collection
from typing import NamedTuple

from subwatch.sources.claude.files import paths
from subwatch.sources.claude.files.catalog import Catalog
from subwatch.sources.claude.files.origins import Steps
from subwatch.sources.claude.files.paths import SessionFiles
from subwatch.sources.claude.lines.fields import fields_of
from subwatch.sources.values import decode_line, timestamp
from subwatch.system.files import ignoring_unreadable, modified_at
from subwatch.system.tail import Tail


class Trace(NamedTuple):
    """A subagent wrote a line at this time, while its process was in this session."""

    at: float
    files: SessionFiles


def traces(catalog: Catalog, files: SessionFiles, agent_ids: Collection[str], after: float) -> Steps[list[Trace]]:
    """The first line after that time of each of these subagents, in each neighbour of this session. Oldest first."""
    found = []
    holding = yield from catalog.holding(files, agent_ids)
    for other, its_agents in holding.items():
        for agent_id in its_agents:
            if (at := (yield from _first_line_at(other, agent_id, after))) < math.inf:
                found.append(Trace(at, other))
    return sorted(found)


def _first_line_at(files: SessionFiles, agent_id: str, after: float) -> Steps[float]:
    """When it first went on in this session after that time. Infinity if it never did.

    A link does not count, since it leads to another session's file. Nor does a line that /branch has copied, which
    still names the session that it was written in.
    """
    transcript, _ = paths.agent_files(files.subagents, agent_id)
    if os.path.islink(transcript) or modified_at(transcript) <= after:
        return math.inf
    with ignoring_unreadable():
        for chunk in Tail(transcript).chunks():
            for _, line in chunk.lines():
                fields = fields_of(line)
                at = timestamp(fields.timestamp) if fields else None
                if fields and at and at > after and decode_line(line).get("sessionId") == files.session_id:
                    was_launched_here = fields.parent_uuid is None
                    return math.inf if was_launched_here else at
            yield
    return math.inf
