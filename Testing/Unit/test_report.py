import re
import shutil

import pytest
from support.exams import audit_of_stills
from support.recordings import frame_fields, moving_frames, write_mha

from USQualityGuidanceLib import audit
from USQualityGuidanceLib.core.results import ClipScore
from USQualityGuidanceLib.core.states import State
from USQualityGuidanceLib.io.pages import charts

MARKUP = "<img src=x onerror=document.title=1>"
QUIET = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]


@pytest.fixture(scope="module")
def browser():
    playwright = pytest.importorskip("playwright.sync_api", reason='needs the "dev" extra')
    if not (chromium := shutil.which("chromium") or shutil.which("google-chrome")):
        pytest.skip("needs Chromium on PATH")
    with playwright.sync_playwright() as driver, driver.chromium.launch(executable_path=chromium, args=QUIET) as opened:
        yield opened


@pytest.fixture
def manifest(tmp_path):
    for name, count in (("a", 100), ("b", 30), ("c", 700)):
        write_mha(tmp_path / f"{name}.mha", moving_frames(count, seed=count), frame_fields(count))
    (tmp_path / "d.mha").write_text("junk")
    (tmp_path / "list.csv").write_text(
        f"path,operator,scanner\na.mha,{MARKUP},X\nb.mha,Op. 2,X\nc.mha,Op. 2,Y\nd.mha,,\n"
    )
    return tmp_path / "list.csv"


def column(page, table, heading):
    place = page.locator(f"#{table} th").all_inner_texts().index(heading)
    return page.locator(f"#{table} td:nth-child({place + 1})").all_inner_texts()


def test_the_report_sorts_sums_up_and_loads_nothing_in_chromium(browser, manifest, tmp_path):
    a, b, c, d = audit(manifest, tmp_path / "out").files
    page, requests, errors = browser.new_page(), [], []
    page.on("request", lambda request: requests.append(request.url))
    page.on("console", lambda message: errors.append(message.text))
    page.on("pageerror", lambda error: errors.append(error))
    page.goto(address := (tmp_path / "out" / "report.html").as_uri())
    for order in (["2.9 s", "9.9 s", "1:10", ""], ["1:10", "9.9 s", "2.9 s", ""]):
        page.get_by_role("button", name="Length").click()
        assert column(page, "recordings", "Length") == order
    assert page.locator("table[id^=operator] td:first-child").all_inner_texts()[:2] == [MARKUP, "Op. 2"]
    assert sorted(column(page, "recordings", "Scored")) == sorted(str(file.scored) for file in (a, b, c, d))
    assert column(page, "recordings", "Notes")[-1].startswith("unreadable")
    drawn, whole = (page.locator(f"#recordings svg {part}").first.bounding_box() for part in ("path", "rect"))
    assert drawn["width"] == whole["width"] > 100
    assert (page.locator("img").count(), requests, errors) == (0, [address], [])

    audit(manifest, tmp_path / "out", frames=True)
    page.reload()
    assert (
        page.evaluate("Array.from(document.querySelectorAll('#recordings img'), one => one.naturalWidth)") == [64] * 3
    )
    assert "burned-in names" in page.locator(".warning").first.inner_text()


def test_the_filter_narrows_every_table_and_a_cell_leads_to_its_best_capture(browser, tmp_path):
    exams = {"one #1": ["abdomen:20", "abdomen:80", "femur"], "two": ["abdomen!size"], "three": ["abdomen", "femur"]}
    labels = {"one #1": {"operator": "A"}, "two": {"operator": "B"}, "three": {"operator": "B"}}
    report = audit_of_stills(tmp_path, exams, labels, planes=("abdomen", "femur")) / "report.html"
    page = browser.new_page()
    page.goto(report.as_uri())

    def shown(table):
        return [text.strip() for text in page.locator(f"#{table} td:first-child:visible").all_inner_texts()]

    assert shown("exams") == ["two", "one #1", "three"]
    page.select_option("[name=operator]", "B")
    assert (shown("exams"), shown("operator-missing")) == (["two", "three"], ["B"])
    page.select_option("[name=gap]", "femur missing")
    assert (shown("exams"), shown("recordings")) == (["two"], ["two/0.png"])
    page.select_option("[name=plane]", "femur")
    assert page.locator("#exams th:visible").all_inner_texts() == ["Exam", "Operator", "femur"]
    for name in ("operator", "gap", "plane"):
        page.select_option(f"[name={name}]", "")
    page.fill("[name=name]", "ONE")
    assert shown("exams") == ["one #1"]
    page.get_by_role("link", name="good 80").click()
    page.wait_for_url((tmp_path / "scans" / "one #1" / "1.png").as_uri())

    audit_of_stills(tmp_path, exams, labels, planes=("abdomen", "femur"), frames=True)
    page.goto(report.as_uri())
    assert page.locator("#exams img:visible").count() == 0
    page.get_by_role("button", name="good 80").click()
    assert page.locator("#exams img:visible").count() == 1


def test_one_flag_in_an_hour_still_shows_on_a_small_timeline():
    clips = [
        ClipScore("a", 0, 0, step / 2, step / 2 + 2, State.OK, "m", 0.0, 50 + step % 40, flagged=step == 3601)
        for step in range(7200)
    ]
    drawn = charts.timeline(clips, width=200, height=30, axes=False)
    assert re.search(r'd="M100 0h1v\d+H100z" class="flagged"', drawn) and len(drawn) < 6000
