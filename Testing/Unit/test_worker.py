import subprocess
import sys
import time
from collections import deque
from pathlib import Path

import numpy as np
import psutil
import pytest
from hypothesis import given
from hypothesis import strategies as st

from USQualityGuidanceLib.core.errors import Cancelled
from USQualityGuidanceLib.io.arrays import ArrayRecording
from USQualityGuidanceLib.pipeline.worker import client as worker_client
from USQualityGuidanceLib.pipeline.worker.channel import RING_BYTES, WINDOW, Codec, Kind, Ring
from USQualityGuidanceLib.pipeline.worker.client import WorkerClient, WorkerDied
from USQualityGuidanceLib.pipeline.worker.source import LentSource

NAMES = ("count", "echo", "flood", "emit_and_log", "fail", "tidy_up", "hang_with_child", "read_twice")
JOBS = {name: f"support.worker_jobs:{name}" for name in NAMES}


@pytest.fixture(scope="module")
def client():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PYTHONPATH", str(Path(__file__).parents[1]))
        client = WorkerClient(jobs=JOBS)
        yield client
        client.stop()


class Heard:
    def __init__(self, client, name, lent=(), **arguments):
        self.items, self.progress, self.ends = [], [], []
        self.job = client.start(
            name,
            arguments,
            lent=lent,
            on_item=self.items.append,
            on_progress=lambda *report: self.progress.append(report),
            on_done=self.ends.append,
            on_failed=self.ends.append,
        )


def until(condition, step=lambda: None):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        step()
        time.sleep(0.002)


def gone(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_a_job_streams_its_images_in_order_with_progress_and_a_result(client):
    heard = Heard(client, "count", total=100)
    until(lambda: heard.ends, client.poll)
    assert [int(image[-1, -1]) for image in heard.items] == list(range(100))
    assert heard.progress[-1] == (0.99, "counting")
    assert heard.ends == [100] and not client.busy


def test_a_long_lived_job_receives_pixels_and_refuses_more_than_its_window(client):
    heard = Heard(client, "echo")
    images = [np.full((784, 1008), n, np.uint8) for n in range(WINDOW + 3)]
    assert [heard.job.send(image) for image in images] == [True] * WINDOW + [False] * 3
    until(lambda: len(heard.items) == WINDOW, client.poll)
    assert all(np.array_equal(back, sent) for back, sent in zip(heard.items, images, strict=False))
    heard.job.cancel()
    until(lambda: heard.ends, client.poll)
    assert isinstance(heard.ends[0], Cancelled)


def test_an_array_larger_than_the_shared_memory_still_arrives(client):
    heard, large = Heard(client, "echo"), np.arange(RING_BYTES // 4 + 5, dtype=np.int32)
    heard.job.send(large)
    until(lambda: heard.items, client.poll)
    assert np.array_equal(heard.items[0], large)
    heard.job.abandon()
    until(lambda: not client.busy, client.poll)
    assert heard.ends == []


def test_the_newest_item_wins_and_its_sender_never_waits(client, tmp_path):
    warm = Heard(client, "count", total=0)
    until(lambda: warm.ends, client.poll)
    heard = Heard(client, "flood", total=5000, marker=tmp_path / "done")
    until((tmp_path / "done").exists)
    until(lambda: heard.ends, client.poll)
    assert heard.items[-1] == 4999 and len(heard.items) <= 3


def test_a_job_waits_for_a_host_that_has_fallen_behind(client, tmp_path):
    warm, log = Heard(client, "count", total=0), tmp_path / "log"
    until(lambda: warm.ends, client.poll)
    heard = Heard(client, "emit_and_log", log=log)
    until(lambda: log.exists() and log.read_text() == str(WINDOW - 1))
    time.sleep(0.1)
    assert log.read_text() == str(WINDOW - 1)
    until(lambda: heard.ends, client.poll)
    assert heard.items == list(range(1000))


@pytest.mark.parametrize(
    ("kind", "text"), [("input", "scan.mha: it is cut short"), ("bug", "Unexpected ZeroDivisionError: oops")]
)
def test_an_error_reaches_the_host_as_words(client, kind, text):
    heard = Heard(client, "fail", kind=kind)
    until(lambda: heard.ends, client.poll)
    assert str(heard.ends[0]) == text


def test_a_job_reads_a_recording_that_the_host_lends_it(client):
    recording = ArrayRecording([np.full((200, 200), n, np.uint8) for n in range(80)], fps=10)
    heard = Heard(client, "read_twice", lent=[recording], source=LentSource(recording.info))
    until(lambda: heard.ends, client.poll)
    assert heard.ends == [[(n, n) for n in range(30, 70)]]


def test_a_cancelled_job_may_finish_its_files_and_return(client, tmp_path):
    heard = Heard(client, "tidy_up", marker=tmp_path / "closed")
    heard.job.cancel()
    until(lambda: heard.ends, client.poll)
    assert heard.ends == ["closed"] and heard.items == []


def test_stopping_the_worker_lets_a_job_close_its_files(client, tmp_path):
    heard = Heard(client, "tidy_up", marker=tmp_path / "closed")
    until(lambda: heard.items, client.poll)
    pid = client.pid
    client.stop()
    assert (tmp_path / "closed").exists() and gone(pid) and isinstance(heard.ends[0], Cancelled)


@pytest.mark.skipif(sys.platform == "win32", reason="Windows cannot find the children of a process that has ended")
def test_a_killed_worker_fails_its_job_leaves_no_child_and_is_replaced(client):
    heard = Heard(client, "hang_with_child")
    until(lambda: heard.items, client.poll)
    psutil.Process(client.pid).kill()
    until(lambda: heard.ends, client.poll)
    assert isinstance(heard.ends[0], WorkerDied)
    until(lambda: gone(heard.items[0]))
    again = Heard(client, "count", total=2)
    until(lambda: again.ends, client.poll)
    assert again.ends == [2]


def test_a_job_that_ignores_cancel_is_ended_with_its_process(client, monkeypatch):
    monkeypatch.setattr(worker_client, "CANCEL_PATIENCE_S", 0.05)
    heard = Heard(client, "hang_with_child")
    until(lambda: heard.items, client.poll)
    heard.job.cancel()
    until(lambda: heard.ends, client.poll)
    assert isinstance(heard.ends[0], Cancelled)
    until(lambda: gone(heard.items[0]))


def test_the_worker_ends_when_its_host_is_killed(client):
    script = (
        "import time; from USQualityGuidanceLib.pipeline.worker.client import WorkerClient\n"
        f"client = WorkerClient(jobs={JOBS!r})\n"
        "client.start('echo', on_item=lambda _: print(client.pid, flush=True)).send(1)\n"
        "while True: client.poll(); time.sleep(0.01)"
    )
    with subprocess.Popen([sys.executable, "-c", script], stdout=subprocess.PIPE) as host:
        pid = int(host.stdout.readline())
        host.kill()
    until(lambda: gone(pid))


def test_pixels_cross_in_shared_memory_and_not_in_the_message():
    memory, image = bytearray(2 * RING_BYTES), np.arange(784 * 1008, dtype=np.uint8).reshape(784, 1008)
    data = Codec(memory, host=True).encode(Kind.ITEM, 1, {"pixels": image})
    receiver = Codec(memory, host=False)
    assert len(data) < 500 and list(receiver.decode(data[:50])) == []
    (message,) = receiver.decode(data[50:])
    assert np.array_equal(message.value()["pixels"], image)


@given(st.lists(st.one_of(st.none(), st.binary(min_size=1, max_size=70)), max_size=60))
def test_the_ring_never_overwrites_what_is_unread(steps):
    block = memoryview(bytearray(8 + 64))
    writer, reader, unread = Ring(block), Ring(block), deque()
    for step in [*steps, *[None] * len(steps)]:
        if step is None and unread:
            position, data = unread.popleft()
            assert reader.take(position, len(data)) == data
        elif step is not None:
            position = writer.put(memoryview(step))
            assert position is not None or unread or len(step) > 64
            if position is not None:
                unread.append((position, step))
