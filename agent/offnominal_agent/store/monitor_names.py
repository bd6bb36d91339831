"""Choosing a table's rows by their `monitor`."""


def monitor_sql(name: str | None) -> tuple[str, list[object]]:
    """A condition, and its values. A monitor stands for its assets too, and no name for all."""
    if not name:
        return "TRUE", []
    if "." in name:
        return "monitor = ?", [name]
    # "/" follows "." in ASCII, so one range of an index holds the monitor and all of its assets.
    condition = "monitor >= ? AND monitor < ? AND (+monitor = ? OR +monitor >= ?)"
    return condition, [name, f"{name}/", name, f"{name}."]
