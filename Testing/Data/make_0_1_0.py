"""Makes the folder `0.1.0`: one small example of everything that release 0.1.0 stored, all from simulated scans.

Run it in an empty folder, with release 0.1.0 and its "viewer" extra installed. The files record that folder's path.
"""

import json
import shutil
from dataclasses import asdict
from pathlib import Path

import av
import numpy as np
from PIL import Image

import USQualityGuidanceLib as usqg
from USQualityGuidanceLib.cli.main import main
from USQualityGuidanceLib.io.readers import open_recording
from USQualityGuidanceLib.review.actions import Answer, Role, Verdict
from USQualityGuidanceLib.review.ratings import ratings_by_clip
from USQualityGuidanceLib.review.sitting import Sitting
from USQualityGuidanceLib.simulation.paths import Timing, hand_path, wandering_path
from USQualityGuidanceLib.simulation.phantom import Phantom
from USQualityGuidanceLib.simulation.scan import NOISE, SimulatedScan
from USQualityGuidanceLib.simulation.scanner import CURVILINEAR, Look

SHAPE, FPS, PLANE = (240, 320), 8, "transventricular"
LOOK = Look(CURVILINEAR, noise=NOISE)
rng = np.random.default_rng(0)
phantoms = [Phantom(seed, age_weeks) for seed, age_weeks in enumerate((24, 22, 23, 26))]


def scan(phantom, timing, plane=PLANE):
    return SimulatedScan(
        phantom, hand_path(phantom.fetus.plane(plane, SHAPE), SHAPE, rng, timing, fps=FPS), SHAPE, LOOK
    )


def write_video(path, recording):
    path.parent.mkdir(parents=True, exist_ok=True)
    with av.open(str(path), "w") as container:
        stream = container.add_stream("libx264", rate=FPS, options={"crf": "26"})
        stream.height, stream.width = SHAPE
        for frame in recording.frames():
            container.mux(stream.encode(av.VideoFrame.from_ndarray(frame.pixels, "gray")))
        container.mux(stream.encode())


def write_still(path, phantom, plane):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(next(scan(phantom, Timing(0, 0, 1, 0), plane).frames(4)).pixels).save(path, quality=75)


def make_model_and_audit():
    for number, phantom in enumerate(phantoms):
        for hold in range(4):
            write_video(Path(f"good/{number}/{hold}.mp4"), scan(phantom, Timing(0, 0, 2.7, 0)))
            write_still(Path(f"good/{number}/{hold}.jpg"), phantom, PLANE)
        for name, plane in (("a", PLANE), ("b", PLANE), ("c", "abdomen"), ("d", "femur")):
            write_still(Path(f"scans/{number}/{name}.jpg"), phantom, plane)
    write_video(Path("scans/scan.mp4"), scan(phantoms[0], Timing(3, 2, 4, 0)))
    usqg.train_quality("good", "model")
    usqg.audit("scans", "audit", model="model")
    shutil.rmtree("good")


def make_ratings():
    review = usqg.review_queue("audit")
    for rater, verdicts in (("rater A", [*Verdict]), ("rater B", [Verdict.ACCEPT, Verdict.ACCEPT, Verdict.REJECT])):
        sitting = Sitting(review, rater)
        for number in range(6):
            sitting.answer(review.checklist()[number % 2], [*Answer][number % 3])
            sitting.comment(f"simulated comment {number}: \N{DEGREE SIGN}")
            sitting.mark(sitting.clip.first_frame, [(10 + number, 20.5)])
            sitting.give_verdict(verdicts[number % 3])
        sitting.undo()
    Sitting(review, "rater C", Role.ADJUDICATOR).give_verdict(Verdict.REJECT)
    usqg.review_export("audit", "export")
    ratings = [
        {**asdict(key), "role": role, "rater": rater, **asdict(rating)}
        for key, clip in sorted(ratings_by_clip(review.log().actions).items())
        for role, by_rater in ((Role.RATER, clip.ratings), (Role.ADJUDICATOR, clip.adjudications))
        for rater, rating in by_rater.items()
    ]
    Path("ratings as read.json").write_text(json.dumps(ratings) + "\n", encoding="utf-8")


def make_set_and_poses():
    centre = phantoms[0].fetus.plane(PLANE, SHAPE)
    path = wandering_path(centre, SHAPE, 30, rng, fps=FPS, ranges=(12, 4, 14, 12, 25, 15))
    usqg.landmarks(SimulatedScan(phantoms[0], path, SHAPE, LOOK), "set", count=40, targets={"mine": 0})
    main(["locate", "scans/scan.mp4", "--landmarks", "set", "--target", "mine", "--out", "poses"])


def make_live_run():
    files = usqg.simulate("scan", motion="wander", duration_s=3, fps=FPS, width=96, height=72)
    from USQualityGuidanceLib.pipeline.replay import replaying

    with replaying(files.recording) as port:
        usqg.live("run", port, duration_s=5, landmarks="phantom")


def make_scene():
    from USQualityGuidanceLib.guidance.storage import load_set
    from USQualityGuidanceLib.pipeline.pose_table import PoseTable
    from USQualityGuidanceLib.pipeline.set_overview import SetOverview
    from USQualityGuidanceLib.pipeline.worker_source import FileSource
    from USQualityGuidanceLib.quality.model import QualityModel
    from USQualityGuidanceLib.scene.loaded_recording import LoadedRecording
    from USQualityGuidanceLib.scene.marked_clips import add_mark, set_subject
    from USQualityGuidanceLib.scene.offscreen_stage import OffscreenStage
    from USQualityGuidanceLib.scene.stored_poses import Located, store_poses
    from USQualityGuidanceLib.scene.stored_scores import Provenance, store_scores

    stage, path = OffscreenStage((200, 200)), str(Path("run/recording.igs.mhd").resolve())
    sequence = LoadedRecording.add(stage, open_recording(path), FileSource(path)).sequence
    store_scores(sequence, usqg.score(path), Provenance(PLANE, QualityModel.load(PLANE).digest))
    poses = PoseTable.of(usqg.locate(path, "phantom"))
    store_poses(sequence, Located(poses, "phantom", SetOverview.of(load_set("phantom")).digest))
    add_mark(sequence, 2, 20)
    set_subject(sequence, "phantom 0")
    stage.save("scene.mrb")


if __name__ == "__main__":
    assert usqg.__version__ == "0.1.0"
    for step in (make_model_and_audit, make_ratings, make_set_and_poses, make_live_run, make_scene):
        step()
