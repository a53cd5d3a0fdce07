import contextlib
import os
import shutil
import subprocess
import sys
from dataclasses import asdict

import psutil
import pytest
from PIL import Image
from support.recordings import frame_fields, moving_frames, write_dicom, write_mha
from support.streams import until

from USQualityGuidanceLib import audit, score
from USQualityGuidanceLib.cli.main import main
from USQualityGuidanceLib.core.errors import Cancelled, InputError, UsageError
from USQualityGuidanceLib.core.files import content_hash
from USQualityGuidanceLib.core.states import State
from USQualityGuidanceLib.io.audit_record import read_audit
from USQualityGuidanceLib.io.scores import read_scores
from USQualityGuidanceLib.pipeline.audit import job as audit_job

PATIENT = "MRN-4471"


@pytest.fixture
def archive(tmp_path):
    folder = tmp_path / "archive"
    for seed, name in enumerate(("v1.2/1.2.840.5.dcm", "v1.2/1.2.840.6.dcm", "ward/day/IM0001")):
        patient = {"PatientID": PATIENT if seed < 2 else "other", "PatientName": "Doe^Jane"}
        write_dicom(folder / name, moving_frames(30, seed=seed), FrameTime=100, **patient)
    write_mha(folder / "a.mhd", moving_frames(30, seed=4), frame_fields(30))
    Image.fromarray(moving_frames(1, 96, 128)[0]).save(folder / "still.png")
    shutil.copy(folder / "still.png", folder / "ward" / "copy.png")
    (folder / "broken.dcm").write_bytes((folder / "ward/day/IM0001").read_bytes()[:9000])
    (folder / "notes.txt").write_text("not a recording")
    return folder


@pytest.fixture
def opened(monkeypatch):
    """The names of the files that this process scores."""
    names, score_recording = [], audit_job.score_recording

    def watched(recording, *arguments, **options):
        names.append(os.path.basename(recording.info.source))
        return score_recording(recording, *arguments, **options)

    monkeypatch.setattr(audit_job, "score_recording", watched)
    return names


def assert_scores_match(out, expected):
    clips = list(read_scores(out / "scores.csv"))
    assert len(clips) == len(expected) and any(clip.state is State.OK for clip in clips)
    for clip, wanted in zip(clips, expected, strict=True):
        flat = [asdict(one) | {"gaze": None, "failed": " ".join(one.failed)} for one in (clip, wanted)]
        assert flat[0] == pytest.approx(flat[1], abs=2e-3)


def pool_workers():
    return [child for child in psutil.Process().children() if "worker.main" in " ".join(child.cmdline())]


def test_a_bad_file_is_one_error_row_and_the_rest_are_scored(archive, tmp_path, capsys):
    assert main(["score", str(archive), "--out", str(tmp_path / "out")]) == 1
    assert "broken.dcm: is truncated" in capsys.readouterr().err
    assert_scores_match(tmp_path / "out", score(archive))
    clips = list(read_scores(tmp_path / "out" / "scores.csv"))
    assert [clip.source for clip in clips if clip.state is State.ERROR] == [str(archive / "broken.dcm")]
    assert {str(archive / "v1.2" / f"1.2.840.{last}.dcm") for last in (5, 6)} < {clip.source for clip in clips}


def test_a_file_that_fails_halfway_is_still_one_row(tmp_path):
    path = write_mha(tmp_path / "a.mha", moving_frames(60), frame_fields(60), compress=True)
    path.write_bytes(path.read_bytes()[:-4] + bytes(4))
    audit(path, tmp_path / "out")
    assert [clip.state for clip in read_scores(tmp_path / "out" / "scores.csv")] == [State.ERROR]


def test_a_copy_is_scored_once_and_counted_once(archive, tmp_path, opened):
    result = audit(archive, tmp_path / "out")
    (copy,) = (file for file in result.files if file.duplicate_of)
    assert (copy.duplicate_of, copy.content_hash) == (str(archive / "still.png"), content_hash(archive / "still.png"))
    assert "copy.png" not in opened and copy.clips == 1 and copy not in result.distinct
    assert read_audit(tmp_path / "out") == result


def test_dicom_patients_are_numbered_and_nothing_written_identifies_them(archive, tmp_path):
    digest = audit_job.open_recording(archive / "v1.2/1.2.840.5.dcm").subject
    for _ in ("first run", "resumed run"):
        subjects = [file.subject for file in audit(archive, tmp_path / "out").files if file.subject]
        assert subjects == ["dicom-1", "dicom-1", "dicom-2"]
    written = "".join(path.read_text(encoding="utf-8") for path in (tmp_path / "out").iterdir())
    assert not any(secret in written for secret in (PATIENT, "Doe^", digest, "data:image"))


def test_a_cancelled_audit_resumes_without_scoring_a_file_twice(archive, tmp_path, opened):
    def cancel_after_two(fraction, message):
        if message.startswith("2 of"):
            raise Cancelled

    with pytest.raises(Cancelled):
        audit(archive, tmp_path / "out", progress=cancel_after_two)
    assert len(opened) == 2 and not (tmp_path / "out" / "scores.csv").exists()
    with (tmp_path / "out" / ".audit-journal").open("a") as journal:
        journal.write("a line that a crash cut")
    fractions = []
    audit(archive, tmp_path / "out", progress=lambda fraction, _: fractions.append(fraction))
    audit(archive, tmp_path / "out")
    assert len(opened) == len(set(opened)) == 5 and fractions == sorted(fractions)
    assert_scores_match(tmp_path / "out", score(archive))


def test_changed_pixels_or_another_model_are_scored_again(archive, tmp_path, opened):
    audit(archive, tmp_path / "out")
    opened.clear()
    os.utime(archive / "a.raw", (5, 5))
    audit(archive, tmp_path / "out")
    assert opened == ["a.mhd"]
    audit(archive, tmp_path / "out", model="abdomen", overwrite=True)
    assert len(opened) == 6 and {clip.model for clip in read_scores(tmp_path / "out" / "scores.csv")} == {"abdomen"}


def test_an_assumed_rate_is_recorded_with_each_clip(tmp_path):
    path = write_dicom(tmp_path / "a.dcm", moving_frames(30))
    assert "--fps" in audit(path, tmp_path / "out").files[0].problems[0]
    assert audit(path, tmp_path / "out", fps=10).files[0].fps == 10
    assert all("timing assumed: 10" in clip.detail for clip in read_scores(tmp_path / "out" / "scores.csv"))


def test_a_manifest_labels_files_or_chooses_them(archive, tmp_path):
    manifest = archive / "list.csv"
    manifest.write_text("Path;Subject;Operator\nv1.2;S1;Op. 1\nabsent.mp4;S2;Op. 2\n")
    labelled = audit(archive, tmp_path / "out", manifest=manifest).files
    assert [file.subject for file in labelled if file.operator == "Op. 1"] == ["S1", "S1"]
    assert "not in the manifest" in labelled[0].problems
    chosen = audit([], tmp_path / "chosen", manifest=manifest).files
    assert [file.error for file in chosen] == [None, None, "no such file"]
    with pytest.raises(UsageError, match="lists none"):
        audit(archive / "still.png", tmp_path / "out", manifest=manifest)
    manifest.write_text("path,subject\nstill.png,S1\nstill.png,S2\n")
    with pytest.raises(InputError, match="more than one subject"):
        audit(manifest, tmp_path / "out")


def test_results_that_no_audit_wrote_are_never_replaced(archive, tmp_path):
    (tmp_path / "scores.csv").write_text("a live session's")
    assert main(["score", str(archive), "--out", str(tmp_path)]) == 2
    assert (tmp_path / "scores.csv").read_text() == "a live session's"


def test_a_pool_works_from_a_script_with_no_main_guard(archive, tmp_path):
    script = tmp_path / "script.py"
    script.write_text(f"import USQualityGuidanceLib as u\nprint('ran')\nu.audit({str(archive)!r}, 'out', jobs=2)\n")
    assert subprocess.check_output([sys.executable, script], cwd=tmp_path, text=True) == "ran\n"
    assert_scores_match(tmp_path / "out", score(archive))


def test_a_killed_pool_worker_loses_no_file(archive, tmp_path):
    killed = []

    def kill_one(fraction, message):
        if not killed and message.startswith("1 of"):
            killed.append(pool_workers()[0].kill())

    audit(archive, tmp_path / "out", jobs=2, progress=kill_one)
    assert killed and not pool_workers()
    assert_scores_match(tmp_path / "out", score(archive))


def test_cancelling_ends_the_pool(archive, tmp_path):
    def cancel(fraction, message):
        if pool_workers():
            raise Cancelled

    with pytest.raises(Cancelled):
        audit(archive, tmp_path / "out", jobs=2, progress=cancel)
    assert not pool_workers()


def test_a_dask_cluster_finishes_though_a_worker_is_killed_midway(archive, tmp_path, opened):
    distributed = pytest.importorskip("distributed", reason='needs the "cluster" extra')
    for seed in range(10, 30):
        write_mha(archive / f"more{seed}.mha", moving_frames(30, seed=seed), frame_fields(30))
    local = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "scheduler_kwargs": {"dashboard": False}}
    with distributed.LocalCluster(n_workers=2, threads_per_worker=1, **local) as cluster:
        victims = [psutil.Process(cluster.workers[0].pid)]

        def kill_one(fraction, message):
            if victims and message.startswith("3 of"):
                victims.pop().kill()

        audit(archive, tmp_path / "out", scheduler=cluster.scheduler_address, progress=kill_one)
    assert not victims and not opened
    assert_scores_match(tmp_path / "out", score(archive))


def test_the_pool_ends_when_its_parent_is_killed(archive, tmp_path):
    script = (
        "import sys, USQualityGuidanceLib as u;"
        "u.audit(*sys.argv[1:], jobs=2, progress=lambda _, text: text.startswith('1 of') and input('begun\\n'))"
    )
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", script, archive, tmp_path / "out"], **pipes) as parent:
        assert parent.stdout.readline().strip() == b"begun"
        workers = psutil.Process(parent.pid).children()
        assert len(workers) == 2
        parent.kill()

    def has_ended(worker):
        with contextlib.suppress(psutil.NoSuchProcess):
            return worker.status() == psutil.STATUS_ZOMBIE
        return True

    until(lambda: all(map(has_ended, workers)))
