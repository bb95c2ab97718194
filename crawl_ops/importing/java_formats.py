"""Numbers and dates as Java prints them."""

import re
from datetime import UTC, datetime, timedelta, timezone
from decimal import Decimal

import numpy as np

EPOCH = datetime.fromtimestamp(0, UTC)
_DAYS = ("Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun")
_MONTHS = ("Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec")
_DATE = re.compile(rf"\w{{3}} ({'|'.join(_MONTHS)}) +(\d\d?) (\d\d):(\d\d):(\d\d) (\S+) (\d{{4}})")
_OFFSET = re.compile(r"(?:GMT|UTC)?([+-])(\d\d?):?(\d\d)?")
_ZONES_AT = {
    -10: "HST", -9: "AKST", -8: "PST AKDT", -7: "MST PDT", -6: "CST MDT", -5: "EST CDT COT PET", -4: "EDT AST CLT",
    -3.5: "NST", -3: "ADT BRT ART CLST", -2.5: "NDT", -2: "BRST", 0: "UTC GMT WET", 1: "CET BST WEST WAT MET",
    2: "CEST EET SAST CAT MEST", 3: "EEST MSK EAT TRT IDT", 3.5: "IRST", 4: "MSD GST", 5: "PKT", 5.5: "IST",
    7: "ICT WIB", 8: "HKT SGT AWST MYT PHT", 9: "JST KST", 9.5: "ACST", 10: "AEST", 10.5: "ACDT", 11: "AEDT",
    12: "NZST", 13: "NZDT",
}  # fmt: skip
_ZONES = {name: hours for hours, names in _ZONES_AT.items() for name in names.split()}
_AMBIGUOUS = ("CST", "IST", "AST", "BST")


def float_text(value: float) -> str:
    return _decimal(str(np.float32(value)))


def double_text(value: float) -> str:
    return _decimal(repr(float(value)))


def _decimal(shortest: str) -> str:
    value = Decimal(shortest).normalize()
    if not value.is_finite():
        return str(value)
    plain = not value or Decimal("0.001") <= abs(value) < 10**7
    digits, mark, exponent = (f"{value:f}" if plain else f"{value:E}").partition("E")
    return f"{digits}{'' if '.' in digits else '.0'}{mark}{exponent.removeprefix('+')}"


def date_text(time: datetime | None) -> str:
    """Format a time in UTC, and in English whatever the locale. None is the start of 1970."""
    time = (time or EPOCH).astimezone(UTC)
    return f"{_DAYS[time.weekday()]} {_MONTHS[time.month - 1]} {time:%d %H:%M:%S} UTC {time.year}"


def read_date(text: str) -> tuple[datetime, str | None]:
    """Parse a time, and also return a warning if its zone had to be guessed. Raise ValueError if it is none."""
    if not (found := _DATE.fullmatch(text)):
        try:
            time = datetime.fromisoformat(text)
        except ValueError:
            raise ValueError(f'"{text[:60]}" is not a date such as "{date_text(None)}"') from None
        return time.replace(tzinfo=time.tzinfo or UTC), None
    month, day, hour, minute, second, zone, year = found.groups()
    hours, warning = _ZONES.get(zone, 0), None
    if offset := _OFFSET.fullmatch(zone):
        hours = int(f"{offset[1]}1") * (int(offset[2]) + int(offset[3] or 0) / 60)
    elif zone in _AMBIGUOUS or zone not in _ZONES:
        warning = f"The time zone {zone} is read as UTC{hours:+g}. If that is wrong, dump again with TZ=UTC."
    clock, tzinfo = (int(hour), int(minute), int(second)), timezone(timedelta(hours=hours))
    return datetime(int(year), _MONTHS.index(month) + 1, int(day), *clock, tzinfo=tzinfo), warning
