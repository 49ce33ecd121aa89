"""Downloads one file, resuming where an earlier attempt stopped."""

import codecs
import logging
import re
import time
from http import HTTPStatus
from itertools import chain
from pathlib import Path

import requests

from actionmill.datasets.public.downloads import certificates
from actionmill.runtime.progress import counting
from actionmill.storage.files import file_digest

log = logging.getLogger(__name__)

RETRY_WAITS_SECONDS = (1, 3, 10, 30)
_TIMEOUT_SECONDS = (15, 60)  # to connect, and between bytes
_CHUNK_BYTES = 2**16
_TRANSIENT_STATUSES = (HTTPStatus.REQUEST_TIMEOUT, HTTPStatus.TOO_MANY_REQUESTS)
_CUT = "the download was cut short"


class DownloadError(Exception):
    """Says in a few words why an address did not give its file."""


class _TransientError(DownloadError):
    """Another attempt may succeed."""


def download(url: str, file: Path, sha256: str | None) -> None:
    """Downloads `url` to `file`, which appears only when it is whole and matches any `sha256`."""
    partial = file.with_name(f"{file.name}.partial")
    partial.parent.mkdir(parents=True, exist_ok=True)
    partial.touch()
    log.info("downloading %s", url)
    with requests.Session() as session:
        _complete(session, url, partial)
    if sha256 and file_digest(partial) != sha256:
        partial.unlink()
        raise DownloadError("the file does not have the published checksum")
    partial.rename(file)


def _complete(session: requests.Session, url: str, partial: Path) -> None:
    waits, furthest = iter(RETRY_WAITS_SECONDS), partial.stat().st_size
    while True:
        try:
            return _attempt(session, url, partial)
        except _TransientError as error:
            # UCF's host cuts long downloads again and again: only attempts without progress count.
            if partial.stat().st_size > furthest:
                waits, furthest = iter(RETRY_WAITS_SECONDS), partial.stat().st_size
            if (seconds := next(waits, None)) is None:
                raise
            log.info("%s; trying again in %s s", error, seconds)
            time.sleep(seconds)


def _attempt(session: requests.Session, url: str, partial: Path) -> None:
    held = partial.stat().st_size
    # Ranges count the bytes as sent, so they must not be compressed on the way.
    headers = {"Accept-Encoding": "identity"} | ({"Range": f"bytes={held}-"} if held else {})
    try:
        response = certificates.get(
            session, url, headers=headers, stream=True, timeout=_TIMEOUT_SECONDS
        )
    except requests.RequestException as error:
        if "CERTIFICATE_VERIFY_FAILED" in str(error):
            raise DownloadError("the host's certificate cannot be verified") from None
        if isinstance(error, requests.ConnectionError | requests.Timeout):
            raise _TransientError("the host cannot be reached") from None
        raise DownloadError(str(error)) from None
    with response:
        try:
            _receive(response, partial, held)
        except requests.RequestException:
            raise _TransientError(_CUT) from None


def _receive(response: requests.Response, partial: Path, held: int) -> None:
    status, sent_range = response.status_code, response.headers.get("Content-Range", "")
    if sent_range == f"bytes */{held}":  # an earlier run was stopped after the last byte
        return
    if status in (HTTPStatus.PARTIAL_CONTENT, HTTPStatus.REQUESTED_RANGE_NOT_SATISFIABLE):
        if not (rest := re.fullmatch(rf"bytes {held}-\d+/(\d+)", sent_range)):
            partial.write_bytes(b"")
            raise _TransientError("the host cannot resume the download")
        start, total = held, int(rest[1])
    elif status == HTTPStatus.OK:
        start, total = 0, int(response.headers.get("Content-Length", 0))
    else:
        is_transient = status >= HTTPStatus.INTERNAL_SERVER_ERROR or status in _TRANSIENT_STATUSES
        raise (_TransientError if is_transient else DownloadError)(
            f"HTTP {status} {response.reason}"
        )
    chunks = response.iter_content(_CHUNK_BYTES)
    # Before writing, so that a network's login page does not replace gigabytes already here.
    first = next(chunks, b"")
    if not start and is_web_page(first):
        raise DownloadError("the host sent a web page in place of the file")
    with (
        partial.open("ab" if start else "wb") as file,
        counting(partial.stem, total or None, start) as advance,
    ):
        for chunk in chain([first], chunks):
            advance(file.write(chunk))
        if file.tell() < max(total, 1):
            raise _TransientError(_CUT)


def is_web_page(beginning: bytes) -> bool:
    return beginning.removeprefix(codecs.BOM_UTF8).lstrip().startswith(b"<")
