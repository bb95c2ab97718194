"""The time zone in a written date. dateutil knows few names, and reads `GMT+2` as two hours west."""

import re
from datetime import UTC, timedelta, timezone, tzinfo
from functools import cache

# Hours east of UTC. Names with several common meanings, such as IST, are left out, except those of RFC 822.
_ABBREVIATIONS = {
    -10: "HST",
    -9: "AKST HDT",
    -8: "PST AKDT",
    -7: "MST PDT",
    -6: "CST MDT",
    -5: "EST CDT COT PET",
    -4: "AST EDT CLT VET",
    -3.5: "NST",
    -3: "ADT ART BRT CLST UYT",
    -2.5: "NDT",
    -2: "BRST",
    0: "Z UT UTC GMT WET",
    1: "BST CET MET MEZ WAT WEST",
    2: "CEST MEST MESZ EET CAT SAST",
    3: "EEST EAT IDT MSK TRT",
    3.5: "IRST",
    5: "PKT UZT",
    5.75: "NPT",
    7: "ICT WIB",
    8: "AWST HKT MYT PHT SGT WITA",
    9: "JST KST WIT",
    9.5: "ACST",
    10: "AEST",
    10.5: "ACDT",
    11: "AEDT",
    12: "NZST",
    13: "NZDT",
}
_FIXED = {name: timezone(timedelta(hours=hours)) for hours, names in _ABBREVIATIONS.items() for name in names.split()}
_SEASONAL = {"ET": "America/New_York", "CT": "America/Chicago", "MT": "America/Denver", "PT": "America/Los_Angeles"}
_TIME_AND_ZONE = re.compile(
    r"""
    (?P<time>
        (?: \d:\d\d (?::\d\d (?:[.,]\d{1,12}+)?)? | (?<=\d)T\d{4,6}+ | \d(?=\ ?[ap]\.?m\b) )  # 1:30, T0130, 5 pm
        (?: \ ?[ap]\.?m\b\.? )?
    )
    (?: \ ? (?:(?:GMT|UTC?)\ ?)? (?P<sign>[-+\u2212]) (?P<hours>\d\d?) (?::?(?P<minutes>\d\d))? (?!\d) )?
    (?: ,?\ ? (?! (?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec) ) (?P<name>[a-z][\w/+-]{0,40}+) )?
    (?: \ ? [\[(] !? (?P<remark>[^\])]{1,60}+) [\])] (?:\[[^\]]{1,40}+\])? )?
    """,
    re.IGNORECASE | re.VERBOSE,
)


def split_zone(text: str) -> tuple[str, tzinfo]:
    """Return a date without the zone that follows its time, and that zone, or UTC. An offset overrules a name."""
    found = _TIME_AND_ZONE.search(text)
    if found is None:
        return text, UTC
    local = text[: found.end("time")] + text[found.end() :]
    if found["sign"]:
        offset = timedelta(hours=int(found["hours"]), minutes=int(found["minutes"] or 0))
        if offset < timedelta(days=1):
            return local, timezone(offset if found["sign"] == "+" else -offset)
    return local, _named(found["name"] or "") or _named(found["remark"] or "") or UTC


def _named(name: str) -> tzinfo | None:
    name = _SEASONAL.get(name.upper(), name).upper()
    if "/" not in name:
        return _FIXED.get(name)
    from zoneinfo import ZoneInfo

    return ZoneInfo(key) if (key := _iana_names().get(name)) else None


@cache
def _iana_names() -> dict[str, str]:
    """Map the names in upper case to their spelling. ZoneInfo opens a name as a path, so it gets no other."""
    from zoneinfo import available_timezones

    return {key.upper(): key for key in available_timezones()}
