"""How each figure is written. Samples hold seconds, bytes and counts."""

_SECONDS = (("s", 1), ("ms", 1e-3), ("µs", 1e-6))
_BYTES = (("GiB", 2**30), ("MiB", 2**20), ("KiB", 2**10), ("B", 1))
_COUNTS = ("broken lines", "false alarms", "processes", "reconnects", "tasks")


def show(figure: str, value: float) -> str:
    if figure in _COUNTS:
        return f"{value:,.0f}"
    if figure.startswith("percent"):
        return f"{value:.0f}%"
    units = _BYTES if "memory" in figure else _SECONDS
    unit, size = next((pair for pair in units if value >= pair[1]), units[-1])
    scaled = value / size
    return f"{scaled:.0f} {unit}" if scaled >= 100 else f"{scaled:.3g} {unit}"
