"""Cover values, units and classes."""

from decimal import Decimal
from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

from floraljax.errors import InputError
from floraljax.models.floral.reading.classes import SCALES
from tests.survey.sheets import covers, sheet


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("7.83", ("exact", 0.0783, 0.0783)),
        ("7,83 %", ("exact", 0.0783, 0.0783)),
        ("1,234", ("exact", 0.01234, 0.01234)),
        ("2e-3", ("exact", 2e-5, 2e-5)),
        ("-0.0", ("zero", 0, 0)),
        ("100", ("full", 1, 1)),
        ("<1", ("below", 0, 0.01)),
        ("\u2264 0,5 %", ("below", 0, 0.005)),
        ("1\u20135", ("class", 0.01, 0.05)),
        ("5% to 25%", ("class", 0.05, 0.25)),
        ("0-5", ("class", 0, 0.05)),
        (">75", ("class", 0.75, 1)),
        ("75+", ("class", 0.75, 1)),
        ("[6, 10]", ("class", 0.06, 0.1)),
        ("(0,5]", ("class", 0, 0.05)),
        ("n/a", ("missing", 0, 1)),
        ("", ("missing", 0, 1)),
    ],
)
def test_a_cell_becomes_an_interval(text, expected):
    assert covers(text, "3", unit="percent")[0] == expected


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("-999", "is negative"),
        ("trace", "not a cover value.*--classes"),
        ("none", "not a cover value"),
        ("5-1", "not a cover value"),
        ("<0", "not a cover value"),
        ("1 5-20", "not a cover value"),
        ("inf", "not a cover value"),
        ("2024-01-05", "made into a date"),
        ("05-Jan", "made into a date"),
        ("101", "101%.*--cap"),
        ("90-110", "110%.*--cap"),
        ("-", "no flowers or for no visit.*--blank"),
    ],
)
def test_a_bad_cell_is_named(text, message):
    with pytest.raises(InputError, match=f"row 1, column 'cover'.*{message}"):
        covers("3", text, unit="percent")


@pytest.mark.parametrize(
    ("cells", "options", "first"),
    [
        (["0.5"], {"header": "cover_pct"}, 0.005),
        (["0.5"], {"header": "% Cover"}, 0.005),
        (["0.5"], {"header": "Flower cover (percent)"}, 0.005),
        (["0.5"], {"header": "cover_proportion"}, 0.5),
        (["0.5"], {"header": "cover_pct", "unit": "proportion"}, 0.5),
        (["0.5%"], {}, 0.005),
        (["0.5%"], {"unit": "proportion"}, 0.005),
        (["0.5", "3", "4%"], {}, 0.005),
        (["0.5", "10.1"], {}, 0.005),
        (["0.5", "10-20"], {}, 0.005),
        (["0", "NA"], {}, 0),
    ],
)
def test_the_unit_is_told(cells, options, first):
    assert covers(*cells, **options)[0][1] == first


@pytest.mark.parametrize("cells", [["0.1", "0.9"], ["1", "5", "10"], ["<1", "0"], ["12%", "0.05"]])
def test_an_unclear_unit_is_asked_for(cells):
    with pytest.raises(InputError, match=r"--unit percent.*--unit proportion.*--classes"):
        covers(*cells)


def test_blanks_and_dashes_mean_what_the_user_or_the_sheet_says():
    assert [kind for kind, *_ in covers("-", "0", "20")] == ["missing", "zero", "exact"]
    assert [kind for kind, *_ in covers("-", "", "not visited", blank="zero")] == ["zero", "zero", "missing"]
    with pytest.raises(InputError, match="no visit has a value"):
        covers("NA", "")


def test_below_one_is_no_proportion():
    with pytest.raises(InputError, match=r"'<1' allows any cover.*--unit"):
        covers("<1", "0.2", unit="proportion")


def test_cap_makes_a_visit_full():
    assert covers("130", "90-110", cap=True) == [("full", 1, 1), ("class", 0.9, 1)]


@pytest.mark.parametrize(
    ("labels", "bounds"),
    [
        (["<1", "1-5%", "6-10%", "61%_plus"], [(0, 0.01), (0.01, 0.055), (0.055, 0.105), (0.605, 1)]),
        (["1-5%", "11-20%"], [(0.01, 0.055), (0.105, 0.205)]),  # nobody recorded 6-10%
        (["0-5%", "25-50%"], [(0, 0.05), (0.25, 0.5)]),
        (["1-4.9%", "5-10%"], [(0.01, 0.0495), (0.0495, 0.1)]),
        (["1-2%", "2-3%", "3-4%"], [(0.01, 0.02), (0.02, 0.03), (0.03, 0.04)]),
        (["1-3%", "4-9%"], [(0.01, 0.035), (0.035, 0.09)]),
        (["0.01-0.05", "0.06-0.1"], [(0.01, 0.055), (0.055, 0.105)]),
    ],
)
def test_gaps_between_classes_are_split(labels, bounds):
    assert [
        found[1:] for found in covers(*labels, unit="proportion" if "%" not in labels[-1] else None)
    ] == bounds


def test_named_scales():
    assert covers("+", "2A", "5.0", "0", "NA", classes="Braun Blanquet") == [
        ("class", 0, 0.01),
        ("class", 0.05, 0.125),
        ("class", 0.75, 1),
        ("zero", 0, 0),
        ("missing", 0, 1),
    ]
    assert covers(5, 10, classes="domin") == [("class", 0.105, 0.255), ("class", 0.905, 1)]
    with pytest.raises(InputError, match=r"row 1.*'7' is not one of the classes \(1, 2, 3, 4, 5, 6\)"):
        covers(1, 7, classes="daubenmire")
    with pytest.raises(InputError, match="Did you mean 'daubenmire'"):
        covers(1, classes="daubenmir")


@pytest.mark.parametrize(
    ("name", "codes"), [("braun-blanquet", "+12345"), ("domin", [*"3456789", "10"]), ("daubenmire", "123456")]
)
def test_named_scales_tile_the_unit_interval(name, codes):
    bounds = [SCALES[name][code] for code in codes]
    assert (bounds[0][0], bounds[-1][1]) == (0, 1)
    assert all(low[1] == high[0] for low, high in pairwise(bounds))


@pytest.mark.parametrize(
    ("name", "published"),
    [
        # The limits of `coverscale` in the R package vegan.
        ("braun-blanquet", "+ <1, 1 1-5, 2 5-25, 3 25-50, 4 50-75, 5 75-100"),
        # As Britain's National Vegetation Classification writes them.
        ("domin", "1 <4, 2 <4, 3 <4, 4 4-10, 5 11-25, 6 26-33, 7 34-50, 8 51-75, 9 76-90, 10 91-100"),
        ("daubenmire", "1 <5, 2 5-25, 3 25-50, 4 50-75, 5 75-95, 6 95-100"),
    ],
)
def test_a_named_scale_is_its_published_labels(name, published):
    codes, labels = zip(*map(str.split, published.split(",")), strict=True)
    spelled = covers(*(f"{label}%" for label in labels))
    for named, (_, *bounds) in zip(covers(*codes, classes=name), spelled, strict=True):
        assert list(named[1:]) == pytest.approx(bounds)


def test_a_table_of_classes_is_used_as_written():
    classes = sheet("class,lower_pct,upper_pct | -,0,0 | Trace,0,1 | 1-5%,1,5 | 6-10%,6,10")
    assert covers("-", "trace", "1 - 5 %", "6-10%", classes=classes) == [
        ("zero", 0, 0),
        ("class", 0, 0.01),
        ("class", 0.01, 0.05),
        ("class", 0.06, 0.1),
    ]


@pytest.mark.parametrize(
    ("rows", "message"),
    [("a,5,1", "Swap them"), ("a,5,120", "0 to 100%"), ("a,,5", "no value"), ("a,0,1 | A,1,2", "twice")],
)
def test_a_bad_table_of_classes_is_refused(rows, message):
    with pytest.raises(InputError, match=message):
        covers("a", classes=sheet(f"class,lower_pct,upper_pct | {rows}"))


@given(
    st.decimals("0.000001", "99.999999", places=6), st.sampled_from(["{}", "{}%", " {} % "]), st.booleans()
)
def test_a_percentage_is_the_very_float_of_its_proportion(percent, form, comma):
    text = form.format(percent).replace(".", "," if comma else ".")
    share = float(percent / Decimal(100))
    assert covers(text, f"<{text}", unit="percent") == [("exact", share, share), ("below", 0, share)]


@given(st.sets(st.integers(1, 49), min_size=1, max_size=8))
def test_whole_number_classes_tile_the_unit_interval(halves):
    ends = [*sorted(2 * half for half in halves), 100]
    labels = [f"{low + 1}-{high}%" for low, high in pairwise([-1, *ends])]
    found = covers(*labels)
    cuts = [0, *((end + 0.5) / 100 for end in ends[:-1]), 1]
    assert [lower for _, lower, _ in found] == pytest.approx(cuts[:-1], abs=1e-15)
    assert [upper for *_, upper in found] == pytest.approx(cuts[1:], abs=1e-15)


@given(st.lists(st.text("0159.,-<>=%+e []", max_size=7), min_size=1, max_size=3), st.booleans())
def test_any_text_gives_an_interval_or_an_input_error(cells, percent):
    try:
        found = covers(*cells, unit="percent" if percent else "proportion")
    except InputError as error:
        assert "'cover'" in str(error)
    else:
        assert all(0 <= lower <= upper <= 1 for _, lower, upper in found)
