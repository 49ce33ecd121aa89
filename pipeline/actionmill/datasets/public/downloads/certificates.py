"""Completes the certificate chain of a host that omits its intermediates, as browsers do.

A certificate names its issuer's address in its Authority Information Access extension. Anyone could
answer at that address, so what arrives is used only if it leads to a root that is already trusted.
"""

import base64
import ssl
import warnings
from contextlib import closing, suppress
from http.client import HTTPException, HTTPSConnection
from ipaddress import ip_address
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import requests
from cryptography import x509
from cryptography.hazmat.primitives.serialization import Encoding, pkcs7
from cryptography.x509.oid import AuthorityInformationAccessOID
from cryptography.x509.verification import PolicyBuilder, Store, VerificationError
from requests.adapters import HTTPAdapter
from requests.utils import get_auth_from_url, prepend_scheme_if_needed, select_proxy

_MOST_INTERMEDIATES = 4
_MOST_BYTES = 2**16
_TIMEOUT_SECONDS = 15


def get(session: requests.Session, url: str, **options: Any) -> requests.Response:
    """As `session.get`, but fetches the intermediates that a host on the way has left out."""
    intermediates: set[x509.Certificate] = set()
    while True:
        try:
            return session.get(url, **options)
        except requests.exceptions.SSLError as error:
            if "unable to get local issuer certificate" not in str(error) or not error.request:
                raise
            # After a redirect, the host that failed is not the one in `url`.
            found = _verified_intermediates(session, str(error.request.url))
            if found <= intermediates:
                raise
            intermediates |= found
            session.mount("https://", _ChainAdapter(intermediates))


class _ChainAdapter(HTTPAdapter):
    """Offers OpenSSL some intermediates. requests adds the trusted roots to the same context."""

    def __init__(self, intermediates: set[x509.Certificate]) -> None:
        super().__init__()
        self._context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        # With this flag, which urllib3 sets from Python 3.13, a chain may end at an intermediate.
        self._context.verify_flags &= ~ssl.VERIFY_X509_PARTIAL_CHAIN
        for each in intermediates:
            self._context.load_verify_locations(cadata=each.public_bytes(Encoding.DER))

    def build_connection_pool_key_attributes(self, *arguments: Any, **options: Any) -> Any:
        host, pool = super().build_connection_pool_key_attributes(*arguments, **options)
        return host, {**pool, "ssl_context": self._context}


def _verified_intermediates(session: requests.Session, url: str) -> set[x509.Certificate]:
    """The certificates between a host's own and a trusted root; none if there is no such chain."""
    settings = session.merge_environment_settings(url, {}, None, None, None)
    with suppress(OSError, HTTPException, ValueError, x509.ExtensionNotFound, x509.InvalidVersion):
        leaf = _host_certificate(url, select_proxy(url, settings["proxies"]))
        policy = PolicyBuilder().store(Store(_trusted_roots(settings["verify"])))
        verifier = policy.build_server_verifier(_subject(urlsplit(url).hostname or ""))
        fetched: list[x509.Certificate] = []
        for _ in range(_MOST_INTERMEDIATES):
            fetched += _fetch_issuers(session, fetched[-1] if fetched else leaf)
            with suppress(VerificationError):
                return set(verifier.verify(leaf, fetched)[1:-1])
    return set()


def _host_certificate(url: str, proxy: str | None) -> x509.Certificate:
    """From an unverified handshake, after which nothing is sent."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    host = urlsplit(url)
    via = urlsplit(prepend_scheme_if_needed(proxy, "http")) if proxy else host
    port = via.port or (80 if via.scheme == "http" else 443)
    connection = HTTPSConnection(
        via.hostname or "", port, timeout=_TIMEOUT_SECONDS, context=context
    )
    if proxy:
        login = base64.b64encode(":".join(get_auth_from_url(via.geturl())).encode()).decode()
        headers = {"Proxy-Authorization": f"Basic {login}"} if via.username else {}
        connection.set_tunnel(host.hostname or "", host.port or 443, headers)
    with closing(connection):
        connection.connect()
        return x509.load_der_x509_certificate(connection.sock.getpeercert(binary_form=True) or b"")


def _fetch_issuers(session: requests.Session, child: x509.Certificate) -> list[x509.Certificate]:
    for entry in child.extensions.get_extension_for_class(x509.AuthorityInformationAccess).value:
        if entry.access_method != AuthorityInformationAccessOID.CA_ISSUERS:
            continue
        address = str(entry.access_location.value)
        with suppress(OSError), session.get(address, stream=True, timeout=_TIMEOUT_SECONDS) as sent:
            content = next(sent.iter_content(_MOST_BYTES), b"")
            with suppress(ValueError):
                return [x509.load_der_x509_certificate(content)]
            with suppress(ValueError):
                return x509.load_pem_x509_certificates(content)
            with suppress(ValueError):
                return pkcs7.load_der_pkcs7_certificates(content)
    raise ValueError("no address gives the issuer's certificate")


def _trusted_roots(verify: bool | str | None) -> list[x509.Certificate]:
    """Those that requests trusts: certifi's, or the file or folder in REQUESTS_CA_BUNDLE."""
    bundle = Path(verify if isinstance(verify, str) else requests.utils.DEFAULT_CA_BUNDLE_PATH)
    context, roots = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT), []
    for file in bundle.glob("*.[0-9]") if bundle.is_dir() else [bundle]:
        context.load_verify_locations(file)
    for root in context.get_ca_certs(binary_form=True):
        # Some old roots break today's encoding rules.
        with suppress(ValueError), warnings.catch_warnings(action="ignore"):
            roots.append(x509.load_der_x509_certificate(root))
    return roots


def _subject(host: str) -> x509.DNSName | x509.IPAddress:
    try:
        return x509.IPAddress(ip_address(host))
    except ValueError:
        return x509.DNSName(host)
