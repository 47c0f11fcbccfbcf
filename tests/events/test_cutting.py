"""A record that is cut at a moment gives the same rows, whatever was read of it before."""

from cohort_patients import hour, record, row
from hypothesis import given
from hypothesis import strategies as st

CELLS = {
    "creatinine": {"value": 1.2},
    "vancomycin": {},
    "norepinephrine": {"value": 0.1},
    "J18.9": {},
    "culture": {"specimen": "blood", "organism": "E. coli"},
    "susceptibility": {"organism": "E. coli", "antibiotic": "cefepime", "text": "R"},
}
hours = st.integers(0, 6)
later = st.none() | st.integers(1, 6)


@given(st.lists(st.tuples(st.sampled_from(list(CELLS)), hours, later, later), min_size=1), later)
def test_rows_that_were_read_before_the_cut_bring_nothing_from_the_future(drawn, at):
    rows = [
        row(code, time, end=length and time + length, seen=delay and time + delay, **CELLS[code])
        for code, time, length, delay in drawn
    ]
    unread, read = record(*rows), record(*rows)
    whole = read.rows(*read.codes)
    expected, found = (one.known_at(hour(at)) for one in (unread, read))
    assert found.rows(*read.codes) == expected.rows(*read.codes)
    assert read.rows(*read.codes) == whole == unread.rows(*read.codes)
    if at is not None:
        for one in found.rows(*found.codes):
            assert max(one.time, one.end_time or one.time, one.available_time or one.time) <= hour(
                at
            )
