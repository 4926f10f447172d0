"""`sessions/<pid>.json`."""

import re
from typing import Annotated

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, ValidationError, WrapValidator
from pydantic.alias_generators import to_camel
from pydantic_core.core_schema import ValidatorFunctionWrapHandler

from subwatch.signals import Status
from subwatch.sources.claude.lines.pins import Broken, Pin, Report, word
from subwatch.sources.values import LATEST_TIME, decode, is_id, mapping, string
from subwatch.sources.witness import Sighting

_STATUSES: dict[str, Status] = {"busy": "working", "waiting": "blocked", "shell": "background", "idle": "idle"}
_LINUX_DOMAIN = re.compile(r"linux:(.*):(pid:\[\d+\])")


def _safe_id(value: str) -> str:
    if not is_id(value):
        raise ValueError("not an id")
    return value


def _or_absent(value: object, validate: ValidatorFunctionWrapHandler) -> object:
    """A detail of the wrong type must not cost us the whole session."""
    try:
        return validate(string(value) or value)
    except ValidationError:
        return None


_Text = Annotated[str | None, WrapValidator(_or_absent)]
_Milliseconds = Annotated[float | None, Field(ge=0, lt=LATEST_TIME * 1000), WrapValidator(_or_absent)]


class _Fields(BaseModel):
    model_config = ConfigDict(strict=True, alias_generator=to_camel)

    pid: Annotated[int, Field(gt=0, lt=2**31)]
    session_id: Annotated[str, AfterValidator(_safe_id)]
    proc_start: _Text = None
    proc_start_ft: _Text = None
    pid_domain: _Text = None
    started_at: _Milliseconds = None
    cwd: _Text = None
    name: _Text = None
    entrypoint: _Text = None
    version: _Text = None
    tmux: _Text = None
    status: object = None
    waiting_for: _Text = None
    status_updated_at: _Milliseconds = None
    updated_at: _Milliseconds = None
    session_since: _Milliseconds = None
    prompted_at: _Milliseconds = None


def parse_record(data: bytes, file: str, pid: int, report: Report) -> Sighting | None:
    """The record of process `pid`, or None for a bad read. The CLI rewrites in place, so a torn one is no fault."""
    if (value := decode(data)) is None:
        return None
    try:
        fields = _Fields.model_validate(mapping(value))
    except ValidationError as error:
        faults = ", ".join(f"no valid `{fault['loc'][0]}`" for fault in error.errors())
        report(Broken(Pin.RECORD_FIELDS, faults, file))
        return None
    if fields.pid != pid:
        report(Broken(Pin.RECORD_FIELDS, f"`pid` {fields.pid}", file))
        return None
    if fields.cwd is None or fields.started_at is None:
        report(Broken(Pin.RECORD_FIELDS, f"no valid `{'cwd' if fields.cwd is None else 'startedAt'}`", file))
    status = None if fields.status is None else _STATUSES.get(str(fields.status), "unknown")
    if status == "unknown":
        report(Broken(Pin.RECORD_STATUS, word(fields.status), file))
    # The oldest versions have only `updatedAt`. It moves with the status, and otherwise only with the name.
    status_at = fields.status_updated_at or (fields.updated_at if status else None)
    return Sighting(
        session_id=fields.session_id,
        pid=pid,
        proc_start=fields.proc_start_ft or fields.proc_start,
        pid_domain=fields.pid_domain,
        started_at=fields.started_at and fields.started_at / 1000,
        cwd=fields.cwd,
        name=fields.name,
        entrypoint=fields.entrypoint,
        version=fields.version,
        tmux=fields.tmux,
        status=status,
        reason=fields.waiting_for if status == "blocked" else None,
        status_at=status_at and status_at / 1000,
        session_since=fields.session_since and fields.session_since / 1000,
        prompted=fields.prompted_at is not None,
    )


def version_in(data: bytes) -> str | None:
    """The CLI's version, even from a record or line that is otherwise no good."""
    return string(mapping(decode(data)).get("version"))


def is_foreign(domain: str | None, namespace: tuple[str, str] | None) -> bool:
    """Was the record written where pids mean something else? `namespace` is ours, and None off Linux."""
    if domain is None:
        return False
    match = _LINUX_DOMAIN.fullmatch(domain)
    if match is None or namespace is None:
        return (match is None) != (namespace is None)
    machine, pids = namespace
    return match[2] != pids or bool(machine and match[1] and match[1] != machine)
