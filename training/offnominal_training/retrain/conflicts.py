"""Finds the normal labels that cannot be learned without losing a labelled fault.

Only a fit can tell, and fits are slow. So labels are tried in groups, and one that loses a fault is halved.
"""

from collections.abc import Callable

from offnominal_agent.store.training_records import LabelConflict

MOST_FITS = 24
"""After so many, a group that loses a fault is named whole."""


def find_conflicts(
    labelled: list[int], lost_by: Callable[[tuple[int, ...]], set[int]]
) -> list[LabelConflict]:
    """`lost_by` fits a model with some of these episodes, and gives the faults that it loses."""
    if not lost_by(tuple(labelled)):
        return []
    lost_anyway = lost_by(())
    accepted: tuple[int, ...] = ()
    conflicts, groups, fits = [], [tuple(labelled)], 0
    while groups:
        group = groups.pop()
        lost = lost_by(accepted + group) - lost_anyway
        fits += 1
        if not lost:
            accepted += group
        elif len(group) > 1 and fits < MOST_FITS:
            middle = len(group) // 2
            groups += [group[middle:], group[:middle]]
        else:
            conflicts += [LabelConflict(episode, sorted(lost)) for episode in group]
    return conflicts
