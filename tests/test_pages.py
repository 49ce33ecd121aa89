"""The pages as a browser shows them, and when they are built."""

import base64
import csv
import io
import json
import shutil
import subprocess
from xml.etree import ElementTree

import av
import numpy as np
import pandas as pd
import pytest
import torch
from selenium.webdriver import ActionChains
from selenium.webdriver.support.wait import WebDriverWait
from sklearn.metrics import precision_recall_fscore_support

import invented
from actionmill.inputs.crops import Box
from actionmill.report import media
from actionmill.report.advice import HeldOut, thresholds_table
from actionmill.report.drawing import shorten_label
from actionmill.report.heat_maps import HeatMap, heat_panel
from actionmill.report.tables import Table
from actionmill.video.packets import PackedVideo
from actionmill.video.timing import TimedFrame
from actionmill.workflow.jobs import Context, OverviewJob
from actionmill.workflow.stages import overview
from browser import Browser, Firefox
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
        *("What it was given: super image", "Where it looked: spatial"),
        *("What it was given: clip", "Where it looked: temporal"),
    ]
    browser.each("article:first-of-type", "e.scrollIntoView()")
    clips = "article:first-of-type video"
    WebDriverWait(browser, 20, 0.1).until(
        lambda _: browser.each(clips, "e.played.length && e.videoWidth > 0") == [True] * 4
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
    assert titles == ["The clip", "What it was given: flow", "Where it looked: rgb"]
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


def test_sweep_gives_a_page_and_tables_for_a_paper(project, browser):
    sweep = {"train.lr": [1e-6, 0.05], "train.batch_size": [4]}
    study = {"about": HOSTILE[0], "experiments": ["my_set_own"], "seeds": [0, 1], "sweep": sweep}
    project.set("studies.rates", study | {"columns": ["top1", "f1", "gmacs"]})
    rows = project.build("reports/studies/rates.html")["rows"]
    assert_sound(browser, project.root / "reports/studies/rates.html")
    assert browser.one(".lead").text == HOSTILE[0]
    assert [(row["swept"]["train.lr"], row["chosen"]) for row in rows] == [
        (1e-6, False),
        (0.05, True),
    ]
    assert rows[1]["val_top1"] > rows[0]["val_top1"]
    report = project.report(rows[1]["experiment"])
    assert (report["settings"]["train"]["batch_size"], report["splits"][0]["n_val"] > 0) == (
        4,
        True,
    )
    assert report["versions"]["torch"].partition("+")[0] == torch.__version__.partition("+")[0]

    folder = project.root / "reports/studies/rates"
    table = pd.read_csv(folder / "results.csv")
    assert list(table["Top-1"]) == pytest.approx([row["top1"] for row in rows])
    assert set(table.select_dtypes(exclude="number")) == {
        "Dataset",
        "Model",
        "Protocol",
        "Run",
        "Chosen",
    }
    assert {"train.lr", "1e-06", "0.05"} < set(texts_in((folder / "sweep.svg").read_text()))
    assert {"own, 0.05, 4  (2)"} < set(texts_in((folder / "top1.svg").read_text()))
    latex = (folder / "results.tex").read_text()
    best = rf"\textbf{{{rows[1]['top1']:.1f}}} $\pm$ {rows[1]['top1_sd']:.1f}$^\dagger$"
    assert f"own & 0.05 & 4 & {best}" in latex
    assert float(latex.splitlines()[-3].split("&")[-1].strip(" \\")) > 0
    if shutil.which("pdflatex"):
        document = r"\documentclass{article}\usepackage{booktabs}\begin{document}"
        document += r"\input{results}\input{comparisons}\end{document}"
        subprocess.run(["pdflatex", "-halt-on-error", document], cwd=folder, check=True)


def test_phone_shows_that_a_table_scrolls(tmp_path, browser):
    browser.visit(invented.page_of(invented.experiment(tmp_path, HOSTILE)), width=390)
    is_marked = "e.matches('.is-cut') === e.scrollWidth > e.clientWidth + 1"
    WebDriverWait(browser, 5, 0.1).until(
        lambda _: set(browser.each(".scrolls", is_marked)) == {True}
    )
    assert browser.each(".is-cut .classes")


@pytest.mark.skipif(not shutil.which("geckodriver"), reason="needs Firefox and geckodriver")
def test_page_works_in_firefox(tmp_path):
    page = invented.page_of(invented.experiment(tmp_path, HOSTILE))
    with Firefox() as firefox:
        firefox.set_window_size(500, 800)
        firefox.get(page.as_uri())
        assert set(firefox.each("img", "e.naturalWidth > 0")) == {True}
        assert firefox.each("html", "e.scrollWidth <= e.clientWidth") == [True]
        WebDriverWait(firefox, 5, 0.1).until(lambda _: firefox.each(".is-cut .classes"))
        firefox.one(".classes th:nth-child(2) button").click()
        assert firefox.each("[aria-sort]") == ["Clips"]


def test_thresholds_reach_their_recall_as_scikit_learn_counts_it():
    rng = np.random.default_rng(0)
    labels = rng.integers(3, size=200)
    probabilities = np.round([rng.dirichlet(1 + 2 * np.eye(3)[label]) for label in labels], 2)
    rows = thresholds_table(HeldOut(probabilities, labels, ""), "abc").rows
    for label, row in enumerate(rows):
        passes = probabilities[:, label] >= float(row["Threshold to find 90%"]) - 1e-9
        precision, recall, *_ = precision_recall_fscore_support(
            labels == label, passes, average="binary"
        )
        assert 0.9 <= recall < 0.95
        assert row["Precision at 90%"] == pytest.approx(100 * precision)


def test_heat_lies_on_the_place_and_the_time_that_it_marks():
    images = (
        av.VideoFrame.from_ndarray(np.full((48, 64, 3), 128, np.uint8)).reformat(format="yuv420p")
        for _ in range(50)
    )
    video = PackedVideo.of(TimedFrame(number / 25, image) for number, image in enumerate(images))
    heat = np.zeros((2, 4, 4), np.float32)
    heat[1, :2, :2] = 1
    shown = heat_panel("", video, HeatMap(heat, np.array([0.5, 1.5]), Box(32, 0, 32, 48)))
    with av.open(io.BytesIO(base64.b64decode(shown.address.partition(",")[2]))) as file:
        early, *_, late = (frame.to_ndarray(format="rgb24").astype(int) for frame in file.decode())
    redness = [
        np.subtract(*frame[y, x, ::2])
        for frame in (early, late)
        for y, x in [(30, 150), (170, 240)]
    ]
    assert redness == pytest.approx([0, 0, 169, 0], abs=20)
    assert late[96, 60].mean() < 70  # the left half was not seen
    assert shown.note == "most at 1.5 s"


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
