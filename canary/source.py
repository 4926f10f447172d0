"""A scenario as the Python that makes it, to be pasted into the table."""

import dataclasses

from canary.scenario import Scenario


def as_row(name: str, scenario: Scenario) -> str:
    lines = [f"{name!r}: Scenario(", "    {"]
    lines += [f"        {part!r}: {_source(replies)}," for part, replies in scenario.script.items()]
    lines += ["    },", "    [", *(f"        {_source(step)}," for step in scenario.steps), "    ],"]
    lines += [f"    {option}," for option in _arguments(scenario)[2:]]
    return "\n".join([*lines, "),"])


def _source(value: object) -> str:
    if isinstance(value, list):
        return f"[{', '.join(map(_source, value))}]"
    if dataclasses.is_dataclass(value):
        return f"{type(value).__name__}({', '.join(_arguments(value))})"
    return repr(value)


def _arguments(value: object) -> list[str]:
    """The required ones by position, and by name those that differ from their defaults."""
    required, named = [], []
    for field in dataclasses.fields(value):
        given = getattr(value, field.name)
        default = field.default if field.default_factory is dataclasses.MISSING else field.default_factory()
        if default is dataclasses.MISSING:
            required.append(_source(given))
        elif given != default:
            named.append(f"{field.name}={_source(given)}")
    return required + named
