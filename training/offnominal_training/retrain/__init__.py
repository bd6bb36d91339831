"""The periodic job that learns from labels and history, behind a gate. docs/review.md gives the rules.

`dataset` reads what is known of a monitor, `candidates` fits models and puts them to the `gate`
on any machine, and `job` stores the outcome. `baseline` and `rezero` give the reference after a repair.
"""
