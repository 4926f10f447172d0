"""What `wait` shows a person: each ending in words, above a live line for each target that is pending."""

import time
from typing import Self

from rich.console import Group
from rich.live import Live
from rich.text import Text

from subwatch import events
from subwatch.cli import render
from subwatch.text import age, plain


class Standings:
    def __init__(self) -> None:
        self._began = time.monotonic()
        self._pending: dict[str | int, str] = {}
        self._live = Live(console=render.console(), get_renderable=self._draw_pending, transient=True)

    def __enter__(self) -> Self:
        self._live.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._live.stop()

    def __call__(self, arrived: list[events.Event], pending: dict[str | int, str]) -> None:
        self._pending = pending
        for event in arrived:
            for line in in_full(event):
                self._live.console.print(line, soft_wrap=True)

    def _draw_pending(self) -> Group:
        waited = (f"{age(time.monotonic() - self._began):>8} ", "dim")
        return Group(
            *(
                render.one_line(waited, (f"{render.short(str(target), 20)} ", "bold"), plain(_brief(why)))
                for target, why in self._pending.items()
            )
        )


def in_full(event: events.Event) -> list[Text]:
    """Its line, and then all of an ending's answer, or what the model last said and what went wrong."""
    lines = [render.event_line(event, quote=False)]
    if not isinstance(event, events.Ending):
        return lines
    said = render.last_words(event)
    if said and not event.result:
        said = f"last said: {said}"
    for text in filter(None, (render.error_message(event), said)):
        lines += [Text("  " + plain(line.expandtabs())) for line in text.split("\n")]
    return lines


def _brief(standing: str) -> str:
    return standing.removeprefix("pending, ").partition(". ")[0]
