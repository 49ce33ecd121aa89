"""The pages as a browser shows them, and when they are built."""

import base64
import csv
import io
import json
import shutil
from xml.etree import ElementTree

import av
import numpy as np
import pytest
from selenium.webdriver import ActionChains
from selenium.webdriver.support.wait import WebDriverWait

import invented
from actionmill.report import media
from actionmill.report.drawing import shorten_label
from actionmill.report.tables import Table
from actionmill.storage.files import read_csv
from actionmill.workflow.jobs import Context, OverviewJob
from actionmill.workflow.stages import overview
from browser import Browser
from media import drifting_texture, encode_quickly
from projects import OWN_NETWORK

HOSTILE = [
    "<script>alert(1)</script>",
    "'\"><img src=x onerror=f()>",
    "$a_1^{b}$ & 5% #\\input",
    "=1+1",
    "{{ 7 * 7 }} 泳ぐ",
]
UNSURE = {"epochs": 1, "lr": 1e-6, "precision": "fp32"}  # so that there are clips to show
OWN, MINI, INDEX = "reports/my_set_own.html", "reports/my_set_mini.html", "reports/index.html"


@pytest.fixture(scope="module")
def browser():
    with Browser() as browser:
        yield browser


def assert_sound(browser, page):
    """It stands alone, shows every frame, raises no error and fits a phone."""
    browser.visit(page, width=360)
    assert set(browser.each("[src], link", "(e.src || e.href).split(':')[0]")) == {"data"}
    assert set(browser.each("img", "e.naturalWidth > 0")) == {True}
    assert browser.each("html", "e.scrollWidth <= e.clientWidth") == [True]
    assert len(browser.each("script")) == 1
    assert browser.get_log("browser") == []  # where a refused request would show
    browser.visit(page)


def texts_in(svg):
    return [each.text for each in ElementTree.fromstring(svg).iterfind(".//{*}text")]


def texts_of_figure(browser, name):
    (address,) = browser.each(f".{name} a[download]", "e.href")
    return texts_in(base64.b64decode(address.partition(",")[2]))


def test_clips_play_beside_what_the_model_saw(project, browser):
    project.set("models.mini.inputs.super_image.size", 32)
    project.set("models.mini.train", UNSURE)
    project.build(MINI)
    assert_sound(browser, project.root / MINI)
    assert browser.each("article:first-of-type figcaption b") == [
        "The clip",
        *("Input: super image", "Grad-CAM: spatial"),
        *("Input: clip", "Grad-CAM: temporal"),
    ]
    browser.each("article:first-of-type", "e.scrollIntoView()")
    clips = "article:first-of-type video"
    WebDriverWait(browser, 20, 0.1).until(
        lambda _: browser.each(clips, "e.played.length && e.videoWidth > 0") == [True] * 3
    )
    browser.one("#pause").click()
    assert set(browser.each("video", "e.paused")) == {True}


def test_flow_is_shown_in_the_colour_of_its_direction(project, browser):
    network = OWN_NETWORK.replace("Conv3d(3,", "Conv3d(4,").replace('"clip"', '"flow"')
    (project.root / "on_flow.py").write_text(network)
    project.set("models.own.network", "on_flow.py")
    project.set("models.own.inputs", {"flow": {"frames": 2, "size": 24, "method": "farneback"}})
    project.set("models.own.train", UNSURE)
    for seed in range(6):
        video = project.root / f"data/raw/drift/{seed % 2}/x_g{seed}_c1.avi"
        encode_quickly(video, drifting_texture(8, (32, 24), seed))
    project.build("reports/drift_own.html")
    browser.visit(project.root / "reports/drift_own.html")
    titles = browser.each("article:first-of-type figcaption b")
    assert titles == ["The clip", "Input: flow", "Grad-CAM: rgb"]
    flow = browser.each("article:first-of-type video", "e.src")[1]
    with av.open(io.BytesIO(base64.b64decode(flow.partition(",")[2]))) as file:
        red, green, blue = next(file.decode()).to_ndarray(format="rgb24").mean((0, 1))
    assert red > max(green, blue) + 40  # the texture drifts to the right


def test_names_stay_text_in_the_page_and_its_figures(tmp_path, browser):
    names = [*HOSTILE, "bell\a and byte \udcff"]
    assert_sound(browser, invented.page_of(invented.experiment(tmp_path, names, skill=1)))
    listed = browser.each(".classes td:first-child")
    assert sorted(listed) == sorted([*HOSTILE, "bell\a and byte \\udcff"])
    assert [name[-4:] for name in browser.each("article code")] == [".avi"] * 8
    texts = texts_of_figure(browser, "confusion")
    assert {*HOSTILE[2:], "<script>ale…(1)</script>", "bell\ufffd and byte \ufffd"} < set(texts)


def test_names_stay_text_in_csv_and_latex(tmp_path):
    table = Table("t", "", "", [{"Name": name, "Lead": -1.25} for name in [*HOSTILE, "[a]--~\nb"]])
    table.write_csv(tmp_path / "t.csv")
    with (tmp_path / "t.csv").open(newline="", encoding="utf-8") as file:
        rows = list(csv.reader(file))
    assert rows[3:5] == [[HOSTILE[2], "-1.25"], ["'=1+1", "-1.25"]]
    lines = table.latex().splitlines()
    assert r"\begin{tabular}{lr}" in lines
    assert r"\$a\_1\textasciicircum{}\{b\}\$ \& 5\% \#\textbackslash{}input & -1.2 \\" in lines
    assert r"{[}a]-{}-\textasciitilde{} b & -1.2 \\" in lines


def test_page_of_ucf101s_size(tmp_path, browser):
    classes = [*HOSTILE, *(f"class {number}" for number in range(96))]
    files = invented.experiment(tmp_path, classes, per_class=37, splits=3)
    page, report = invented.page_of(files), json.loads(files.summary.read_text())
    assert_sound(browser, page)

    shown = browser.each(".scores > :not(.claim) b")
    assert shown == [
        f"{report[k]:.1f}%"
        for k in ("top1", "majority_baseline", "mean_class_accuracy", "f1", "top5")
    ]
    assert "{:.1f} to {:.1f}".format(*report["top1_interval"]) in browser.one(".main").text
    assert browser.each("#summary", "e.getBoundingClientRect().bottom < innerHeight") == [True]

    worst, taken_for, clips, _ = browser.each(".pairs tbody tr:first-child td")
    assert {shorten_label(worst, 24), shorten_label(taken_for, 24), clips} < set(
        texts_of_figure(browser, "confusion")
    )
    names = json.loads(browser.one("output").get_attribute("data-map"))["names"]
    image = browser.one(".map img")
    browser.each(".map img", "e.scrollIntoView()")
    x, y = ((names.index(n) - 50) * image.size["width"] / 101 for n in (taken_for, worst))
    ActionChains(browser, 0).move_to_element_with_offset(image, round(x), round(y)).perform()
    assert browser.one("output").text == f"{worst}: {clips} of 111 taken for {taken_for}"

    for reverse in False, True:
        browser.one(".classes th:nth-child(4) button").click()
        precisions = browser.each(".classes td:nth-child(4)", "Number(e.textContent)")
        assert precisions == sorted(precisions, reverse=reverse)
        assert len(set(precisions)) > 10

    # Noise is the costliest thing to encode. Eight mistakes have a clip, and HDCA's four panels.
    noise = np.random.default_rng(0).integers(256, size=(72, 192, 256, 3), dtype=np.uint8)
    largest = len(media.panel("", "", list(noise), 12).address)
    assert page.stat().st_size + 8 * 4 * largest < 10e6


def test_overview_tells_a_real_lead_from_noise(tmp_path, browser):
    skills = {"weak": 1, "best": 3, "close": 2.9}
    reports = [
        invented.experiment(tmp_path, "abcdefgh", name=name, skill=skill, per_class=30)
        for name, skill in skills.items()
    ]
    page = tmp_path / INDEX
    current = [*(each.summary for each in reports), invented.page_of(reports[0])]
    overview.run(OverviewJob(current=current, stale=[], page=page), Context())
    assert_sound(browser, page)
    verdicts = browser.each(
        ".comparisons tbody tr", "[0, -1].map(n => [...e.cells].at(n).innerText)"
    )
    assert [verdict for _, verdict in verdicts] == ["within noise", "real"]
    assert verdicts[1][0] == "demo_weak"
    browser.one(".results a").click()
    assert browser.title == "weak on demo"
    assert browser.each(".claim b") == ["91.5%"]


def test_study_has_its_tables_and_figures_as_files(project, browser):
    study = {"about": HOSTILE[0], "experiments": ["my_set_own", "my_set_mini"], "seeds": [0, 1]}
    project.set("studies.pair", study)
    project.set("models.mini.train", UNSURE)
    rows = project.build("reports/studies/pair.html")["rows"]
    assert_sound(browser, project.root / "reports/studies/pair.html")
    assert browser.one(".lead").text == HOSTILE[0]
    folder = project.root / "reports/studies/pair"
    assert [row["experiment"] for row in rows] == study["experiments"]
    assert [float(r["Top-1"]) for r in read_csv(folder / "results.csv")] == [
        r["top1"] for r in rows
    ]
    assert r"my\_set\_own & my\_set\_mini &" in (folder / "comparisons.tex").read_text()
    assert {"own  (1)", "mini  (2)"} < set(texts_in((folder / "top1.svg").read_text()))
    assert {"1", "2"} < set(texts_in((folder / "cost.svg").read_text()))


def test_page_is_built_without_clips_if_shards_and_videos_are_gone(project):
    project.set("models.mini.train", UNSURE)
    project.build(MINI)
    for folder in "raw", "frames", "tiles":
        shutil.rmtree(project.root / "data" / folder)
    project.build(MINI)
    assert "<video" in (project.root / MINI).read_text()
    (project.root / MINI).unlink()
    project.build(MINI)
    text = (project.root / MINI).read_text()
    assert "<video" not in text
    assert "The clips are not shown" in text


def test_overview_lists_only_what_is_current(project, browser):
    def listed():
        browser.visit(project.root / INDEX)
        return sorted(browser.each(".results td:first-child")), browser.each(".stale li")

    assert project.snakemake(INDEX, OWN) == {"page": 1, "overview": 1}
    assert listed() == (["mini", "own"], [])
    assert browser.each(".results a") == ["own"]
    assert project.pending(INDEX, OWN) == {}

    project.set("models.mini.train.lr", 0.5)
    gone = ["reports/hmdb51_hdca.json", "reports/my_set_gone.json", "reports/studies/gone.json"]
    (project.root / "reports/studies").mkdir()
    for path in gone:
        (project.root / path).write_text("{}")
    assert project.snakemake(INDEX, "--forceall") == {"overview": 1}
    assert listed() == (["own"], sorted([*gone, "reports/my_set_mini.json"]))

    project.set("models.own.fusion", "max")
    assert project.snakemake("reports/my_set_own.json") == {"report": 1}
    assert list((project.root / "reports").glob("*.html")) == []
