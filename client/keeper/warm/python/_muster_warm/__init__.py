"""Warm starts, as far as they happen inside a task's Python.

The running attempt's Recorder writes its imports to a Journal. A Standby, which is the next
attempt's interpreter, reads that and makes the same imports. When the keeper hands it the task, it
returns to the interpreter, which runs the script. PendingImports then checks each import as the
script reaches it.
"""
