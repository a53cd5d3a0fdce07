"""Real OpenIGTLink senders on loopback ports that the test itself opens."""

import shutil
import socket
import subprocess
import threading
import time
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest

from USQualityGuidanceLib.core.geometry import rotation_about
from USQualityGuidanceLib.io.igtl.address import LOOPBACK
from USQualityGuidanceLib.io.igtl.content import image_message, transform_message
from USQualityGuidanceLib.io.igtl.framing import pack
from USQualityGuidanceLib.io.recording import Recording

EXAMPLES = Path("/usr/share/doc/openigtlink-examples/examples")
_HEADERS = Path("/usr/include/openigtlink")
PATIENCE_S = 120
EPOCH_S = 1_700_000_000
IMAGE_TO_PROBE = rotation_about([0, 0, 1], 90, [5, 0, 0]) @ np.diag([0.3, 0.3, 0.3, 1])
REFERENCE_TO_TRACKER = rotation_about([3, 1, 2], 70, [200, 10, -40])


def until(condition, step=lambda: time.sleep(0.01)):
    end_s = time.monotonic() + PATIENCE_S
    while not condition():
        assert time.monotonic() < end_s, "the condition never came true"
        step()


def free_port():
    with socket.create_server((LOOPBACK, 0)) as listener:
        return listener.getsockname()[1]


def build_example(example, folder):
    """One of the programs that come with the C++ OpenIGTLink library."""
    if not (EXAMPLES.is_dir() and _HEADERS.is_dir() and shutil.which("g++")):
        pytest.skip("needs g++ and Debian's libopenigtlink-dev and openigtlink-examples")
    program = folder / Path(example).name
    source = EXAMPLES / f"{example}.cxx"
    subprocess.run(["g++", "-w", f"-I{_HEADERS}", source, "-o", program, "-lOpenIGTLink", "-lpthread"], check=True)
    return str(program)


def stamp(index):
    return EPOCH_S + index / 30


def speckle(index, shape=(48, 64)):
    return np.random.default_rng(index).integers(30, 200, shape, np.uint8)


def probe_to_tracker(index):
    return rotation_about([1, 2, 0], 20 + 0.5 * index, [100, 50, 0])


def image_to_reference(index):
    return np.linalg.inv(REFERENCE_TO_TRACKER) @ probe_to_tracker(index) @ IMAGE_TO_PROBE


def plus_frame(index, pixels=None, probe=None, status="OK", shape=(48, 64)):
    """What PLUS sends for a frame: the image with its pose embedded, then the probe and the reference."""
    pixels = speckle(index, shape) if pixels is None else pixels
    return [
        image_message("Image_Reference", stamp(index), pixels, image_to_reference(index)),
        transform_message("ProbeToTracker", stamp(index), probe_to_tracker(index) if probe is None else probe, status),
        transform_message("ReferenceToTracker", stamp(index), REFERENCE_TO_TRACKER),
    ]


class Peer:
    """A server that sends exactly the bytes it is given. It holds its port throughout, listening or not."""

    def __init__(self, listening=True):
        self._listener = socket.socket()
        self._listener.bind((LOOPBACK, 0))
        self._listener.settimeout(PATIENCE_S)
        self.port = self._listener.getsockname()[1]
        self._link = None
        if listening:
            self.listen()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.hang_up()
        self._listener.close()

    def listen(self):
        self._listener.listen()

    def accept(self):
        self.hang_up()
        self._link = self._listener.accept()[0]
        self._link.settimeout(PATIENCE_S)
        self._link.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        return self._link.recv(4096)

    def send(self, messages, version=2):
        self._link.sendall(messages if isinstance(messages, bytes) else b"".join(pack(m, version) for m in messages))

    def hang_up(self):
        if self._link is not None:
            self._link.close()


class Run:
    """`live` in a thread, with all that it has told."""

    def __init__(self):
        self.events, self.summary, self.error = [], None, None

    def of(self, kind):
        assert self.error is None, self.error
        return [event for event in list(self.events) if isinstance(event, kind)]


@contextmanager
def running(out, port, **options):
    from USQualityGuidanceLib import live

    run, stopped = Run(), threading.Event()

    def work():
        try:
            run.summary = live(out, port, on_event=run.events.append, stop=stopped.is_set, **options)
        except BaseException as error:
            run.error = error

    # Unless a test asks for it, a loaded machine must not cause drops.
    options = {"patience_s": PATIENCE_S, "landmarks": "phantom", **options}
    thread = threading.Thread(target=work, daemon=True)
    thread.start()
    try:
        yield run
    finally:
        stopped.set()
        thread.join(PATIENCE_S)
    assert not thread.is_alive()
    if run.error is not None:
        raise run.error


class Frames(Recording):
    """Frames that were rendered once, to be served many times."""

    def __init__(self, recording):
        self.info, self._frames = recording.info, list(recording.frames())

    def frames(self, start=0, stop=None):
        return iter(self._frames[start:stop])
