import pytest

from crawl_ops.settings.durations import format_duration, parse_duration


@pytest.mark.parametrize(
    ("text", "seconds"),
    [("0", 0), (1.5, 1.5), ("90s", 90), ("15m", 900), (" 12H", 43200), ("2w", 1209600), ("30 days", 2592000)],
)
def test_durations_are_read(text, seconds):
    assert parse_duration(text) == seconds


@pytest.mark.parametrize("text", ["", "d", "-1", "nan", "inf", "1e999", "1 month", "1h30", "1,5h"])
def test_anything_else_is_refused_by_name(text):
    with pytest.raises(ValueError, match=f'"{text}" is'):
        parse_duration(text)


@pytest.mark.parametrize(
    ("seconds", "text"),
    [(0, "0s"), (0.25, "0.25s"), (59.99, "1m"), (90, "1m 30s"), (3599.9, "1h"), (5400, "1h 30m"), (2591990, "30d")],
)
def test_durations_are_written_readably(seconds, text):
    assert format_duration(seconds) == text
    assert parse_duration(text) == pytest.approx(seconds, rel=0.01)
