"""`agent-<id>.meta.json`."""

from subwatch.sources.claude.lines.evidence import Meta, Place
from subwatch.sources.claude.lines.pins import Broken, Pin, Report
from subwatch.sources.values import decode, mapping, string

_TEXTS = ("agentType", "description", "toolUseId", "parentAgentId", "name")
_FLAGS = ("finished", "stoppedByUser")


def parse_meta(data: bytes, place: Place, report: Report) -> Meta | None:
    if (value := decode(data)) is None:
        return None
    fields = mapping(value)
    if not fields.keys() & _TEXTS and value != {}:
        report(Broken(Pin.META, "none of those fields", place.file))
    for names, kind, pin in ((_TEXTS, str, Pin.META), (_FLAGS, bool, Pin.META_FLAG)):
        for name in names:
            if not isinstance(fields.get(name), kind | None):
                report(Broken(pin, f"`{name}` of type {type(fields[name]).__name__}", place.file))
    stopped, finished = fields.get("stoppedByUser") is True, fields.get("finished") is True
    return Meta(
        place=place,
        transcript=place.file.removesuffix(".meta.json") + ".jsonl",
        agent_type=string(fields.get("agentType")),
        description=string(fields.get("description")),
        tool_use_id=string(fields.get("toolUseId")),
        parent_agent_id=string(fields.get("parentAgentId")),
        name=string(fields.get("name")),
        flag="stopped" if stopped else "completed" if finished else None,
        foreground=fields.get("requestShape") == "foreground",
    )
