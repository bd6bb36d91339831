"""How a series keeps watch over months, on a machine that changes with seasons and repairs.

The detector never changes, and scores each step against the reference that it was fitted on. A step that it
flags is judged again, against the machine's `recent` behaviour, and keeps the lower score. So a level that
has moved for good stops alarming within hours, and the next fault stands out from it.

What adapts is watched in turn. Hourly levels are held against the `drift` that the reference period showed,
a departure from it is an episode of kind "change", and one that keeps growing is `wear`. People's `answers`
to those episodes act on the next step. `judge` puts these together.

Hours are hours of scored running, so nothing adapts while a machine stands still. All that is known at a
step comes from hours that have ended, and none of it depends on how the stream is cut into batches.
"""
