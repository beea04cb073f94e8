"""A run's progress, in a few words."""

from ..models import Progress


def progress_words(progress: Progress | None) -> str | None:
    if progress is None:
        return None
    fraction = progress.fraction
    # Rounded down, so that only what is complete shows as 100%.
    percent = None if fraction is None else f"{int(round(100 * fraction, 6))}%"
    return " ".join(filter(None, (percent, progress.message)))
