"""Run a command's coroutine, and turn what goes wrong into a message and an exit status."""

import asyncio
import contextlib
import gc
import logging
import os
import sys
from collections.abc import Coroutine, Iterator
from typing import Any, TypeVar

import click

from subwatch.errors import AmbiguousTarget, SubwatchError
from subwatch.system.pipes import is_broken_pipe
from subwatch.text import plain

_T = TypeVar("_T")


@contextlib.contextmanager
def reporting_errors() -> Iterator[None]:
    try:
        yield
    except AmbiguousTarget as error:
        raise click.UsageError(plain(str(error))) from None
    except SubwatchError as error:
        raise click.ClickException(plain(str(error))) from None
    except KeyboardInterrupt:
        sys.exit(130)
    except OSError as error:
        if not is_broken_pipe(error):
            raise
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # Or Python complains as it exits.
        sys.exit(141)


def run(main: Coroutine[Any, Any, _T]) -> _T:
    with reporting_errors():
        return asyncio.run(main)


def collect_garbage_seldom() -> None:
    """For a command that reads much and then exits. In one that stays, garbage would pile up."""
    gc.set_threshold(50_000)


def log_to_stderr() -> None:
    import structlog

    render = structlog.processors.LogfmtRenderer(key_order=["timestamp", "level", "event"])
    chain = [structlog.stdlib.add_log_level, structlog.stdlib.ExtraAdder(), structlog.processors.TimeStamper("iso")]
    last = [structlog.stdlib.ProcessorFormatter.remove_processors_meta, structlog.processors.format_exc_info, render]
    handler = logging.StreamHandler(sys.stderr)
    handler.setFormatter(structlog.stdlib.ProcessorFormatter(foreign_pre_chain=chain, processors=last))  # type: ignore[arg-type]
    logger = logging.getLogger("subwatch")
    logger.addHandler(handler)
    logger.setLevel(logging.INFO)
