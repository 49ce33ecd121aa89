import hashlib
import os
import shutil
from itertools import count
from pathlib import Path
from threading import Thread
from types import SimpleNamespace

import pytest
import requests
from cryptography.hazmat.primitives.serialization import Encoding, pkcs7

from actionmill.datasets.layouts import RAW, require_layout
from actionmill.datasets.public.downloads import certificates, sources, transfer
from actionmill.datasets.scan import scan
from actionmill.errors import InputError
from actionmill.workflow.jobs import Context, FetchJob
from actionmill.workflow.stages import fetch
from hosting import Certificate, Host, rar_of, tgz_of, zip_of

MARKER = Path("marker")
VIDEO = bytes(range(256)) * 40
WEB_PAGE = b"\n<!DOCTYPE html><title>Moved</title>"
UCF_NAMES = ["v_Run_g01_c01.avi", "v_Run_g08_c01.avi"]
UCF_ZIP, UCF_RAR = "ucf101/UCF101_videos.zip", "ucf101/UCF101.rar"
UCF_LISTS = "ucf101/UCF101TrainTestSplits-RecognitionTask.zip"
UCF50 = "ucf50/UCF50.rar"
A, B, C = (f"{letter * 11}_000000_000010.mp4" for letter in "abc")
FILES = {
    "hmdb51/hmdb51_org.rar": rar_of(
        {f"{c}.rar": rar_of({f"{c}/#x_{c}_f_1.avi": VIDEO}) for c in ("run", "sit")}
    ),
    "hmdb51/test_train_splits.rar": rar_of(
        {
            f"testTrainMulti_7030_splits/{c}_test_split1.txt": f"#x_{c}_f_1.avi 1 \n".encode()
            for c in ("run", "sit")
        }
    ),
    UCF_ZIP: zip_of({f"UCF101/{name}": VIDEO for name in UCF_NAMES}),
    UCF_RAR: rar_of({f"UCF-101/Run/{name}": VIDEO for name in UCF_NAMES}),
    UCF_LISTS: zip_of(
        {
            "ucfTrainTestlist/testlist01.txt": f"Run/{UCF_NAMES[0]}\r\n",
            "ucfTrainTestlist/trainlist01.txt": f"Run/{UCF_NAMES[1]} 1\r\n",
        }
    ),
    "ucf11/UCF11_updated_mpg.rar": rar_of(
        {
            "UCF11_updated_mpg/basketball/Annotation/v_shooting_01_01.xgtf": b"<xml/>",
            "UCF11_updated_mpg/basketball/v_shooting_01/v_shooting_01_01.mpg": VIDEO,
        }
    ),
    UCF50: rar_of({"UCF50/Billiards/v_Billards_g01_c01.avi": VIDEO}),
    "kinetics400/train.csv": f"label,youtube_id\nrun,{A[:11]}\nsit,{B[:11]}\n".encode(),
    "kinetics400/val.csv": f"label,youtube_id\nrun,{C[:11]}\n".encode(),
    "kinetics400/k400_train_path.txt": (
        b"https://127.0.0.1/train/part_0.tar.gz\nhttps://127.0.0.1/train/part_1.tar.gz\n"
    ),
    "kinetics400/k400_val_path.txt": b"https://127.0.0.1/val/part_0.tar.gz\n",
    "kinetics400/train/part_0.tar.gz": tgz_of({f"./{A}": VIDEO}),
    "kinetics400/train/part_1.tar.gz": tgz_of({f"./{B}": b"corrupted"}),
    "kinetics400/val/part_0.tar.gz": tgz_of({f"./{C}": VIDEO}),
    "kinetics400/replacement_for_corrupted_k400.tgz": tgz_of(
        {f"replacement_for_corrupted_k400/{B}": VIDEO}
    ),
}
LABELS = {
    "hmdb51": ["run", "sit"],
    "ucf101": ["Run", "Run"],
    "ucf11": ["basketball"],
    "ucf50": ["Billiards"],
    "kinetics400": ["run", "run", "sit"],
}


@pytest.fixture(autouse=True)
def host(tmp_path, monkeypatch):
    """A mirror of all datasets, with the table of sources changed to its files' checksums."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr(transfer, "RETRY_WAITS_SECONDS", (0, 0))
    monkeypatch.setattr(transfer, "_CHUNK_BYTES", 1000)
    set_free_bytes(monkeypatch, 10**12)
    for dataset, contents in sources.CONTENTS.items():
        small = contents._replace(
            videos=tuple(with_our_checksums(dataset, part) for part in contents.videos),
            lists=tuple((each, with_our_checksums(dataset, part)) for each, part in contents.lists),
        )
        monkeypatch.setitem(sources.CONTENTS, dataset, small)
    with Host() as host:
        host.files = dict(FILES)
        host.fetch = lambda dataset: fetch.run(
            FetchJob(dataset=dataset, marker=MARKER, mirror=host.url), Context()
        )
        Thread(target=host.serve_forever, args=[0.005]).start()
        yield host
        host.shutdown()


def with_our_checksums(dataset, part):
    def ours(source):
        return source.sha256 and hashlib.sha256(FILES[f"{dataset}/{source.name}"]).hexdigest()

    return part._replace(sources=tuple(each._replace(sha256=ours(each)) for each in part.sources))


def set_free_bytes(monkeypatch, free):
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=free))


def place(path, content):
    (RAW / path).parent.mkdir(parents=True, exist_ok=True)
    (RAW / path).write_bytes(content)


def asked(host):
    return [path for path, _ in host.asked]


def assert_whole(dataset):
    clips = [clip for clip in require_layout(dataset).read_clips(scan(RAW / dataset)) if clip.label]
    assert sorted(clip.label for clip in clips) == LABELS[dataset]
    assert {(RAW / dataset / clip.video).read_bytes() for clip in clips} == {VIDEO}


def assert_fails(host, dataset, message):
    with pytest.raises(InputError, match=message):
        host.fetch(dataset)
    assert not scan(RAW / dataset).videos
    assert not MARKER.exists()


@pytest.mark.parametrize("dataset", LABELS)
def test_fetches_and_leaves_no_archives(host, dataset):
    host.fetch(dataset)
    assert_whole(dataset)
    assert require_layout(dataset).can_fetch
    assert MARKER.exists()
    assert not {".fetch", ".gz", ".partial", ".rar", ".tgz", ".zip"} & {
        path.suffix or path.name for path in RAW.rglob("*")
    }
    assert UCF_RAR not in asked(host)


def test_without_a_mirror_sources_own_addresses_are_used(host, monkeypatch):
    part = sources.Part((sources.RemoteFile(f"{host.url}/elsewhere/UCF50.rar"),))
    monkeypatch.setitem(sources.CONTENTS, "ucf50", sources.Contents((part,)))
    host.files = {"elsewhere/UCF50.rar": FILES[UCF50]}
    fetch.run(FetchJob(dataset="ucf50", marker=MARKER, mirror=None), Context())
    assert_whole("ucf50")


@pytest.mark.parametrize("answer", [None, WEB_PAGE, zip_of({"other.avi": VIDEO})], ids=range(3))
def test_next_source_follows_a_failed_one(host, answer):
    del host.files[UCF_ZIP]
    host.files |= {UCF_ZIP: answer} if answer else {}
    host.fetch("ucf101")
    assert_whole("ucf101")
    assert asked(host) == [UCF_LISTS, UCF_ZIP, UCF_RAR]


def test_cut_downloads_resume_for_as_long_as_they_advance(host):
    host.cut_after, host.statuses = 2000, [503, 429]
    host.fetch("ucf50")
    assert_whole("ucf50")
    assert [start for _, start in host.asked] == [0, 0, *range(0, len(FILES[UCF50]), 2000)]


@pytest.mark.parametrize("resumes", [True, False])
def test_rerun_goes_on_after_a_cut_and_a_login_page(host, resumes):
    host.cut_after, host.resumes = 2000, False
    assert_fails(host, "ucf50", "cut short.\n.* save it as data/raw/ucf50/UCF50.rar")
    host.cut_after, host.files[UCF50] = None, WEB_PAGE
    assert_fails(host, "ucf50", "web page")
    host.resumes, host.files[UCF50] = resumes, FILES[UCF50]
    host.fetch("ucf50")
    assert_whole("ucf50")
    assert host.asked[-1] == (UCF50, 2000 * resumes)


def test_leftover_longer_than_the_file_is_dropped(host):
    place("ucf50/.fetch/downloads/UCF50.rar.partial", VIDEO * 2)
    host.fetch("ucf50")
    assert_whole("ucf50")


@pytest.mark.parametrize(
    ("path", "answer", "message"),
    [
        ("hmdb51/hmdb51_org.rar", WEB_PAGE, "web page.*\n.*data/raw/hmdb51/hmdb51_org.rar"),
        ("hmdb51/hmdb51_org.rar", FILES[UCF50], "published checksum"),
        (UCF50, FILES[UCF50][:5000], "cannot be unpacked: it is cut short"),
        (UCF50, rar_of({"readme.txt": b"x"}), "holds no videos"),
        ("kinetics400/val/part_0.tar.gz", b"x" * 999, "as data/raw/kinetics400/val/part_0.tar.gz"),
    ],
    ids=["page", "checksum", "cut", "no videos", "no archive"],
)
def test_bad_download_is_named_and_not_kept(host, path, answer, message):
    dataset, host.files[path] = path.partition("/")[0], answer
    assert_fails(host, dataset, message)
    host.files, host.asked = FILES, []
    host.fetch(dataset)
    assert_whole(dataset)
    assert asked(host) == [path]


def test_bad_list_of_tarballs(host):
    host.files["kinetics400/k400_val_path.txt"] = b"https://127.0.0.1/val/..\n"
    assert_fails(host, "kinetics400", "k400_val_path.txt is not a list of tarballs")


def test_no_network(host):
    host.shutdown()
    host.server_close()
    assert_fails(host, "ucf11", "cannot be reached.\n.*data/raw/ucf11/UCF11_updated_mpg.rar")


def test_without_an_extractor_only_zips_are_fetched(host, monkeypatch):
    monkeypatch.setenv("PATH", "nowhere")
    assert_fails(host, "hmdb51", "no RAR extractor.*apt-get install unar")
    assert not host.asked
    del host.files[UCF_ZIP]
    assert_fails(host, "ucf101", "HTTP 404.*\n.*no RAR extractor")
    host.files = FILES
    host.fetch("ucf101")
    assert_whole("ucf101")
    assert UCF_RAR not in asked(host)


def test_room_is_checked_first_and_kinetics_needs_it_only_once(host, monkeypatch):
    monkeypatch.setitem(
        host.files,
        "kinetics400/k400_train_path.txt",
        "".join(f"https://127.0.0.1/part_{number}.tar.gz\n" for number in range(242)).encode(),
    )
    set_free_bytes(monkeypatch, 10**9)
    assert_fails(host, "ucf101", r"needs about 14\.7 GB, and its disk has 1\.0 GB free")
    assert_fails(host, "kinetics400", r"needs about 4\d\d\.\d GB")
    assert all(path.endswith("_path.txt") for path in asked(host))


@pytest.mark.parametrize("name", ["UCF101.rar", "from a friend/ucf (1).ZIP"])
def test_users_archives_are_used_as_they_are(host, monkeypatch, name):
    pack = rar_of if name.endswith(".rar") else zip_of
    placed = {f"ucf101/{name}": pack(dict.fromkeys(UCF_NAMES, VIDEO)), UCF_LISTS: FILES[UCF_LISTS]}
    for path, content in placed.items():
        place(path, content)
    set_free_bytes(monkeypatch, 10**6)
    host.fetch("ucf101")
    assert_whole("ucf101")
    assert not host.asked
    assert {path: (RAW / path).read_bytes() for path in placed} == placed


def test_users_kinetics_files_are_not_fetched(host):
    placed = {"kinetics400/train/part_0.tar.gz", "kinetics400/val.csv"}
    for path in placed:
        place(path, FILES[path])
    host.fetch("kinetics400")
    assert_whole("kinetics400")
    assert not placed & set(asked(host))


def test_users_bad_archive_is_named_and_kept(host):
    place(UCF50, WEB_PAGE)
    assert_fails(host, "ucf50", "ucf50/UCF50.rar cannot be unpacked: it is a web page. Replace it")
    assert (RAW / UCF50).read_bytes() == WEB_PAGE
    assert not host.asked


def test_existing_videos_only_get_their_lists(host):
    place(f"ucf101/videos/UCF101/{UCF_NAMES[0]}", b"mine")
    host.fetch("ucf101")
    assert asked(host) == [UCF_LISTS]
    assert [path.read_bytes() for path in RAW.rglob("*.avi")] == [b"mine"]


def test_files_in_the_way_are_named_first(host):
    place("ucf50/videos/notes.txt", b"mine")
    assert_fails(host, "ucf50", "data/raw/ucf50/videos is in the way")
    assert not host.asked


class Killed(BaseException):
    pass


@pytest.mark.parametrize("dataset", ["ucf101", "kinetics400"])
def test_stop_at_any_step_leaves_all_or_nothing(host, monkeypatch, dataset):
    def dying(function):
        def step(*args, **options):
            if next(steps_left) == 0:
                raise Killed
            return function(*args, **options)

        return step

    monkeypatch.setattr(os, "rename", dying(os.rename))
    monkeypatch.setattr(os, "unlink", dying(os.unlink))
    for steps in count():
        steps_left, host.asked = count(steps, -1), []
        try:
            host.fetch(dataset)
            break
        except Killed:
            if not scan(RAW / dataset).videos:
                host.fetch(dataset)
        assert_whole(dataset)
        archives = [path for path, start in host.asked if not start and "_path" not in path]
        assert len(archives) == len(set(archives))
        shutil.rmtree(RAW)
    assert steps > 5


@pytest.fixture
def root(monkeypatch):
    """The only trusted authority."""
    root = Certificate("root")
    Path("roots.pem").write_bytes(root.pem)
    monkeypatch.setenv("REQUESTS_CA_BUNDLE", "roots.pem")
    return root


@pytest.fixture
def tls_host(host):
    """Starts a host that omits its chain, and whose certificate points to `host` for the issuer."""

    def start(issuer, name="127.0.0.1"):
        secure.use_tls(Certificate(name, issuer, f"{host.url}/issuer"), Path("host.pem"))
        secure.files = {"video": VIDEO}
        Thread(target=secure.serve_forever, args=[0.005]).start()
        return secure

    with Host() as secure:
        yield start
        secure.shutdown()


@pytest.mark.parametrize("form", ["der", "pem", "pkcs7"])
def test_omitted_intermediates_are_fetched(host, root, tls_host, form):
    upper = Certificate("upper", root)
    issuer = Certificate("issuer", upper, f"{host.url}/upper")
    bundle = pkcs7.serialize_certificates([issuer.signed], Encoding.DER)
    host.files = {"issuer": getattr(issuer, form, bundle), "upper": upper.der}
    secure = tls_host(issuer)
    secure.cut_after = len(VIDEO) // 2
    host.redirects["video"] = f"{secure.url}/video"
    transfer.download(f"{host.url}/video", Path("video"), None)
    assert Path("video").read_bytes() == VIDEO
    assert host.asked.count(("issuer", 0)) == 1


@pytest.mark.parametrize(
    "fault", ["self-signed", "disguised", "unknown root", "forged", "other host", "absent", "junk"]
)
def test_fetched_certificate_is_never_trusted_by_itself(host, root, tls_host, fault):
    stranger = Certificate("root" if fault == "forged" else "stranger")
    issuer = {
        "self-signed": stranger,
        "disguised": Certificate("issuer", issuer_name="ISSUER"),  # self-signed to OpenSSL
        "unknown root": Certificate("issuer", stranger, f"{host.url}/stranger"),
        "forged": Certificate("issuer", stranger),
    }.get(fault) or Certificate("issuer", root)
    host.files = {"issuer": WEB_PAGE if fault == "junk" else issuer.der, "stranger": stranger.der}
    if fault == "absent":
        host.files = {}
    secure = tls_host(issuer, "127.0.0.2" if fault == "other host" else "127.0.0.1")
    with pytest.raises(transfer.DownloadError, match="certificate cannot be verified"):
        transfer.download(f"{secure.url}/video", Path("video"), None)
    assert ("issuer", 0) in host.asked
    assert secure.asked == []


def test_chain_may_not_end_at_an_offered_intermediate(root, tls_host):
    issuer = Certificate("issuer", Certificate("stranger"))
    with requests.Session() as session:
        session.mount("https://", certificates._ChainAdapter({issuer.signed}))
        with pytest.raises(requests.exceptions.SSLError, match="unable to get issuer"):
            session.get(f"{tls_host(issuer).url}/video")
