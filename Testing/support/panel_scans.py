"""Small drawn "heads" as files, and the steps that the tests of several tabs share."""

import numpy as np
from PIL import Image

from USQualityGuidanceLib.io.plus_writer import PlusWriter

SHAPE = (120, 160)


def head(seed, centre=(96, 68), shadowed=False):
    """A speckled ring, right of and below the middle, in an image with a white block at its top left."""
    rows, columns = np.indices(SHAPE)
    radius = np.hypot((columns - centre[0]) / 46, (rows - centre[1]) / 35)
    brightness = 35 + 130 * np.exp(-(((radius - 1) / 0.08) ** 2))
    if shadowed:
        brightness = np.where(np.abs(columns - centre[0] - 12) < 26, 2, brightness)
    image = (brightness * np.random.default_rng(seed).rayleigh(0.8, SHAPE)).clip(0, 240).astype(np.uint8)
    image[:8, :16] = 255
    return image


def write_cine(path, seconds=3, seed=0, fps=10, simulated=False, **look):
    path.parent.mkdir(parents=True, exist_ok=True)
    with PlusWriter(path, simulated=simulated) as writer:
        for n in range(seconds * fps):
            writer.append(head(1000 * seed + n, **look), n / fps, {})
    return path


def write_stills(folder, count=24):
    for n in range(count):
        (folder / f"subject{n % 4}").mkdir(parents=True, exist_ok=True)
        Image.fromarray(head(n)).save(folder / f"subject{n % 4}" / f"{n}.png")
    return folder


def finish(panel, wait_until):
    wait_until(lambda: not panel.workspace.busy)


def open_and_score(panel, wait_until, path):
    panel.workspace.open(path)
    finish(panel, wait_until)
    tab = panel.show_tab("Quality")
    tab.score_button.click()
    finish(panel, wait_until)
    return tab
