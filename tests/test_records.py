"""The manifest and the index as stored files."""

import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

from actionmill.config.settings import IndexSettings
from actionmill.datasets.clips import Clip
from actionmill.datasets.index import Index, LeftOut, index_files
from actionmill.datasets.manifest import Manifest
from actionmill.datasets.splits.protocols import build_index
from actionmill.errors import InputError
from actionmill.storage.files import digest, read_json

MIXED = [
    Clip("one.mp4", ("walk",), "ann", ("train",), sha256="1"),
    Clip("two.mp4", ("walk", 'say "hi", 走る'), "ann", ("train",), 0.0, 1.5, sha256="2"),
    Clip("background.mp4", (), "bo", ("test",), sha256="3"),
    Clip("unlabelled.mp4", None, "bo", ("",), sha256="4"),
]


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize(("clips", "version"), [(MIXED, 2), (MIXED[2:], 2), (MIXED[::3], 1)])
def test_labels_round_trip_in_the_oldest_format_that_holds_them(clips, version):
    manifest, index = Manifest("given", 4, clips), Index("given", clips, [])
    manifest.write(Path("manifest.json"))
    index.write(Path("index.csv"))
    assert Manifest.read(Path("manifest.json")) == manifest
    assert Index.read(Path("index.csv")) == index
    for path in "manifest.json", "index/about.json":
        assert read_json(Path(path))["format"] == version


def test_background_is_used_and_an_unlabelled_video_is_not():
    manifest = Manifest("given", 4, [MIXED[0], *MIXED[2:]])
    index = build_index(manifest, {}, IndexSettings())
    assert manifest.cached_clips == index.clips == [MIXED[0], MIXED[2]]
    assert [row.video for row in index.left_out] == ["unlabelled.mp4"]


def test_several_labels_are_all_classes_and_never_cut_to_one():
    assert Index("given", MIXED, []).classes == ['say "hi", 走る', "walk"]
    with pytest.raises(InputError, match=r"two\.mp4.* has several labels"):
        _ = MIXED[1].label


def test_files_of_release_0_3_0_are_written_again_byte_for_byte():
    with zipfile.ZipFile(Path(__file__).with_name("samples") / "release-0.3.0.zip") as archive:
        archive.extractall()
    old_manifest, old_index = Path("data/manifest/old/manifest.json"), Path("data/index/old.csv")
    manifest = Manifest.read(old_manifest)
    manifest.write(Path("manifest.json"))
    Index.read(old_index).write(Path("index.csv"))
    old, new = (
        [path.read_bytes() for path in (listed, *index_files(table)[:3])]
        for listed, table in [(old_manifest, old_index), (Path("manifest.json"), Path("index.csv"))]
    )
    assert new == old
    stamp = read_json(old_manifest.with_suffix(".stamp"))
    assert digest("manifest", 1, manifest.to_dict(), []) == stamp["key"]


@pytest.mark.parametrize(
    "name",
    ["NA", "null", "007", "1e3", "True", "-x", "=1", "'a", " a ", 'a,"b"', "a\r\nb", "caf\udce9"],
)
def test_index_keeps_any_name_as_text(name):
    clips = [Clip(name, (name,), name, ("train",), 1e-05, 2.0, sha256="1")]
    index = Index("given", clips, [LeftOut(name, "missing", name)])
    index.write(Path("index.csv"))
    assert Index.read(Path("index.csv")) == index


def test_index_cells_are_no_formulas():
    clips = [Clip("-x", ("=1",), "@a", ("train",)), Clip("y", ("+b",), "007", ("",), 0.0, 1.5)]
    Index("given", clips, []).write(Path("index.csv"))
    assert Path("index.csv").read_bytes() == (
        b"video,start,end,label,group,split1\r\n'-x,,,'=1,'@a,train\r\ny,0.0,1.5,'+b,007,\r\n"
    )


@pytest.mark.parametrize("table", ["", "video\r\none.mp4\r\n", 'video,label\r\n"one.mp4'])
def test_damaged_index_is_named(table):
    Index("given", MIXED[:1], []).write(Path("index.csv"))
    Path("index.csv").write_text(table)
    with pytest.raises(InputError, match=r"index\.csv is damaged"):
        Index.read(Path("index.csv"))


def test_pandas_is_imported_only_to_read_or_write_a_table():
    code = "import sys, actionmill.datasets.index; print('pandas' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "False\n"
