"""Columns that name sites, species, periods or land uses, where a typing error would add one more."""

import re
import unicodedata
from collections.abc import Callable, Iterator, Sequence
from itertools import permutations

import numpy as np
import pyarrow as pa

from floraljax.errors import InputError
from floraljax.tables import cells
from floraljax.tables.factor import Factor
from floraljax.tables.groups import RowGroups
from floraljax.tables.table import LOOKS_LIKE_TOTALS, Table, quoted

_JOINS = re.compile(r"(?<=[^\W\d_])(?:[ _-]+(?=[^\W_])|\.$)")
# "NA" is not here, since it is a name too. Nor is "sum", which is short for summer.
_NO_NAMES = {
    r"#(n/a|ref!|div/0!|value!|name\?|num!|null!)|n/a|<na>|\?+": "names nothing. Give the name.",
    "ditto|do\\.|[\"'\u3003\u201c\u201d\u2033|-]+": "names nothing, or is a ditto mark. Write the name out.",
    r"(.+ )?(sub-?)?totals?:?|(overall )?(mean|average):?": LOOKS_LIKE_TOTALS,
}
_BREAKS, _HARD_SPACES = "\t\r\n\v", "\u00a0\u2007\u202f"
_LONG_WORD = re.compile(r"[^\W\d_]{5,}")
_RARER = 5  # a name is suspect beside a near twin that has this many times its rows
_LONGEST = 80  # characters of a name that is searched for typing errors


def spelling_key(name: str) -> str:
    """What `Field edge`, `field_edge` and `field-edge.` share."""
    return _JOINS.sub("", unicodedata.normalize("NFKC", name).casefold())


def read_names(table: Table, column: str) -> Factor:
    """A column of names, none of which is blank or fails `refuse_non_names`."""
    names = table.factor(column)
    refuse_non_names(table, column, names)
    return names


def refuse_non_names(table: Table, column: str, names: Factor) -> None:
    """Stop at a spreadsheet's errors, ditto marks, totals and broken names."""
    texts = pa.array(names.levels, pa.large_string())
    for pattern, problem in _NO_NAMES.items():
        matched = cells.matches(texts, f"(?i)^(?:{pattern})$")
        if not matched.all():
            table.refuse(matched[names.codes], column, problem)
    _refuse_broken_names(table, column, names)


def _refuse_broken_names(table: Table, column: str, names: Factor) -> None:
    """Stop at a rare name that is a commoner one with a break inside it, or with a remark after a break.

    A spreadsheet hardly shows tabs, line breaks and non-breaking spaces, which otherwise count as spaces.
    """
    broken = cells.matches(cells.trimmed(table.array(column)), f"[{_BREAKS}{_HARD_SPACES}]")
    if not broken.any():
        return
    rows = dict(zip(names.levels, np.bincount(names.codes).tolist(), strict=True))
    codes, first = np.unique(names.codes[broken], return_index=True)
    unbroken = set(names.codes[~broken].tolist())
    for code, text in zip(codes, table.text(column)[broken][first], strict=True):
        name, pieces = names.levels[code], re.split(f"[{_BREAKS}]", text.strip())
        for other in map(cells.label, [*pieces, re.sub(f"[{_BREAKS}{_HARD_SPACES}]", "", text)]):
            rarer = other in rows and (rows[name] == 1 or rows[name] < rows[other])
            if rarer and other != name and code not in unbroken:
                problem = f"has a tab, line break or non-breaking space, and may mean {quoted(other)}."
                raise table.error(names.codes == code, column, f"{problem} Retype it with plain spaces only.")


def _respellings(names: Factor, key: Callable[[str], str]) -> Iterator[tuple[int, str]]:
    """The code of each name that shares its `key` with a commoner one, and that commoner name."""
    commonest: dict[str, str] = {}
    for code in np.argsort(-np.bincount(names.codes), kind="stable").tolist():
        usual = commonest.setdefault(key(names.levels[code]), names.levels[code])
        if usual != names.levels[code]:
            yield code, usual


def refuse_respellings(
    table: Table, column: str, names: Factor, key: Callable[[str], str] = spelling_key
) -> None:
    """Stop at two names with one `key`, and point to the rarer."""
    for code, usual in _respellings(names, key):
        table.refuse(names.codes == code, column, _respelt(usual))


def merge_respellings(names: Factor, noun: str, notes: list[str]) -> Factor:
    """Merge names with one `spelling_key` under the commonest of them, and add that to `notes`."""
    levels = list(names.levels)
    for code, usual in _respellings(names, spelling_key):
        notes.append(f"The {noun} {quoted(levels[code])} was read as {quoted(usual)}.")
        levels[code] = usual
    return names.renamed(levels)


def refuse_typos(table: Table, column: str, names: Factor) -> None:
    """Stop at a rare name that is one typing error from a common one."""
    rows = np.bincount(names.codes)
    for rare, common in near_twins(names.levels):
        if _RARER * rows[rare] <= rows[common]:
            raise table.error(names.codes == rare, column, _respelt(names.levels[common]))


def join_names(table: Table, parts: Sequence[Factor], noun: str) -> Factor:
    """One name for each row from its name in several columns, such as lsk02-2011."""
    if len(parts) == 1:
        return parts[0]
    groups = RowGroups.by(*parts)
    columns = [part.take(groups.first).labels for part in parts]
    names = Factor.from_codes(groups.codes, ["-".join(pieces) for pieces in zip(*columns, strict=True)])
    same_name = RowGroups.by(names)
    clash = same_name.differing(groups.codes)
    if clash.any():
        raise InputError(
            f"{table.where(same_name.rows_with(clash))}: two {noun}s would both be called "
            f"{quoted(names.at(clash.argmax()))}. Rename one."
        )
    return names


def near_twins(names: Sequence[str]) -> list[tuple[int, int]]:
    """The positions, in both orders, of names that differ by one letter or by two swapped letters.

    Such names become equal when a letter is dropped from either or both. Only the lower-case letters inside
    a word of five or more are dropped, so `mown` and `sown`, `strip A` and `strip B`, and codes stay apart.
    """
    # For each shortened name: the names that give it, and where the letter was dropped (-1 if none was).
    origins: dict[str, list[tuple[int, int]]] = {}
    for code, name in enumerate(names):
        origins.setdefault(name, []).append((code, -1))
        for word in _LONG_WORD.finditer(name if len(name) <= _LONGEST else ""):
            for at in range(word.start() + 1, word.end()):
                if name[at].islower():
                    origins.setdefault(name[:at] + name[at + 1 :], []).append((code, at))
    pairs = set()
    for candidates in origins.values():
        for (first, i), (second, j) in permutations(candidates, 2):
            one_letter = i == j or -1 in (i, j)
            swapped = abs(i - j) == 1 and names[first][i] == names[second][j]
            if first != second and (one_letter or swapped):
                pairs.add((first, second))
    return sorted(pairs)


def _respelt(other: str) -> str:
    return f"looks like another spelling of {quoted(other)}. Spell them alike, or make them differ more."
