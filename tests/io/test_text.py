import contextlib

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import echokind as ek

quickly = settings(max_examples=100, deadline=None, derandomize=True, database=None)


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    path = tmp_path_factory.mktemp("text") / "walk.csv"

    def read_text(text, **options):
        path.write_bytes(text.encode())
        return ek.read(path, **options)

    return read_text


@st.composite
def spellings(draw):
    """A function that writes rows of cells as some person or spreadsheet would."""
    delimiter, decimal = draw(st.sampled_from([",.", ";,", ";.", "\t.", "\t,"]))
    pad, newline = draw(st.sampled_from(["", " "])), draw(st.sampled_from(["\n", "\r\n"]))
    start = draw(st.sampled_from(["", "\ufeff"])) + draw(st.sampled_from(["", f"Essai 3, été{newline}{newline}"]))
    gap = draw(st.sampled_from([newline, newline * 2, newline + delimiter + newline]))
    case, quote = draw(st.sampled_from([str.lower, str.upper])), draw(st.sampled_from(["", '"']))

    def write(header, rows):
        rows = [
            [f"{c:.4f}".replace(".", decimal) if isinstance(c, float) else quote + c + quote for c in r] for r in rows
        ]
        rows = [list(map(case, header)), *rows] if header else rows
        return start + gap.join(delimiter.join(pad + cell + pad for cell in row) for row in rows) + newline

    return write


@quickly
@given(spellings(), st.booleans(), st.integers(0, 999))
def test_iq_reads_the_same_however_it_is_spelt(read, write, has_header, seed):
    values = np.random.default_rng(seed).normal(0, 30, (9, 2)).round(4)
    samples = read(write(["i", "q"] * has_header, values.tolist())).samples
    np.testing.assert_array_equal(samples, values @ [1, 1j])


@quickly
@given(spellings(), st.booleans(), st.integers(0, 5))
def test_a_labelled_table_reads_the_same_however_it_is_spelt(read, write, has_header, at):
    labels, values = ["007", "hélico", "10000000", "a b"], np.random.default_rng(at).random((4, 5)).round(4)
    rows = [[*row[:at], label, *row[at:]] for label, row in zip(labels, values.tolist(), strict=True)]
    header = [*(f"c{n}" for n in range(at)), "label", *(f"c{n}" for n in range(at, 5))]
    table = read(write(header * has_header, rows), kind="profile", label_columns=None if has_header else at)
    assert table.labels.tolist() == labels
    np.testing.assert_array_equal(table.samples, values)


@quickly
@given(st.text('0123456789.,;+-eij()" \t\n#x', max_size=60))
def test_any_text_gives_numbers_or_an_input_error(read, text):
    with contextlib.suppress(ek.InputError):
        assert read(text).samples.dtype.kind in "fc"


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("1+2i\n(3-4j)\n8.4 + -4.9i\n1e-3-2E+2i\n5\n", [1 + 2j, 3 - 4j, 8.4 - 4.9j, 0.001 - 200j, 5]),
        ("5\n1+2i\n7\n", [5, 1 + 2j, 7]),
        ("1+2i,3 - 4i,5i\n", [1 + 2j, 3 - 4j, 5j]),
        ("1,5+2,5i\n-3,25-1,0i\n", [1.5 + 2.5j, -3.25 - 1j]),
        ("1,05\n2,5\n3,75\n", [1.05, 2.5, 3.75]),
        ("1,-5\n2,5\n3,75\n", [1 - 5j, 2 + 5j, 3 + 75j]),
        ("  1.5   2\n 3  -4\n 5 6\n", [1.5 + 2j, 3 - 4j, 5 + 6j]),
        ("# I,Q\n1.5,2,\n3,4,\n5,6,\n", [1.5 + 2j, 3 + 4j, 5 + 6j]),
        (",0,1\n0,1.5,2\n1,3,4\n2,5,6\n", [1.5 + 2j, 3 + 4j, 5 + 6j]),
        ("Q,I,temperature\n1,2,20\n3,4,20\n", [2 + 1j, 4 + 3j]),
        ("x,note\n1.5,ok\n−2,\n3,gust\n", [1.5, -2, 3]),
        ("I,Q\nI,Q\n1,2\n3,4\n5,6\n", [1 + 2j, 3 + 4j, 5 + 6j]),
        ("".join(f"{n / 100},{n % 3},1\n" for n in range(20)), [n % 3 + 1j for n in range(20)]),
    ],
)
def test_forms_of_one_signal(read, text, expected):
    np.testing.assert_array_equal(read(text).samples, expected)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("1,5\n2,5\n3,5\n", "may be I and Q, or one value with a decimal comma"),
        ("1,234\t12\n2,500\t7\n", "thousands"),
        ("1.5\n2.5\n1,2i\n3.5\n4.5\n", r'walk.csv, line 3: "1,2i" is not a number'),
        ("I,Q\n1,2\n3,\n5,6\n7,8\n", "line 3"),
        ("1.5,2\n3,4,9\n5,6\n7,8\n", "line 2: has 3 values"),
        ("1.5x,2\n3.5,4\n5,6\n7,8\n", "line 1"),
        ("1.234,5;2,5\n3,5;4,5\n5,5;6,5\n", "line 1"),
        ("1\n2\n#N/A\n3\n4\n", "line 3"),
        ("1.5\n(2.5)\n3.5\n", "line 2"),
        ("I,Q\n", "no table of numbers"),
        ("time_s,x\n0,1\n.1,2\n.2,1\n.3,2\n5,1\n", "not evenly spaced"),
        ("car,1,2,3,4\nbus,5,6,7,8\n", "--label-columns 0"),
    ],
)
def test_what_is_unclear_or_wrong_is_named(read, text, message):
    with pytest.raises(ek.InputError, match=message):
        read(text)


def test_the_user_settles_what_a_comma_is(read):
    assert read("1,5\n2,5\n3,5\n", decimal=",").samples.tolist() == [1.5, 2.5, 3.5]
    assert read("1,5\n2,5\n3,5\n", decimal=".").samples.tolist() == [1 + 5j, 2 + 5j, 3 + 5j]


def test_a_time_column_states_the_rate(read):
    text = "time (ms),x\n" + "".join(f"{n * 0.2:.1f},{n % 7}\n" for n in range(50))
    assert read(text).prf == 5000
    with pytest.raises(ek.InputError, match="states a rate of 5000 Hz, but --prf says 650"):
        read(text, prf=650)


def test_columns_headed_by_numbers_are_not_a_profile(read):
    assert read("0,1,2,3\n5.5,6,7,8\n", kind="profile").samples.tolist() == [[5.5, 6, 7, 8]]
    assert read("label,0.0,0.15,0.3\n1,5,6,7\n2,5,6,8\n", kind="profile").labels.tolist() == ["1", "2"]
