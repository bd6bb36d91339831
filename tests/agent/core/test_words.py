import json

import numpy as np
import pytest

from offnominal_agent import kinds
from offnominal_agent.config import Condition
from offnominal_agent.core.message import Message
from offnominal_agent.core.readings import holds
from offnominal_agent.core.words import WithLabelColumn, marks_fault
from tests.support import plant


def in_a_file(tmp_path, monitor, column, cells):
    rows = [[1.5, cell] for cell in cells]
    path = plant.write_csv(tmp_path / "a.csv", np.array(rows, object), channels=("flow", column))
    return next(kinds.of(monitor).open(path).chunks()).samples.columns((column,))[:, 0]


@pytest.mark.parametrize(
    ("column", "normal", "faulty"),
    [
        ("label", "good", "Bad"),
        ("quality", "Good", "bad"),
        ("result", "OK", "NOK"),
        ("result", "Passed", "Failed"),
        ("result", "i.O.", "n.i.O."),
        ("fault", "N", "Y"),
        ("fault", "None", "leak"),
        ("is_ok", "1", "0"),
        ("Passed", "yes", "no"),
    ],
)
def test_a_label_column_parts_normal_rows_from_faulty_ones(tmp_path, column, normal, faulty):
    labels = in_a_file(
        tmp_path, WithLabelColumn.of(plant.monitor(), column), column, [normal, faulty, "null"]
    )
    assert marks_fault(labels, column).tolist() == [False, True, False]


@pytest.mark.parametrize(
    ("setting", "condition", "cells", "expected"),
    [
        ("alarm_when", "x == Bad", ["good", "bad"], [False, True]),
        ("alarm_when", "x != Good", ["good", "Bad"], [False, True]),
        ("alarm_when", "x != none", ["None", "jam"], [False, True]),
        ("alarm_when", "x == jam", ["none", "jam", "Bad"], [False, True, None]),
        ("run_when", "x == RUN", ["RUN", "STOP", "Bad", "I/O Timeout"], [True, False, None, None]),
        ("run_when", "x > 2", ["3", "1", "Bad", "Over Range"], [True, False, None, None]),
    ],
)
def test_a_word_for_a_lost_value_is_a_state_only_where_the_condition_means_it(
    tmp_path, setting, condition, cells, expected
):
    parsed = Condition.parse(condition)
    monitor = plant.monitor(**{setting: (parsed,) if setting == "alarm_when" else parsed})
    messages = [Message("plant/pump", json.dumps({"flow": 1, "x": cell}).encode(), 1) for cell in cells]
    live = kinds.of(monitor).decoder().decode(messages).samples[""].columns(("x",))[:, 0]
    for values in (live, in_a_file(tmp_path, monitor, "x", cells)):
        assert np.where(np.isnan(values), None, holds(parsed, values)).tolist() == expected
