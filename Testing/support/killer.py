"""Runs commands in forked children, and kills each at a random one of its changes to the file system.

It is a program of its own because a process that has run a model has threads, which a fork would lose. It reads a JSON
list of [words, folder, seed, late] from stdin, and prints each child's exit status.
"""

import json
import os
import random
import signal
import sys
import traceback

from USQualityGuidanceLib.cli.main import _parser, main
from USQualityGuidanceLib.core.staging import WORK

_CHANGES = ("open", "os.rename", "os.mkdir", "os.remove", "os.rmdir")


def run_until_killed(words, folder, seed, late):
    """A `late` kill waits for the few moves that swap the results, which an early one would seldom hit."""
    dice = random.Random(seed)

    def maybe_die(event, arguments):
        if event not in _CHANGES or not str(arguments[0]).startswith(folder):
            return
        is_swapping = any(os.path.exists(f"{folder}{WORK}{name}/plan.json") for name in ("", "-scan.mha"))
        if dice.random() < (0.1 if is_swapping else 0 if late else 0.06):
            os.kill(os.getpid(), signal.SIGKILL)

    os.dup2(2, 1)
    sys.addaudithook(maybe_die)
    try:
        os._exit(main(words))
    except BaseException:
        traceback.print_exc()
        os._exit(99)


if __name__ == "__main__":
    for module in sys.argv[1:]:
        __import__(module)
    for words, *rest in json.load(sys.stdin):
        _parser(words)  # Imports the command once, for all the children.
        if not (child := os.fork()):
            run_until_killed(words, *rest)
        print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), flush=True)
