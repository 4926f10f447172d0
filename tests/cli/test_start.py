"""A command imports only what it uses. `make bench` times what that saves."""

import subprocess
import sys

import pytest
from click.testing import CliRunner

import subwatch
from subwatch.cli import main

TELL_IMPORTS = """
import atexit, sys
atexit.register(lambda: print(*sys.modules, file=sys.stderr))
from subwatch.cli import main
main()
"""


def imported_by(*arguments, status=0):
    done = subprocess.run([sys.executable, "-c", TELL_IMPORTS, *arguments], capture_output=True, text=True, timeout=60)
    assert done.returncode == status, done.stderr
    return set(done.stderr.split())


@pytest.mark.parametrize("argument", ["--help", "mark"])
def test_help_and_mark_load_no_watcher(argument):
    assert not imported_by(argument) & {"asyncio", "pydantic", "rich", "subwatch.events"}


@pytest.mark.parametrize("arguments", [("list", "--json"), ("wait", "shop"), ("history",)])
def test_output_for_a_program_loads_nothing_that_draws_or_logs(program, arguments):
    program.working(name="shop").answer()
    assert not imported_by(*program.argv(*arguments)[3:]) & {"rich", "structlog"}


def test_a_wait_loads_the_prices_before_there_is_a_reply_to_price(program):
    program.working(name="shop")
    assert "genai_prices.data" in imported_by(*program.argv("wait", "shop", "--timeout=0.5")[3:], status=124)


def test_help_lists_commands_that_all_load():
    listed = [
        line.split()[0] for line in CliRunner().invoke(main, ["--help"]).stdout.split("Commands:\n")[1].splitlines()
    ]
    assert {"wait", "list"} < set(listed)
    assert [main.get_command(None, name).name for name in listed] == listed


def test_the_package_shows_every_public_name():
    assert set(subwatch.__all__) <= set(dir(subwatch))
    assert all(getattr(subwatch, name) for name in subwatch.__all__)
    assert not hasattr(subwatch, "Nonesuch")
