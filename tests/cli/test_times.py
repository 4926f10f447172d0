import time
from datetime import datetime

import pytest

from subwatch.cli.times import read_time
from tests.systems import skip_on_windows

NOW = datetime.fromisoformat("2026-03-29T08:30+02:00")  # The clocks went forward in the night.


@pytest.fixture
def central_europe():
    skip_on_windows("choosing the time zone")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TZ", "CET-1CEST,M3.5.0,M10.5.0/3")
        time.tzset()
        yield
    time.tzset()


@pytest.mark.parametrize(
    ("text", "moment"),
    [
        ("90s", "2026-03-29T06:28:30Z"),
        ("30m", "2026-03-29T06:00Z"),
        ("1.5h", "2026-03-29T05:00Z"),
        ("1h 30m", "2026-03-29T05:00Z"),
        ("7d", "2026-03-22T06:30Z"),
        ("1w1d", "2026-03-21T06:30Z"),
        ("9" * 400 + "d", "1970-01-01T00:00Z"),
        ("8:00", "2026-03-29T06:00Z"),
        ("22:00", "2026-03-28T21:00Z"),
        ("07:00Z", "2026-03-28T07:00Z"),
        ("2026-03-29", "2026-03-28T23:00Z"),
        ("2026-03-29 07:15", "2026-03-29T05:15Z"),
        ("2026-03-29T01:00:00.5Z", "2026-03-29T01:00:00.5Z"),
        ("1066-10-14", "1970-01-01T00:00Z"),
    ],
)
def test_a_time(central_europe, text, moment):
    assert read_time(text, NOW) == datetime.fromisoformat(moment)


@pytest.mark.parametrize("text", ["", "12", "20260329", "-1h", "1y", "h", "25:00", "2026-02-30", "last night"])
def test_what_is_no_time_is_refused_with_examples(text):
    with pytest.raises(ValueError, match="such as 30m"):
        read_time(text, NOW)


def test_the_start_of_time_can_be_named_in_any_zone():
    assert read_time("1970-01-01", NOW).timestamp() == 0
