import re
import shutil

import pytest
from support.recordings import frame_fields, moving_frames, write_mha

from USQualityGuidanceLib import audit
from USQualityGuidanceLib.core.results import ClipScore
from USQualityGuidanceLib.core.states import State
from USQualityGuidanceLib.io import html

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
    a, b, c, _ = audit(manifest, tmp_path / "out").files
    page, requests, errors = browser.new_page(), [], []
    page.on("request", lambda request: requests.append(request.url))
    page.on("console", lambda message: errors.append(message.text))
    page.on("pageerror", lambda error: errors.append(error))
    page.goto(address := (tmp_path / "out" / "report.html").as_uri())
    for order in (["2.9 s", "9.9 s", "1:10", ""], ["1:10", "9.9 s", "2.9 s", ""]):
        page.get_by_role("button", name="Length").click()
        assert column(page, "recordings", "Length") == order
    assert column(page, "operator", "Operator") == [MARKUP, "Op. 2"]
    assert column(page, "scanner", "Scored") == [str(a.scored + b.scored), str(c.scored)] and c.scored > 100
    assert column(page, "recordings", "Notes")[-1].startswith("unreadable")
    drawn, whole = (page.locator(f"#recordings svg {part}").first.bounding_box() for part in ("path", "rect"))
    assert drawn["width"] == whole["width"] > 100
    assert (page.locator("img").count(), requests, errors) == (0, [address], [])

    audit(manifest, tmp_path / "out", frames=True)
    page.reload()
    assert page.evaluate("Array.from(document.images, image => image.naturalWidth)") == [64] * 3
    assert "burned-in names" in page.locator(".warning").inner_text()


def test_one_flag_in_an_hour_still_shows_on_a_small_timeline():
    clips = [
        ClipScore("a", 0, 0, step / 2, step / 2 + 2, State.OK, "m", 0.0, 50 + step % 40, flagged=step == 3601)
        for step in range(7200)
    ]
    drawn = html.timeline(clips, width=200, height=30, axes=False)
    assert re.search(r'd="M100 0h1v\d+H100z" class="flagged"', drawn) and len(drawn) < 6000
