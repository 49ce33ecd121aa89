"""Small archives, and a loopback server that hands them out as well or badly as a test asks."""

import io
import struct
import tarfile
import zipfile
import zlib
from http.server import BaseHTTPRequestHandler, HTTPServer


def zip_of(files):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, content in files.items():
            archive.writestr(
                name if isinstance(name, zipfile.ZipInfo) else zipfile.ZipInfo(name), content
            )
    return buffer.getvalue()


def tgz_of(files):
    """A string in place of bytes makes a link."""
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w:gz") as archive:
        for name, content in files.items():
            entry = tarfile.TarInfo(name)
            if isinstance(content, str):
                entry.type, entry.linkname, content = tarfile.SYMTYPE, content, b""
            entry.size = len(content)
            archive.addfile(entry, io.BytesIO(content))
    return buffer.getvalue()


def rar_block(kind, flags, body=b""):
    header = struct.pack("<BHH", kind, flags, 7 + len(body)) + body
    return struct.pack("<H", zlib.crc32(header) & 0xFFFF) + header


def rar_of(files, mode=0o100644):
    """A RAR 3 archive whose files are stored without compression."""
    unix, date, version, stored = 3, 0x50210000, 29, 0x30
    blocks = [b"Rar!\x1a\x07\x00", rar_block(0x73, 0, bytes(6))]
    for path, content in files.items():
        name, size = path.replace("/", "\\").encode(), len(content)
        fields = size, size, unix, zlib.crc32(content), date, version, stored, len(name), mode
        blocks += [rar_block(0x74, 0x8000, struct.pack("<IIBIIBBHI", *fields) + name), content]
    return b"".join([*blocks, rar_block(0x7B, 0)])


class Host(HTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.files = {}
        self.asked = []  # the path and first byte of each request
        self.statuses = []  # sent in place of the next answers
        self.cut_after = None  # bytes of each answer
        self.resumes = True


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        host, path = self.server, self.path.removeprefix("/")
        start = int(self.headers.get("Range", "0").strip("bytes=-")) if host.resumes else 0
        host.asked.append((path, start))
        if host.statuses or path not in host.files:
            self.send_error(host.statuses.pop(0) if host.statuses else 404)
            return
        size, rest = len(host.files[path]), host.files[path][start:]
        self.send_response(200 if not start else 206 if rest else 416)
        if start:
            span = f"{start}-{size - 1}" if rest else "*"
            self.send_header("Content-Range", f"bytes {span}/{size}")
        self.send_header("Content-Length", str(len(rest)))
        self.end_headers()
        self.wfile.write(rest[: host.cut_after])

    def log_message(self, *_):
        pass
