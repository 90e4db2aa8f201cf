"""Text to search terms. Done here, so that both databases agree and neither sees the words.

A change to the terms of a text needs a schema upgrade that rebuilds the index.
"""

import re
import sqlite3
import unicodedata
from contextlib import closing

_TOKENIZER = "porter unicode61 remove_diacritics 2 categories 'L* N* M* Co'"

# Scripts that put no space between words, or none before a word's particles.
_UNSPACED = re.compile(
    "["
    "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff"  # Thai, Lao, Myanmar, Khmer
    "\u3040-\u30ff\uac00-\ud7af"  # Kana, Hangul
    "\u3400-\u9fff\U00020000-\U0003ffff"  # Han
    "]+"
)

_FILLER = re.compile(
    r"\b(?:a|about|an|and|are|as|at|be|by|did|do|does|for|from|had|has|have|her|his|how|i|in|is"
    r"|it|me|my|of|on|or|our|s|that|the|their|they|this|to|was|we|were|what|when|where|which|who"
    r"|why|with|you|your)\b",
    re.IGNORECASE,
)


def terms(text: str) -> set[str]:
    """The words of `text`, without case, accents or English endings."""
    text = unicodedata.normalize("NFKC", text.encode(errors="replace").decode()).casefold()
    text = _UNSPACED.sub(_characters_and_pairs, text.replace("\0", " "))
    # Python ships with a Porter stemmer: SQLite's.
    with closing(sqlite3.connect(":memory:")) as db:
        db.execute(f'CREATE VIRTUAL TABLE input USING fts5(text, tokenize="{_TOKENIZER}")')
        db.execute("CREATE VIRTUAL TABLE output USING fts5vocab(input, row)")
        db.execute("INSERT INTO input VALUES (?)", [text])
        return {term for (term,) in db.execute("SELECT term FROM output")}


def query_terms(query: str) -> set[str]:
    """As `terms`, without words such as "the", unless there are no others."""
    return terms(_FILLER.sub(" ", query)) or terms(query)


def _characters_and_pairs(match: re.Match[str]) -> str:
    run = match[0]
    return "".join(f" {run[at]} {run[at : at + 2]} " for at in range(len(run)))
