import subprocess
import zipfile

import pytest
import rarfile

from actionmill.datasets.public.downloads.archives import unpack
from actionmill.datasets.public.downloads.members import ArchiveError
from hosting import rar_of, tgz_of, zip_of

VIDEO = bytes(range(256)) * 40


@pytest.fixture
def unpacked(tmp_path):
    def files_of(content):
        (tmp_path / "archive").write_bytes(content)
        folder = tmp_path / "deep/out"
        unpack(tmp_path / "archive", folder)
        files = [path for path in folder.rglob("*") if path.is_file()]
        return {path.relative_to(folder).as_posix(): path.read_bytes() for path in files}

    return files_of


@pytest.mark.parametrize("pack", [rar_of, tgz_of, zip_of])
def test_awkward_names_and_nested_archives(unpacked, pack):
    files = {"a/-x [1]!#&(;@~.avi": VIDEO, "a/empty.avi": b"", "b/x.avi": b"x"}
    assert unpacked(pack(files)) == files
    assert unpacked(pack({"a.rar": rar_of(files)})) == files


@pytest.mark.parametrize("name", ["rar3-solid", "rar3-subdirs", "rar3-vols.part1", "rar5-crc"])
def test_real_rar_takes_one_pass(real_data, tmp_path, monkeypatch, name):
    archive, commands, start = real_data / f"rar/{name}.rar", [], subprocess.Popen
    monkeypatch.setattr(
        subprocess,
        "Popen",
        lambda command, **how: commands.append(command) or start(command, **how),
    )
    unpack(archive, tmp_path)
    assert sum(str(archive) in command for command in commands) == 1
    with rarfile.RarFile(archive) as rar:
        sizes = {entry.filename: entry.file_size for entry in rar if entry.is_file()}
    assert len(sizes) > 1
    assert {name: (tmp_path / name).stat().st_size for name in sizes} == sizes


@pytest.mark.parametrize("pack", [rar_of, tgz_of, zip_of])
@pytest.mark.parametrize("name", ["../x.avi", "a/../../x.avi", "..\\x.avi", "{tmp}/x.avi"])
def test_nothing_lands_outside(unpacked, tmp_path, pack, name):
    with pytest.raises(ArchiveError, match="outside the dataset's folder"):
        unpacked(pack({name.format(tmp=tmp_path): VIDEO}))
    assert not list(tmp_path.rglob("*.avi"))


def test_links_are_refused(unpacked, tmp_path):
    link_mode, link = 0o120777, zipfile.ZipInfo("up")
    link.external_attr = link_mode << 16
    for archive in tgz_of({"up": ".."}), zip_of({link: b".."}), rar_of({"up": b".."}, link_mode):
        with pytest.raises(ArchiveError, match="'up' in it is a link"):
            unpacked(archive)
    assert not list(tmp_path.rglob("up"))


@pytest.mark.parametrize("pack", [rar_of, tgz_of, zip_of])
def test_damage_is_noticed(unpacked, pack):
    whole = pack({"a.avi": VIDEO, "b.avi": VIDEO[::-1]})
    middle = len(whole) * 2 // 3
    for spoiled in whole[:middle], whole[:middle] + b"spoiled" + whole[middle + 7 :]:
        with pytest.raises(ArchiveError, match=r"damaged|cut short"):
            unpacked(spoiled)


def test_endless_nesting_is_refused(unpacked):
    archive = zip_of({"x.avi": VIDEO})
    for _ in range(3):
        archive = zip_of({"x.zip": archive})
    with pytest.raises(ArchiveError, match="nested too deeply"):
        unpacked(archive)
