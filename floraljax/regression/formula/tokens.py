"""A formula's text as words, numbers, signs and bracketed runs of them."""

import re
from collections.abc import Collection, Iterator
from typing import NamedTuple

from floraljax.errors import InputError

MAX_LENGTH = 2000
MAX_DEPTH = 12

_TOKEN = re.compile(
    r"""\s*(?:
      (?P<number>(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][+-]?[0-9]+)?)L?(?![\w.])
    | (?:(?:splines|stats|base|brms)::)?(?P<name>[^\W0-9][\w.]*|`[^`]+`)
    | (?P<text>"[^"]*"|'[^']*')
    | (?P<sign>\|\||\*\*|[<>=!]=|%in%|[-+*/:^|~(),=<>&!])
    )""",
    re.VERBOSE,
)
_SPACED = ("+", "-", "*", "|", "||", "&", "=", "==", "!=", "<", "<=", ">", ">=", "%in%")


class Token(NamedTuple):
    """A number, name, text or sign, or a bracket with the tokens `inside` it."""

    kind: str
    value: str
    inside: tuple["Token", ...] = ()

    def is_sign(self, *signs: str) -> bool:
        return self.kind == "sign" and self.value in signs


type Tokens = tuple[Token, ...]


def tokenise(text: str) -> Tokens:
    """The tokens of `text`, nested by its brackets."""
    if len(text) > MAX_LENGTH:
        raise InputError(f"It is longer than {MAX_LENGTH:,} characters. Shorten it.")
    open_runs: list[list[Token]] = [[]]
    for token in _scan(text.rstrip()):
        if token.is_sign("("):
            open_runs.append([])
            if len(open_runs) > MAX_DEPTH + 1:
                raise InputError(f"Its brackets nest more than {MAX_DEPTH} deep. Simplify it.")
        elif not token.is_sign(")"):
            open_runs[-1].append(token)
        elif len(open_runs) == 1:
            raise InputError("A ')' closes nothing. Remove it, or add its '('.")
        else:
            inside = tuple(open_runs.pop())
            open_runs[-1].append(Token("bracket", "", inside))
    if len(open_runs) > 1:
        raise InputError("A '(' is never closed. Add its ')'.")
    return tuple(open_runs[0])


def split(tokens: Tokens, signs: Collection[str]) -> list[tuple[str, Tokens]]:
    """The runs between `signs` outside brackets, each with the sign before it ("" for the first)."""
    cuts = [index for index, token in enumerate(tokens) if token.is_sign(*signs)]
    return [
        (tokens[start].value if start >= 0 else "", tokens[start + 1 : stop])
        for start, stop in zip([-1, *cuts], [*cuts, len(tokens)], strict=True)
    ]


def deparse(tokens: Tokens) -> str:
    """`tokens` as text, spaced in one way however they were typed."""
    pieces: list[str] = []
    for index, token in enumerate(tokens):
        follows_value = index > 0 and tokens[index - 1].kind != "sign"
        if token.kind == "bracket":
            pieces.append(f"({deparse(token.inside)})")
        elif token.kind == "sign":
            spaced = follows_value and token.value in _SPACED
            pieces.append(f" {token.value} " if spaced else token.value.replace(",", ", "))
        else:
            space = " " if follows_value else ""
            pieces.append(space + _quoted(token))
    return "".join(pieces)


def _quoted(token: Token) -> str:
    if token.kind == "text":
        return f"'{token.value}'" if '"' in token.value else f'"{token.value}"'
    plain = token.kind == "number" or re.fullmatch(r"[^\W0-9][\w.]*", token.value)
    return token.value if plain else f"`{token.value}`"


def _scan(text: str) -> Iterator[Token]:
    position = 0
    while position < len(text):
        match = _TOKEN.match(text, position)
        if match is None or match.lastgroup is None:
            raise InputError(
                f"Cannot read it from {text[position:].lstrip()[:20]!r} on. "
                "Put a column whose name has spaces or signs between backticks, as in `wind speed`."
            )
        value = match[match.lastgroup]
        yield Token(match.lastgroup, value[1:-1] if value[0] in "`'\"" else value.replace("**", "^"))
        position = match.end()
