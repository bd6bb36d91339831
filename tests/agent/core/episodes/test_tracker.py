import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from offnominal_agent.core.episodes.tracker import EpisodeRule, Tracker
from offnominal_agent.core.limits import Verdict

UNKNOWN, NORMAL, REVIEW, ANOMALY = Verdict
RULES = st.builds(EpisodeRule, st.integers(1, 4), st.integers(1, 4), st.booleans(), st.booleans())
RUNS = st.lists(st.tuples(st.sampled_from(Verdict), st.integers(1, 5)), min_size=1, max_size=25)


def by_hand(rule, verdicts):
    """Each episode's first step, the step of its alarm and the step that closes it."""
    found, is_open, flagged, alarming, quiet = [], False, [], 0, 0
    for step, verdict in enumerate(verdicts):
        if verdict == UNKNOWN and rule.skips_unknown:
            continue
        flagged = [*flagged, step] if verdict >= REVIEW else []
        alarming = alarming + 1 if verdict == ANOMALY else 0
        quiet = quiet + 1 if verdict == NORMAL else 0
        is_open &= not rule.each_alone
        if not is_open and len(flagged) >= rule.delay:
            found.append([step if rule.each_alone else flagged[0], None, None])
            is_open = True
        if is_open and alarming >= rule.delay and found[-1][1] is None:
            found[-1][1] = step
        if is_open and quiet >= rule.clear_after:
            found[-1][2], is_open = step, False
    return found


def tracked(rule, verdicts, cuts=()):
    verdicts, tracker, found, is_open = np.array(verdicts, np.uint8), Tracker(), [], False
    for steps in filter(len, np.split(np.arange(len(verdicts)), sorted(cuts))):
        first = steps[0]
        for stretch in tracker.advance(rule, verdicts[steps], is_open=is_open and not rule.each_alone):
            if stretch.raised is not None:
                earlier = np.flatnonzero(verdicts[:first] >= REVIEW)
                found.append(
                    [earlier[stretch.start] if stretch.start < 0 else first + stretch.start, None, None]
                )
            if stretch.alarmed is not None and found[-1][1] is None:
                found[-1][1] = first + stretch.alarmed
            if stretch.closes:
                found[-1][2] = first + stretch.stop - 1
            is_open = not stretch.closes
    return found


@settings(max_examples=500)
@given(RULES, RUNS, st.lists(st.integers(1, 80), max_size=30))
def test_episodes_follow_the_stated_rule_however_the_stream_is_cut(rule, runs, cuts):
    verdicts = [verdict for verdict, count in runs for _ in range(count)]
    assert tracked(rule, verdicts, cuts) == by_hand(rule, verdicts)


@given(RULES, RUNS)
def test_a_verdict_is_first_sustained_where_the_first_alarm_is(rule, runs):
    verdicts = np.array([verdict for verdict, count in runs for _ in range(count)], np.uint8)
    alarms = [alarmed for _, alarmed, _ in by_hand(rule, verdicts) if alarmed is not None]
    assert np.flatnonzero(rule.sustained(verdicts, ANOMALY)).tolist()[:1] == alarms[:1]


def test_an_unknown_step_ends_a_run_unless_the_rule_skips_it():
    verdicts = [ANOMALY, ANOMALY, UNKNOWN, ANOMALY, ANOMALY]
    assert tracked(EpisodeRule(3, 3), verdicts) == []
    assert tracked(EpisodeRule(3, 3, skips_unknown=True), verdicts) == [[0, 3, None]]
