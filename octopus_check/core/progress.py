"""A progress bar with an ETA, which also reads well in a CI log."""

from typing import Any, TextIO

from tqdm.auto import tqdm

LOG_SECONDS, PATIENCE_SECONDS = 15, 3


class PatientBar(tqdm):  # type: ignore[type-arg]
    """Shows only if the work turns out to take time."""

    def __init__(self, *arguments: Any, **options: Any) -> None:
        options["delay"] = PATIENCE_SECONDS
        super().__init__(*arguments, **options)

    def display(self, *arguments: Any, **options: Any) -> Any:
        return self.format_dict["elapsed"] > PATIENCE_SECONDS and super().display(*arguments, **options)


def progress_bar(stream: TextIO | None, label: str, total: int, unit: str) -> Any:
    live = stream is not None and stream.isatty()
    return tqdm(
        total=total,
        desc=label,
        unit=f" {unit}",
        file=stream,
        disable=stream is None,
        mininterval=0.2 if live else LOG_SECONDS,
        maxinterval=LOG_SECONDS * 2,
        delay=0.5,
        smoothing=0,  # steps differ widely in cost, so the overall rate gives the better ETA
        bar_format="{desc} {percentage:3.0f}%|{bar:24}| {n_fmt}/{total_fmt}{unit}, {elapsed} gone, ETA {remaining}"
        + ("" if live else "\n"),
    )
