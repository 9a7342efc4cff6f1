"""The lines in which `fedcav-sim data` prints a dataset's counts."""


def count_lines(title: str, columns: list[str], rows: list[tuple[str, list[int]]]) -> list[str]:
    """Return a table of counts. Each row is a label, and a count for each column."""
    width = max(len(title), *(len(label) for label, _ in rows))
    lines = [title.ljust(width) + "".join(f"{name:>12}" for name in columns)]
    return lines + [label.ljust(width) + "".join(f"{count:>12,}" for count in counts) for label, counts in rows]


def skipped_lines(skipped: dict[str, int]) -> list[str]:
    """Return a line for each cause for which something was left out."""
    return [f"Skipped {cause}: {count:,}" for cause, count in skipped.items()] or ["Nothing was skipped."]
