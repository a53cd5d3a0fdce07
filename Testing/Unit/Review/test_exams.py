import csv
from dataclasses import replace

import numpy as np
import pydicom
import pytest
from pydicom.dataset import FileMetaDataset
from scipy.stats import binomtest, fisher_exact
from support.exams import audit_of_stills, audited_still, still_score
from support.panel_scans import write_cine

import USQualityGuidanceLib as usqg
from USQualityGuidanceLib.cli.main import main
from USQualityGuidanceLib.core.errors import UsageError
from USQualityGuidanceLib.io.audit_record import AuditedFile, read_audit
from USQualityGuidanceLib.io.captures import best_captures
from USQualityGuidanceLib.io.exams import list_exams
from USQualityGuidanceLib.io.manifest import ManifestRow
from USQualityGuidanceLib.pipeline.audit.labels import with_labels
from USQualityGuidanceLib.pipeline.audit.report.comparisons import (
    NAMED_PLANES,
    ONE_PLANE,
    Measure,
    Observation,
    Rival,
    _chance,
    compare,
    observe,
    rate_of,
)

PLANES = ("abdomen", "femur")


def read(path):
    with open(path, encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def exams_of(*groups):
    """Each group is (how many exams, their stills, operator, scanner)."""
    exams = [own for count, *own in groups for _ in range(count)]
    files = [
        audited_still(text, f"{number}/{place}", str(number), operator=operator, scanner=scanner)
        for number, (stills, operator, scanner) in enumerate(exams)
        for place, text in enumerate(stills.split())
    ]
    return list_exams(files, PLANES)


def findings(exams, label, measures=NAMED_PLANES):
    found = compare(exams, PLANES, measures, label)
    return {(one.group, one.plane, one.measure): one.rival for one in found if one.stands_out}


def write_dicom(path, study, seed, **fields):
    header = pydicom.Dataset()
    header.file_meta = FileMetaDataset()
    header.file_meta.TransferSyntaxUID = pydicom.uid.ExplicitVRLittleEndian
    header.SOPClassUID, header.SOPInstanceUID = pydicom.uid.UltrasoundImageStorage, f"1.2.3.{seed}"
    header.update({"Modality": "US", "SpecificCharacterSet": "ISO_IR 192", "StudyInstanceUID": study, **fields})
    header.update({"PatientName": "SECRET^A", "PatientID": "SECRET", "StudyDate": "20240309", "StudyID": "SECRET"})
    header.set_pixel_data(np.random.default_rng(seed).integers(0, 256, (64, 64), np.uint8), "MONOCHROME2", 8)
    path.parent.mkdir(parents=True, exist_ok=True)
    header.save_as(path, enforce_file_format=True)


def test_each_exam_and_plane_has_a_row_with_its_status_and_best_capture(tmp_path):
    exams = {"a": ["femur!size", "femur:30", "femur:70", "abdomen!gain:2", "abdomen!size:3"], "b": ["other"]}
    rows = read(audit_of_stills(tmp_path, exams, planes=PLANES) / "exams.csv")
    assert [[row[name] for name in ("exam", "plane", "status", "frame", "quality", "failed")] for row in rows] == [
        ["a", "abdomen", "doubtful", "0", "3.0", "size"],
        ["a", "femur", "good", "0", "70.0", ""],
        ["b", "abdomen", "missing", "", "", ""],
        ["b", "femur", "missing", "", "", ""],
    ]
    assert rows[1]["source"] == str(tmp_path / "scans" / "a" / "2.png")


def test_a_recording_gives_its_best_clip_of_each_plane():
    texts = ["femur:20", "femur:90", "other", "abdomen!size", "femur:40"]
    clips = [replace(still_score(text), last_frame=number) for number, text in enumerate(texts)]
    assert [(own.plane, own.frame) for own in best_captures(clips)] == [("femur", 1), ("abdomen", 3)]


@pytest.mark.parametrize(
    ("stills", "statuses"),
    [
        ("femur femur~abdomen:90", ["doubtful", "good"]),
        ("femur~abdomen", ["missing", "good"]),
        ("femur femur", ["missing", "good"]),
        ("femur!size femur~abdomen", ["doubtful", "doubtful"]),
    ],
)
def test_a_capture_of_unsure_name_stands_in_for_a_missing_plane_only_if_its_own_can_spare_it(stills, statuses):
    (exam,) = exams_of((1, stills, None, None))
    assert [cell.status for cell in exam.planes.values()] == statuses


def test_a_copy_of_a_capture_is_no_spare():
    file = audited_still("femur~abdomen", "a", "exam")
    (exam,) = list_exams([file, replace(file, source="b", duplicate_of="a")], PLANES)
    assert (exam.planes["abdomen"].status, exam.planes["femur"].file.source) == ("missing", "a")


def test_dicom_gives_the_exam_and_its_labels_unless_the_manifest_does_and_never_the_patient(tmp_path):
    scans, out = tmp_path / "scans", tmp_path / "audit"
    scanner = {"ManufacturerModelName": "Model 8", "DeviceSerialNumber": "17", "InstitutionName": "Łódź"}
    write_dicom(scans / "a" / "IM1", "1.2.840.77.1", 1, OperatorsName="Op^One", **scanner)
    write_dicom(scans / "b" / "IM2", "1.2.840.77.1", 2, OperatorsName=["OP^ONE", "Op^Two"], **scanner)
    write_dicom(scans / "b" / "IM3", "1.2.840.77.2", 3, OperatorsName="Anonymous")
    write_dicom(scans / "b" / "IM4", "1.2.840.77.2", 4, OperatorsName="Op^One", **scanner)
    usqg.audit(scans, out, jobs=1)
    usqg.audit(scans, out, jobs=1)  # What DICOM said is not taken for a manifest that would be lost.
    (tmp_path / "list.csv").write_text("path;Study ID;Operator;Hospital\nscans/b/IM4;E4;Op. 3;North\n")
    usqg.audit(scans, out, manifest=tmp_path / "list.csv", jobs=1)
    assert [(file.exam, file.operator, file.scanner, file.site) for file in read_audit(out).files] == [
        ("study-1", "Op One", "Model 8 (17)", "Łódź"),
        ("study-1", "Op One", "Model 8 (17)", "Łódź"),
        ("study-2", None, None, None),
        ("E4", "Op. 3", "Model 8 (17)", "North"),
    ]
    assert list(dict.fromkeys(row["exam"] for row in read(out / "exams.csv"))) == ["study-1", "study-2", "E4"]
    written = b"".join(path.read_bytes() for path in out.iterdir() if path.is_file())
    assert [secret for secret in (b"SECRET", b"1.2.840.77", b"20240309") if secret in written] == []


def test_folders_name_exams_and_never_join_two_exams_or_two_subjects(tmp_path):
    rows = [ManifestRow(tmp_path / name / "1.png") for name in ("north/visit", "south/visit", "south/E1", "south/E2")]
    rows += [ManifestRow(tmp_path / "flat" / f"{n}.png", subject) for n, subject in enumerate(["P1", "P2", "P1"])]
    rows += [ManifestRow(tmp_path / "x.png", exam="E2")]
    files = with_labels([AuditedFile("", str(row.path)) for row in rows], rows)
    assert [file.exam for file in files] == ["north/visit", "south/visit", "E1", "E2 (folder)", "P1", "P2", "P1", "E2"]


def test_an_exam_with_an_unreadable_file_is_not_counted_as_lacking_a_plane():
    files = [audited_still("femur", "a", "one"), audited_still("femur", "b", "two")]
    exams = list_exams([*files, AuditedFile("c", "c", exam="two", error="cut", unjudged=True)], PLANES)
    assert len(observe(exams, "abdomen", Measure.MISSING)) == 1


def test_intervals_and_tests_equal_scipys():
    own, rest = ([Observation("", "", float(n < bad)) for n in range(count)] for bad, count in ((7, 12), (5, 30)))
    assert (rate_of(own).low, rate_of(own).high) == pytest.approx(binomtest(7, 12).proportion_ci(method="wilson"))
    assert _chance([(own, rest)]) == pytest.approx(fisher_exact([[7, 5], [5, 25]], "greater").pvalue)


def test_many_captures_in_one_exam_are_no_more_evidence_than_one():
    exams = exams_of((1, "femur!size " * 50, "A", "X"), (10, "femur " * 5, "B", "X"))
    assert findings(exams, "operator") == {}


def test_an_operator_who_scans_the_harder_plane_does_not_stand_out():
    hard = [
        (count, stills, operator, "X")
        for stills in ("femur", "femur!size")
        for count, operator in ((40, "A"), (4, "B"))
    ]
    exams = exams_of(*hard, (8, "abdomen", "A", "X"), (80, "abdomen", "B", "X"))
    assert {measure for _, _, measure in findings(exams, "operator")} == {Measure.MISSING}


def test_under_a_one_plane_model_an_operator_who_also_saves_other_planes_does_not_stand_out():
    thorough = (30, "femur" + " femur!appearance" * 5, "A", "X")
    assert findings(exams_of(thorough, (30, "femur", "B", "X")), "operator", ONE_PLANE) == {}
    found = findings(exams_of(thorough, (30, "femur!size", "B", "X")), "operator", ONE_PLANE)
    assert list(found) == [("B", "femur", Measure.NOT_GOOD)]


def test_a_bad_scanner_is_told_from_the_operator_who_uses_it_most():
    good, dark = "abdomen femur", "abdomen femur!gain"
    exams = exams_of((24, dark, "A", "X"), (6, good, "A", "Y"), (6, dark, "B", "X"), (24, good, "B", "Y"))
    assert findings(exams, "scanner") == {("X", "femur", Measure.FLAGGED): Rival.HOLDS}
    assert findings(exams, "operator") == {("A", "femur", Measure.FLAGGED): Rival.FADES}


def test_an_operator_with_a_scanner_of_their_own_cannot_be_told_from_it():
    exams = exams_of((20, "abdomen", "A", "X"), (20, "abdomen femur", "B", "Y"))
    assert findings(exams, "operator") == {("A", "femur", Measure.MISSING): Rival.INSEPARABLE}


def test_among_equal_operators_chance_seldom_makes_one_stand_out():
    random, kinds = np.random.default_rng(0), ["abdomen", "abdomen femur", "abdomen!size femur", "abdomen femur!gain"]
    audits = (exams_of(*((1, random.choice(kinds), f"Op. {n % 5}", "X") for n in range(100))) for _ in range(60))
    assert sum(bool(findings(exams, "operator")) for exams in audits) <= 3


def test_an_audit_scores_under_the_users_crop_and_flip_and_keeps_them_for_its_review(tmp_path):
    scan, out = write_cine(tmp_path / "scan.mha", 2), tmp_path / "audit"
    call = ["score", str(scan), "--out", str(out), "--model", "transventricular"]
    assert main([*call, "--crop", "8,4,140,110", "--flip", "UD"]) == 0
    (row,) = read(out / "scores.csv")
    (expected,) = usqg.score(scan, model="transventricular", crop=(8, 4, 140, 110), flip="ud")
    assert (row["picture"], float(row["anomaly"])) == (expected.picture, pytest.approx(expected.anomaly, rel=1e-4))
    assert "cropped to 8,4,140,110" in row["picture"]
    (recording,) = usqg.review_queue(out).queue().recordings.values()
    assert (recording.crop, recording.flip) == ("8,4,140,110", "ud")
    with pytest.raises(UsageError, match="made with --crop 8,4,140,110"):
        usqg.audit(scan, out, model="transventricular", flip="ud")
