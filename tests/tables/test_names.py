import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from floraljax.errors import InputError
from floraljax.tables import read_table
from floraljax.tables.names import near_twins, read_names


def slips(word):
    """Every word that one dropped, changed or swapped letter after the first makes."""
    cuts = [(word[:at], word[at:]) for at in range(1, len(word))]
    found = {left + letter + right[1:] for left, right in cuts for letter in ("", *"abc")}
    return found | {left + right[1] + right[0] + right[2:] for left, right in cuts if right[1:]}


@given(st.lists(st.text("abc", min_size=5, max_size=6), max_size=40, unique=True))
def test_near_twins_are_one_slip_apart(names):
    pairs = [(i, j) for i in range(len(names)) for j in range(len(names)) if i != j]
    assert near_twins(names) == [
        (i, j) for i, j in pairs if names[i] in slips(names[j]) or names[j] in slips(names[i])
    ]


def names(*cells):
    return read_names(read_table(pd.DataFrame({"name": cells})), "name").levels


@pytest.mark.parametrize("cell", ["S10\tmown", "S10\nby the gate", "S1\t0", "S1\r\n0", "S1\u00a00"])
def test_a_break_inside_a_name_makes_no_new_name(cell):
    with pytest.raises(InputError, match=r"row 1.*line break.*may mean 'S10'"):
        names("S10", cell, "S11")


@pytest.mark.parametrize("gap", ["\t", "\n", "\u00a0"])
def test_a_break_between_words_is_a_space(gap):
    assert names("Parus", "Parus major", f"Parus{gap}major") == ("Parus", "Parus major")
    assert names(*["ley", f"ley{gap}mown"] * 2) == ("ley", "ley mown")
