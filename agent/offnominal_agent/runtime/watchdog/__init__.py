"""Keeps one monitor from taking its worker, and so the other monitors, down with it.

A worker writes whose code it is running on its heartbeat. When it hangs or dies, the supervisor reads that,
and the circuit breaker suspends the monitor at fault. The next worker's guard then leaves its detector alone.
"""
