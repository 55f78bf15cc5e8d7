from datetime import timedelta

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from covey.schemas.units import (
    format_duration,
    format_size,
    parse_cores,
    parse_duration,
    parse_size,
)


def test_units_are_read_as_people_write_them():
    assert parse_duration("1m30s") == parse_duration("1.5m") == timedelta(seconds=90)
    assert parse_size("512Mi") == parse_size("0.5 GiB") == 512 * 2**20
    assert parse_size("512MB") == parse_size("512M") == 512 * 10**6
    assert parse_cores("500m") == parse_cores(0.5) == parse_cores("5E-01") == 0.5
    assert parse_cores(0.1 + 0.2) == 0.3


@pytest.mark.parametrize("parse", [parse_duration, parse_size, parse_cores])
@pytest.mark.parametrize("text", ["", "-1", "1,5", "nan", "1x", "9" * 40])
def test_what_is_not_an_amount_is_refused(parse, text):
    with pytest.raises(ValueError, match="is not"):
        parse(text)


@settings(derandomize=True, database=None, deadline=None)
@given(st.integers(0, 10**11))
def test_what_is_printed_reads_back_exactly(number):
    duration = timedelta(milliseconds=number)
    assert parse_duration(format_duration(duration)) == duration
    assert parse_size(format_size(number * 1024)) == number * 1024
