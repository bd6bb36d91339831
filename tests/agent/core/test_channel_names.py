from itertools import permutations

import pytest

from offnominal_agent.core.channel_names import label_column


@pytest.mark.parametrize(
    ("names", "chosen"),
    [
        (["fault_code", "label"], "label"),
        (["class", "outlier", "Label"], "Label"),
        (["is_anomaly", "label", "fault"], "is_anomaly"),
        (["fault_code", "fault_current"], "fault_code"),
        (["fault_current", "changepoint"], None),
    ],
)
def test_the_plainest_label_column_is_chosen_in_any_order(names, chosen):
    assert {label_column(list(each)) for each in permutations(names)} == {chosen}
