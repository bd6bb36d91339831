"""Which filters are subscribed to, and which copy of a message is kept."""

from itertools import product

from hypothesis import given
from hypothesis import strategies as st
from paho.mqtt.client import topic_matches_sub as matches

from offnominal_agent.sources.mqtt.filters import Crossings, without_covered

TOPICS = ["/".join(levels) for depth in range(1, 5) for levels in product("abc", repeat=depth)]
LEVELS = st.lists(st.sampled_from("ab+"), max_size=3)
FILTERS = st.lists(
    st.builds(lambda levels, last: "/".join([*levels, last]), LEVELS, st.sampled_from("ab+#")), max_size=5
)


def test_filters_that_cross_stay_as_they_are_and_a_covered_one_is_left_out():
    assert without_covered(["+/pump/amps", "line1/#", "line1/fan"]) == ["+/pump/amps", "line1/#"]


@given(FILTERS)
def test_each_message_that_was_asked_for_is_kept_once_and_no_other_comes(asked):
    filters = without_covered(asked)
    crossings = Crossings(filters)
    for topic in TOPICS:
        copies = [{crossings.identifiers.get(each)} - {None} for each in filters if matches(each, topic)]
        kept = [each for each in copies if not crossings.is_copy(topic.encode(), each)]
        assert len(kept) == any(matches(each, topic) for each in asked)
        # Some brokers send one message with all of the identifiers.
        assert not crossings.is_copy(topic.encode(), set().union(*copies))


def test_what_was_queued_before_a_filter_was_put_ahead_is_kept():
    before, after = Crossings(["+/fan/rpm", "line1/#"]), Crossings(["+/fan/rpm", "+/pump/amps", "line1/#"])
    assert not after.is_copy(b"line1/pump/amps", {before.identifiers["line1/#"]})
