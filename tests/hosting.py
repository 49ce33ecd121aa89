"""Small archives, and a loopback server that hands them out as well or badly as a test asks."""

import io
import ssl
import struct
import tarfile
import zipfile
import zlib
from datetime import UTC, datetime, timedelta
from http.server import BaseHTTPRequestHandler, HTTPServer
from ipaddress import ip_address

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec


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


class Certificate:
    """An authority's, or a host's if `name` is an IP address. Self-signed without an issuer."""

    def __init__(self, name, issuer=None, issuer_url=None, issuer_name=None):
        self.key, self.name = ec.generate_private_key(ec.SECP256R1()), name
        issuer, is_authority, now = issuer or self, not name[0].isdigit(), datetime.now(UTC)
        builder = x509.CertificateBuilder(
            issuer_name=x509.Name.from_rfc4514_string(f"CN={issuer_name or issuer.name}"),
            subject_name=x509.Name.from_rfc4514_string(f"CN={name}"),
            public_key=self.key.public_key(),
            serial_number=x509.random_serial_number(),
        )
        day = timedelta(days=1)
        builder = builder.not_valid_before(now - day).not_valid_after(now + day)
        usage = x509.KeyUsage(True, *[False] * 4, is_authority, *[False] * 3)
        for extension in (x509.BasicConstraints(is_authority, None), usage):
            builder = builder.add_extension(extension, critical=True)
        extensions = [
            x509.SubjectKeyIdentifier.from_public_key(self.key.public_key()),
            x509.AuthorityKeyIdentifier.from_issuer_public_key(issuer.key.public_key()),
        ]
        if not is_authority:
            extensions.append(x509.SubjectAlternativeName([x509.IPAddress(ip_address(name))]))
        if issuer_url:
            method = x509.AuthorityInformationAccessOID.CA_ISSUERS
            access = x509.AccessDescription(method, x509.UniformResourceIdentifier(issuer_url))
            extensions.append(x509.AuthorityInformationAccess([access]))
        for extension in extensions:
            builder = builder.add_extension(extension, critical=False)
        self.signed = builder.sign(issuer.key, hashes.SHA256())
        self.der = self.signed.public_bytes(serialization.Encoding.DER)
        self.pem = self.signed.public_bytes(serialization.Encoding.PEM)


class Host(HTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.files = {}
        self.asked = []  # the path and first byte of each request
        self.statuses = []  # sent in place of the next answers
        self.cut_after = None  # bytes of each answer
        self.resumes = True
        self.redirects = {}

    def use_tls(self, certificate, file):
        """Presents the certificate alone, without its chain."""
        form = serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8
        key = certificate.key.private_bytes(*form, serialization.NoEncryption())
        file.write_bytes(certificate.pem + key)
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(file)
        self.socket = context.wrap_socket(self.socket, server_side=True)
        self.url = self.url.replace("http:", "https:")


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        host, path = self.server, self.path.removeprefix("/")
        start = int(self.headers.get("Range", "0").strip("bytes=-")) if host.resumes else 0
        host.asked.append((path, start))
        if path in host.redirects:
            self.send_response(302)
            self.send_header("Location", host.redirects[path])
            self.end_headers()
            return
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
