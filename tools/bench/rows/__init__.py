"""Every row, by name, in the order of the report."""

from rows import calls, failure, footprint, many_jobs, output, rendezvous, start, stored_logs

ROWS = {
    name: row
    for group in (start, output, failure, footprint, rendezvous, calls, stored_logs, many_jobs)
    for name, row in group.ROWS.items()
}
