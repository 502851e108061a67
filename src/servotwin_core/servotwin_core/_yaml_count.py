"""Counts a YAML text's values from its punctuation, since the parser takes seconds to reach the limit."""

import re


def _token(punctuation: str) -> re.Pattern[str]:
    """The next token, at a place where `punctuation` ends an unquoted text."""
    return re.compile(
        rf"""(?: [\s\ufeff] | \#[^\r\n]*+ )*+
        (?: (?P<mark> [\[\]{{}},] | [-:](?!\S) | (?<=["']): )
        |   "(?: [^"\\] | \\. )*+"? | '[^']*+'?
        |   [&!][^\s{punctuation}]*+  # An anchor or a tag.
        |   [|>].*  # Only the parser knows where a block of text ends, so the rest is left to it.
        |   . (?: [^\s:{punctuation}] | :(?=[^\s{punctuation}]) | [ \t]++(?!\#) )*+
        )""",
        re.VERBOSE | re.DOTALL,
    )


_OUTSIDE_BRACKETS, _INSIDE_BRACKETS = _token(""), _token(r",\[\]{}")
_VALUES = {"-": 1, ":": 2}
"""An item; a key and its value."""


def has_more_values(text: str, limit: int) -> bool:
    """Keys, lists and mappings are values too. An alias counts as one, so False is not the last word.

    Each line of an unquoted text of several lines is read as if it began a value.
    """
    count, place, previous = 1, 0, ""
    brackets: list[str] = []
    while count <= limit and (
        found := (_INSIDE_BRACKETS if brackets else _OUTSIDE_BRACKETS).match(text, place)
    ):
        mark, place = found["mark"] or "", found.end()
        starts_item = previous in ("[", ",") and brackets[-1:] == ["["] and mark != "]"
        count += starts_item + _VALUES.get(mark, 0)
        if mark in ("[", "{"):
            brackets.append(mark)
        elif mark in ("]", "}"):
            del brackets[-1:]
        previous = mark
    return count > limit
