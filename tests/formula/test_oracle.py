"""Random formulas, written from trees whose meaning is worked out here by R's rules, and not by parsing."""

from itertools import combinations_with_replacement

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from floraljax.errors import InputError
from floraljax.regression.formula import parse

# As typed, and as results name them.
VARIABLES = {"a": "a", "b": "b", "v0": "v0", "w1": "w1", "höhe.2": "höhe.2", "`x + (y|z)`": "x + (y|z)"}
VARIABLES |= {"log( a )": "log(a)", "I(b**2)": "I(b^2)", "I(a>1|b=='|')": 'I(a > 1 | b == "|")'}
BINDING = {"+": 1, "-": 1, "*": 2, "/": 2, "%in%": 3, ":": 4, "^": 5}
TREES = st.recursive(
    st.sampled_from(list(VARIABLES)),
    lambda inner: (
        st.tuples(st.sampled_from(["+", "+", "-", "*", "/", ":", "%in%"]), inner, inner)
        | st.tuples(st.just("^"), st.tuples(st.just("+"), inner, inner), st.sampled_from("23"))
    ),
    max_leaves=5,
)
GROUPS = {"g": [("g",)], "g:h": [("g", "h")], "g/h": [("g",), ("g", "h")], "`g|h`": [("g|h",)]}
BARS = {"|": (True, None), "||": (False, None), "|p|": (True, "p")}


def written(tree, gap, binding=0):
    """With only the brackets that R's order of operators needs."""
    if isinstance(tree, str):
        return tree
    sign, left, right = tree
    text = gap.join([written(left, gap, BINDING[sign]), sign, written(right, gap, BINDING[sign] + 1)])
    return f"({text})" if BINDING[sign] < binding else text


def meaning(tree):
    """The terms, each a set of variables (Wilkinson and Rogers 1973). None if an operand has no term."""
    if isinstance(tree, str):
        return {frozenset([VARIABLES[tree]])}
    sign, left, right = tree[0], meaning(tree[1]), tree[0] == "^" or meaning(tree[2])
    if not left or not right:
        return None
    if sign == "^":
        return {frozenset().union(*some) for some in combinations_with_replacement(left, int(tree[2]))}
    crossed = {one | other for one in left for other in right}
    return {
        "+": left | right,
        "-": left - right,
        ":": crossed,
        "*": left | right | crossed,
        "/": left | {other.union(*left) for other in right},
        "%in%": {one.union(*right) for one in left},
    }[sign]


def as_sets(terms):
    return {frozenset(variable.text for variable in term) for term in terms}


@given(
    TREES,
    TREES,
    st.sampled_from(list(GROUPS)),
    st.sampled_from(list(BARS)),
    st.sampled_from(["", " ", "\n\t", "\u00a0"]),
    st.booleans(),
)
def test_a_formula_splits_into_the_terms_that_it_was_written_from(fixed, varying, group, bar, gap, intercept):
    if not (meaning(fixed) and meaning(varying)):
        return
    start, one = ("", {frozenset()}) if intercept else ("0+", set())
    text = f"~{start}{written(fixed, gap)}+({start}{written(varying, gap)}{gap}{bar}{group}){gap}+offset(t)"
    try:
        formula = parse(text)
    except InputError as error:
        assert "more than 200 terms" in str(error) or "one term must follow %in%" in str(error)
        return
    assert as_sets(formula.fixed) == meaning(fixed) | one
    assert [offset.text for offset in formula.offsets] == ["t"]
    assert [(as_sets(g.terms), g.group, g.correlated, g.link) for g in formula.groups] == [
        (meaning(varying) | one, columns, *BARS[bar]) for columns in GROUPS[group]
    ]


X = np.array([0.5, 1.5, 3.0])
OPERATORS = {"+": (1, np.add), "-": (1, np.subtract), "*": (2, np.multiply), "/": (2, np.divide)}
OPERATORS |= {"^": (4, np.power)}


def joined(left, sign, right):
    """Each operand is its text, its value, and how tightly it binds. Powers go from the right."""
    binding, function = OPERATORS[sign]
    needs = (binding + 1, binding - 1) if sign == "^" else (binding, binding + 1)
    texts = [f"({t})" if own < need else t for (t, _, own), need in zip((left, right), needs, strict=True)]
    with np.errstate(all="ignore"):
        return f" {sign} ".join(texts), function(left[1], right[1]), binding


SUMS = st.recursive(
    st.sampled_from([("x", X, 9), ("2L", 2.0, 9), (".5", 0.5, 9), ("1e-1", 0.1, 9), ("pi", np.pi, 9)]),
    lambda inner: (
        st.builds(joined, inner, st.sampled_from(list(OPERATORS)), inner)
        | inner.map(lambda one: (f"-({one[0]})" if one[2] < 3 else f"-{one[0]}", -one[1], 3))
    ),
    max_leaves=6,
)


@given(SUMS)
def test_arithmetic_follows_the_order_of_operators_in_r(made):
    text, value, _ = joined(("x", X, 9), "+", made)
    (term,) = parse(f"~ 0 + I({text})").fixed
    np.testing.assert_array_equal(term[0].evaluate({"x": X}, {}), value)
