"""Three simulated trainees and an expert scan the phantom over a real socket, and `usqg compare` places them.

The trainees' IDs say nothing of their skill. The runs and the comparison stay in the folder given.
"""

import argparse
from pathlib import Path

from USQualityGuidanceLib import compare, live
from USQualityGuidanceLib.pipeline.live.rehearsal import rehearsal_locator, rehearsal_protocol, rehearsal_scan
from USQualityGuidanceLib.pipeline.live.replay import replaying
from USQualityGuidanceLib.pipeline.live.types import LiveEvent, LiveImage
from USQualityGuidanceLib.simulation.exam import Hand

# How long each searches and closes in on a plane in a first run, in seconds, and how unsteady the hand is.
EXPERT = {"E1": (0.5, 1.5, 1.0)}
TRAINEES = {"T2": (2.0, 2.5, 1.0), "T3": (4.5, 3.5, 1.5), "T1": (7.0, 5.0, 3.0)}
"""The most skilled first."""
_LEARNING = 0.7
"""What each run leaves of a trainee's search and of the excess of unsteadiness."""
_FPS, _HOLD_S = 12, 4.5


def scan(out: Path, trainee: str, hand: Hand, protocol: Path) -> None:
    exam, frames = rehearsal_scan(hand, _FPS), []

    def count(event: LiveEvent) -> None:
        if isinstance(event, LiveImage):
            frames.append(event.arrived_s)

    with replaying(exam) as port:
        # With this patience nothing is dropped, so the result does not depend on the machine's speed.
        options = {"model": protocol, "landmarks": rehearsal_locator(), "trainee": trainee, "patience_s": 600}
        live(out, port, on_event=count, stop=lambda: len(frames) == exam.info.frames, **options)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="runs that it already holds are used again")
    parser.add_argument("--runs", type=int, default=2, help="for each person")
    args = parser.parse_args()
    protocol = rehearsal_protocol(args.folder)
    for number in range(args.runs):
        for person, (name, (search_s, approach_s, unsteadiness)) in enumerate((EXPERT | TRAINEES).items()):
            left = 1.0 if name in EXPERT else _LEARNING**number
            hand = Hand(search_s * left, approach_s, _HOLD_S, 1 + (unsteadiness - 1) * left, 100 * person + number)
            out = args.folder / ("expert" if name in EXPERT else "trainees") / f"{name} run {number + 1}"
            if not out.exists():
                scan(out, name, hand, protocol)
    result = compare(args.folder / "trainees", args.folder / "compared", expert=args.folder / "expert", overwrite=True)
    for one in (*result.experts, *result.trainees):
        print(f"{one.name}: {len(one.held)} of {len(one.records)} planes held, median search {one.median_search_s} s")
    print(f"in the order of their skill: {[one.name for one in result.trainees] == list(TRAINEES)}\n{result.report}")


if __name__ == "__main__":
    main()
