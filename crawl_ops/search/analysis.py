"""How text becomes terms: once as it is written, and once stemmed in the page's language without its stop words."""

import re
import unicodedata
from functools import cache

from tantivy import Filter, TextAnalyzer, TextAnalyzerBuilder, Token, Tokenizer

STEMMED = {
    "ar": "arabic",
    "da": "danish",
    "de": "german",
    "el": "greek",
    "en": "english",
    "es": "spanish",
    "fi": "finnish",
    "fr": "french",
    "hu": "hungarian",
    "it": "italian",
    "nl": "dutch",
    "no": "norwegian",
    "pt": "portuguese",
    "ro": "romanian",
    "ru": "russian",
    "sv": "swedish",
    "ta": "tamil",
    "tr": "turkish",
}
_NO_STOP_WORDS = {"ar", "el", "ro", "ta", "tr"}
_ALIASES = {"nb": "no", "nn": "no"}

# In scripts that do not set words apart each character is a term, and a word is found as a phrase: Thai and Lao,
# Burmese, Khmer, iteration marks, kana, Han, Hangul, half-width kana and the rarer Han.
_UNSPACED = (
    "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3005-\u3007\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af\uf900-\ufaff"
    "\uff66-\uff9f\U00020000-\U000323af"
)
_UNSPACED_RUN = re.compile(f"[{_UNSPACED}]+")
_LETTER = r"[\p{Alphabetic}\p{N}]"
_LONGEST_TERM_BYTES = 130


def language_of(tag: str) -> str:
    code = tag.partition("-")[0].lower()
    return _ALIASES.get(code, code)


def composed(text: str) -> str:
    return unicodedata.normalize("NFC", text)


def spaced(text: str) -> str:
    """Put spaces between the characters of scripts that have none, as `analyzer` needs."""
    return text if text.isascii() else _UNSPACED_RUN.sub(lambda run: f" {' '.join(run[0])} ", text)


def terms_of(text: str, language: str | None = None) -> list[str]:
    """Split text into terms. Without a language they are all its words, in lower case and without accents."""
    return analyzer(language).analyze(spaced(text))


def tokens_of(text: str, language: str | None = None) -> list[Token]:
    """Return the same terms with their places, by a tokenizer that needs no spaces but is too slow to index with."""
    return analyzer(language, places=True).pre_tokenize(text).tokens


@cache
def analyzer(language: str | None = None, *, places: bool = False) -> TextAnalyzer:
    tokenizer = Tokenizer.regex(f"[{_LETTER}--[{_UNSPACED}]]+|{_LETTER}") if places else Tokenizer.simple()
    builder = TextAnalyzerBuilder(tokenizer).filter(Filter.remove_long(_LONGEST_TERM_BYTES)).filter(Filter.lowercase())
    if language:
        if language not in _NO_STOP_WORDS:
            builder = builder.filter(Filter.stopword(STEMMED[language]))
        builder = builder.filter(Filter.stemmer(STEMMED[language]))
    return builder.filter(Filter.ascii_fold()).build()
