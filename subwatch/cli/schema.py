"""`subwatch schema`."""

import json
from typing import Any, get_args

import click
from pydantic import ConfigDict, TypeAdapter
from pydantic.json_schema import GenerateJsonSchema

from subwatch.events import Event, to_json
from subwatch.views import Snapshot


class _Generator(GenerateJsonSchema):
    def field_title_should_be_set(self, schema: Any) -> bool:
        """Tools that make types from a schema would make one for each titled field."""
        return False

    def encode_default(self, dft: Any) -> Any:
        """As our events spell it. pydantic 2.7 fails on a default that is a dataclass."""
        return json.loads(to_json(dft))


@click.command("schema")
def command() -> None:
    """Print the JSON Schema of the events, and of the snapshots that `list --json` prints."""
    adapter: TypeAdapter[Event | Snapshot] = TypeAdapter(
        Event | Snapshot, config=ConfigDict(use_attribute_docstrings=True)
    )
    definitions = adapter.json_schema(schema_generator=_Generator)["$defs"]
    for kind in get_args(Event):
        # Python has a default for it, but in JSON it is what tells the events apart.
        definitions[kind.__name__]["required"].insert(0, "type")
    definitions["Event"] = {"title": "Event", "oneOf": _references(*get_args(Event))}
    schema = {
        "$schema": _Generator.schema_dialect,
        "title": "EventOrSnapshot",
        "oneOf": _references(*get_args(Event), Snapshot),
        "$defs": definitions,
    }
    click.echo(json.dumps(schema, indent=2))


def _references(*kinds: type) -> list[dict[str, str]]:
    return [{"$ref": f"#/$defs/{kind.__name__}"} for kind in kinds]
