"""Detect the language of a text from a short sample of its prose."""

import re

from turbohtml.detect import LanguageDetection, detect_language

_PLACES = 8
_LONGEST_LINE = 300
_PIECE, _SAMPLE = 60, 120  # The detector's time grows with the sample.
_LEAST_LETTER_BYTES = 50  # In UTF-8, so that a script whose letters say more needs fewer of them.
_CONFIDENT = LanguageDetection(threshold=0.8)
_LATIN = re.compile("[!-\u02ff\u1e00-\u206f]+")  # With digits and punctuation.

# Words that are common in English and rare in other languages, unlike "is", "in", "of", "to" and "for".
_ENGLISH = {"the", "The", "and", "that", "with", "this", "This", "you", "your", "from", "which", "our", "it", "they"}
_ENGLISH |= {"have", "been", "their", "when", "what", "there", "would", "about", "into", "not"}

# The detector answers in ISO 639-3, and BCP 47 takes the two-letter code where there is one.
_CODES = """
    afr:af aka:ak amh:am ara:ar aze:az bel:be ben:bn bul:bg cat:ca ces:cs cmn:zh cym:cy dan:da deu:de ell:el eng:en
    epo:eo est:et fin:fi fra:fr guj:gu heb:he hin:hi hrv:hr hun:hu hye:hy ind:id ita:it jav:jv jpn:ja kan:kn kat:ka
    khm:km kor:ko lat:la lav:lv lit:lt mal:ml mar:mr mkd:mk mya:my nep:ne nld:nl nob:nb ori:or pan:pa pes:fa pol:pl
    por:pt ron:ro rus:ru sin:si slk:sk slv:sl sna:sn spa:es srp:sr swe:sv tam:ta tel:te tgl:tl tha:th tuk:tk tur:tr
    ukr:uk urd:ur uzb:uz vie:vi yid:yi zul:zu"""
_TAGS = dict(pair.split(":") for pair in _CODES.split())


def detected_language(text: str | None) -> str | None:
    """Return a text's language as a BCP 47 primary tag, such as `de`. Return None if it is too short or unclear."""
    lines = _longest_lines(text or "")
    if _is_plainly_english(lines):
        return "en"
    if not _is_prose(sample := _sample(lines)):
        return None
    code = detect_language(_main_script(sample), _CONFIDENT).language
    return code and _TAGS.get(code, code)


def _longest_lines(text: str) -> list[str]:
    """Return the lines at evenly spaced places, longest first, at a cost that does not grow with the text.

    A place is likelier to fall in a paragraph than in a menu, whose lines are short.
    """
    if len(text) <= 2 * _LONGEST_LINE:
        return sorted(dict.fromkeys(text.split("\n")), key=len, reverse=True)
    lines: dict[str, None] = {}
    step = len(text) // (_PLACES + 2)  # The last fifth is left out, since it holds the footer.
    for place in range(step, step * _PLACES + 1, step):
        earliest = max(place - _LONGEST_LINE, 0)
        start = text.rfind("\n", earliest, place) + 1 or earliest
        lines[text[start : start + _LONGEST_LINE].partition("\n")[0]] = None
    return sorted(lines, key=len, reverse=True)


def _sample(lines: list[str]) -> str:
    """Join the starts of the lines. Where they are too few to fill the sample, take more of each."""
    sample = " ".join([line[:_PIECE] for line in lines])
    return (sample if len(sample) >= _SAMPLE else " ".join(lines))[:_SAMPLE]


def _main_script(sample: str) -> str:
    """Drop the Latin letters if they are the lesser part in UTF-8. By count, a few names would outweigh Chinese."""
    if sample.isascii():
        return sample
    others = _LATIN.sub("", sample)
    return others if len(others.replace(" ", "").encode()) > len(sample.encode()) / 2 else sample


def _is_plainly_english(lines: list[str]) -> bool:
    """Tell whether most of the three longest lines have common English words, which spares the detector's time."""
    found = [words for line in lines[:3] if (words := _ENGLISH.intersection(line.split()))]
    return len(found) >= 2 and len(set().union(*found)) >= 2


def _is_prose(sample: str) -> bool:
    """Tell whether a sample has letters enough, and is no list of names, of which the detector is wrongly sure."""
    if len("".join(filter(str.isalpha, sample)).encode()) < _LEAST_LETTER_BYTES:
        return False
    words = sample.split()
    return not sample.isascii() or sum(word.isalpha() and word.islower() for word in words) > len(words) / 4
