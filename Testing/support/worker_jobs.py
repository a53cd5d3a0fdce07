"""Jobs for the worker's tests."""

import subprocess
import sys
import time

import numpy as np

from USQualityGuidanceLib.core.errors import Cancelled, InputError


def count(context, total):
    for number in range(total):
        context.progress(number / total, "counting")
        context.emit(np.full((300, 400), number % 256, np.uint8))
    return total


def echo(context):
    while True:
        context.emit(context.receive())


def flood(context, total, marker):
    for number in range(total):
        context.emit_latest("number", number)
    marker.touch()


def emit_and_log(context, log):
    for number in range(1000):
        context.emit(number)
        log.write_text(str(number))


def fail(context, kind):
    raise InputError("scan.mha", "it is cut short") if kind == "input" else ZeroDivisionError("oops")


def tidy_up(context, marker):
    context.emit("started")
    try:
        context.receive()
    except Cancelled:
        marker.touch()
        return "closed"


def hang_with_child(context):
    context.emit(subprocess.Popen([sys.executable, "-c", "import time; time.sleep(300)"]).pid)
    time.sleep(300)


def read_twice(context, source):
    recording = source.open(context)
    next(recording.frames())
    return [(frame.index, int(frame.pixels[0, 0])) for frame in recording.frames(30, 70)]
