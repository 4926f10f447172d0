"""`subwatch schema`."""

import json
from typing import Annotated, Any, get_args

import click
from pydantic import ConfigDict, Field, TypeAdapter
from pydantic.json_schema import GenerateJsonSchema

from subwatch.events import Event, to_json


class _Generator(GenerateJsonSchema):
    def field_title_should_be_set(self, schema: Any) -> bool:
        """Tools that make types from a schema would make one for each titled field."""
        return False

    def encode_default(self, dft: Any) -> Any:
        """As our events spell it. pydantic 2.7 fails on a default that is a dataclass."""
        return json.loads(to_json(dft))


@click.command("schema")
def command() -> None:
    """Print the JSON Schema of the events."""
    adapter: TypeAdapter[Event] = TypeAdapter(
        Annotated[Event, Field(discriminator="type")], config=ConfigDict(use_attribute_docstrings=True)
    )
    schema = adapter.json_schema(schema_generator=_Generator)
    del schema["discriminator"]  # That word is OpenAPI's, and strict validators refuse it.
    for kind in get_args(Event):
        # Python has a default for it, but in JSON it is what tells the events apart.
        schema["$defs"][kind.__name__]["required"].insert(0, "type")
    click.echo(json.dumps({"$schema": _Generator.schema_dialect, "title": "Event", **schema}, indent=2))
