from datetime import datetime

import pytest

from crawl_ops.parsing.dates import parse_date


def utc(text):
    return datetime.fromisoformat(f"{text}+00:00").timestamp()


@pytest.mark.parametrize(
    "text",
    [
        "2024-05-01T01:30:00+02:00",
        "2024-04-30t23:30:00z",
        "2024-04-30 23:30:00 UTC",
        "2024-05-01 01:30 CEST",
        "2024-05-01T01:30:00.000cest",
        "2024-05-01 01:30 (CEST)",
        "2024-05-01 01:30:00 +02:00",
        "2024-05-01 01:30:00 +0200 CEST",
        "2024-05-01 01:30 GMT+2",
        "2024-05-01 01:30 UTC+02:00",
        "2024-05-01 05:00 GMT +5:30",
        "2024-04-30 20:30 UTC\u22123",
        "2024-05-01 01:30 Europe/Berlin",
        "2024-05-01T01:30[Europe/Berlin]",
        "2024-05-01T01:30+02:00[Europe/Berlin][u-ca=iso8601]",
        "2024-04-30 20:30 America/Argentina/Buenos_Aires",
        "20240501T013000 CEST",
        "2024/05/01 01:30 +0200",
        "2024/4/30 23:30",
        "2024.05.01 08:30 KST",
        "01.05.2024, 01:30 MESZ",
        "30/04/2024 23:30",
        "4/30/2024 11:30:00 PM",
        "2024-04-30 11:30 pm",
        "Wed, 01 May 2024 01:30:00 CEST",
        "Wed, 01 May 2024 09:30:00 AEST",
        "Tue, 30 Apr 24 18:30 EST",
        "Tue, 30 Apr 2024 23:30:00 -0000",
        "Tue,30 Apr 2024  23:30:00 UT",
        "Mi, 01 May 2024 01:30:00 +0200",
        "mar, 30 Apr 2024 23:30:00 GMT",
        "Tuesday, 30-Apr-24 23:30:00 GMT",
        "Wed May  1 01:30:00 CEST 2024",
        "Tue Apr 30 23:30:00 2024",
        "Wed May 01 01:30:00 +0200 2024",
        "Wed May 01 2024 01:30:00 GMT+0200 (Central European Summer Time)",
        "May 1, 2024 12:30 AM BST",
        "April 30th, 2024 at 7:30 p.m. ET",
        "May 1, 2024 5am GMT+0530",
        "11:30 PM, April 30, 2024",
        "7:30 PM EDT, Tue April 30, 2024",
        "2024-04-30 23:30 IST",
        "2024-04-30 23:30 Nowhere/Land",
    ],
)
def test_one_moment_in_many_spellings(text):
    assert parse_date(text) == utc("2024-04-30T23:30")


@pytest.mark.parametrize(
    ("text", "moment"),
    [
        ("2024", "2024-01-01T00:00"),
        ("2024-05", "2024-05-01T00:00"),
        ("May 2024", "2024-05-01T00:00"),
        ("May 1, 2024", "2024-05-01T00:00"),
        ("1 May 99", "1999-05-01T00:00"),
        ("Feb. 29, 2024", "2024-02-29T00:00"),
        ("2024-05-01Z", "2024-05-01T00:00"),
        ("2024-05-01+02:00", "2024-04-30T22:00"),
        ("2024-05-01 or so", "2024-05-01T00:00"),
        ("2024-05-01T25:00", "2024-05-01T00:00"),
        ("2024-05-01T01:30+99:00", "2024-05-01T01:30"),
        ("2024-01-01 01:30 Europe/Berlin", "2024-01-01T00:30"),
        ("2024-01-01 01:30 ET", "2024-01-01T06:30"),
    ],
)
def test_days_and_seasons(text, moment):
    assert parse_date(text) == utc(moment)


@pytest.mark.parametrize(
    "text",
    [
        *(None, "", "soon", "10:30", "Monday", "May 1", "May 1 10:30 +0200", "May 1 2030h", "12", "1714519800"),
        *("01/02/2024", "01/02/24", "2024-02-30", "1969-12-31", "0001-01-01 00:00 CEST", "May " + "9" * 90),
    ],
)
def test_what_names_no_day_is_no_date(text):
    assert parse_date(text) is None
