"""Every row, by name, in the order of the report."""

from rows import (
    calls,
    commands,
    dashboard,
    failure,
    footprint,
    inside,
    many_jobs,
    output,
    rendezvous,
    shipping,
    start,
    stored_logs,
    takeover,
)

_GROUPS = (
    start,
    shipping,
    output,
    failure,
    takeover,
    inside,
    footprint,
    rendezvous,
    calls,
    commands,
    stored_logs,
    many_jobs,
    dashboard,
)
ROWS = {name: row for group in _GROUPS for name, row in group.ROWS.items()}
