"""Progress on stderr."""

from collections.abc import Iterator
from contextlib import contextmanager

from tqdm import tqdm

from USQualityGuidanceLib.core.types import Progress


@contextmanager
def progress_bar() -> Iterator[Progress]:
    """Appears only once the work has lasted a second."""
    layout = "{percentage:3.0f}%|{bar:20}| {elapsed}<{remaining} {desc}"
    with tqdm(total=1.0, bar_format=layout, delay=1, mininterval=0.5, miniters=0, leave=False) as bar:

        def show(fraction: float, message: str) -> None:
            bar.set_description_str(message, refresh=False)
            bar.update(min(fraction, 1.0) - bar.n)

        yield show
