"""Downloads from faulty mirrors on loopback."""

import gzip
import hashlib
import shutil
import ssl
import subprocess
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from cifar_files import ARCHIVE, CIFAR, assert_is_cifar, build_archive, make_cifar_files
from helpers import find_free_port

from dropexp.core.errors import InputError
from dropexp.data import download
from dropexp.data.cache import get_data_directory
from dropexp.data.named import fetch_dataset, load_named_dataset

CONTENT = build_archive(make_cifar_files("bin"))
HALF = len(CONTENT) // 2


class Handler(BaseHTTPRequestHandler):
    """The first part of the path names the fault."""

    def do_GET(self):
        fault, requests = self.path.split("/")[1], self.server.requests
        offset = int(self.headers.get("Range", "=0-").partition("=")[2][:-1])
        is_first = all(name != fault for name, _ in requests)
        requests.append((fault, offset))
        offset = 0 if fault == "no-range" else offset
        status, headers, body = 206 if offset else 200, {}, CONTENT[offset:]
        length = len(body)
        if fault == "down" or (fault == "busy-once" and is_first):
            status, headers, body, length = 503, {"Retry-After": 7}, b"", 0
        elif fault == "html":
            status, body, length = 200, b"<html>", 6
        elif fault == "corrupt":
            body = body[::-1]
        elif fault == "half" or (fault in ("cut-once", "no-range") and is_first):
            body = CONTENT[offset:HALF]
        elif fault == "moved":
            status, headers = 302, {"Location": f"/good/{ARCHIVE}"}
        elif fault.startswith("gzip"):
            headers, body = (
                {"Content-Encoding": "gzip"},
                gzip.compress(body) if fault == "gzip-twice" else body,
            )
            length = len(body)
        elif fault == "private" and not (
            self.path.endswith(f"{ARCHIVE}?key=a/b") and self.headers["Authorization"]
        ):
            status = 403
        self.send_response(status)
        for name, value in (headers | {"Content-Length": length}).items():
            self.send_header(name, value)
        self.end_headers()
        with suppress(OSError):
            for index in range(20 if fault == "slow" else 0):
                self.wfile.write(body[index : index + 1])
                threading.Event().wait(0.02)
            self.wfile.write(body[20 if fault == "slow" else 0 :])

    def log_message(self, *_):
        pass


@pytest.fixture
def server(monkeypatch):
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.requests, server.delays = [], []
        monkeypatch.setattr(time, "sleep", server.delays.append)
        monkeypatch.setattr(download, "RATE_WINDOW_SECONDS", 0.1)
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


def make_source(server, *faults):
    mirrors = tuple(f"http://127.0.0.1:{server.server_port}/{fault}/" for fault in faults)
    return replace(CIFAR, mirrors=mirrors, downloads={ARCHIVE: hashlib.sha256(CONTENT).hexdigest()})


@pytest.mark.parametrize(
    ("fault", "offsets"),
    [
        ("busy-once", [0, 0]),
        ("cut-once", [0, HALF]),
        ("no-range", [0, HALF]),
        ("gzip-label", [0]),
        ("gzip-twice", [0]),
    ],
)
def test_one_mirror_is_retried_and_resumed(server, fault, offsets):
    assert_is_cifar(load_named_dataset(make_source(server, fault)))
    assert [offset for _, offset in server.requests] == offsets
    assert (7 in server.delays) == (fault == "busy-once")


def test_download_resumes_from_next_mirror_and_is_cached(server):
    for _ in range(2):
        assert_is_cifar(
            load_named_dataset(make_source(server, "down", "corrupt", "half", "html", "moved"))
        )
    assert Counter(name for name, _ in server.requests)["down"] == 6
    assert server.requests[-3:] == [("html", HALF), ("moved", HALF), ("good", HALF)]


def test_download_resumes_in_the_next_invocation(server):
    source = make_source(server, "half")
    with pytest.raises(InputError) as error:
        load_named_dataset(
            replace(source, mirrors=(*source.mirrors, f"http://127.0.0.1:{find_free_port()}/"))
        )
    assert ARCHIVE in str(error.value)
    assert str(get_data_directory() / "cifar10") in str(error.value)
    assert_is_cifar(load_named_dataset(make_source(server, "good")))
    assert server.requests[-1] == ("good", HALF)


def test_corrupt_partial_file_is_downloaded_again(server):
    (get_data_directory() / "cifar10").mkdir(parents=True)
    (get_data_directory() / "cifar10" / f"{ARCHIVE}.part").write_bytes(b"wrong")
    assert_is_cifar(load_named_dataset(make_source(server, "good")))


@pytest.mark.parametrize(
    ("other", "expected"), [("good", ["slow", "good"]), ("html", ["slow", "html", "slow"])]
)
def test_slow_mirror_has_lowest_priority(server, other, expected):
    assert_is_cifar(load_named_dataset(make_source(server, "slow", other)))
    assert [name for name, _ in server.requests] == expected


def test_url_keeps_its_query_and_its_password_is_never_printed(server, capsys):
    url = f"http://me:hunter2@127.0.0.1:{server.server_port}/private/{ARCHIVE}"
    with pytest.raises(InputError) as error:
        fetch_dataset(make_source(server), url)
    assert_is_cifar(fetch_dataset(make_source(server), f"{url}?key=a/b"))
    assert "hunter2" not in str(error.value) + capsys.readouterr().err


@pytest.mark.skipif(not shutil.which("openssl"), reason="needs openssl to create a certificate")
def test_certificate_failure_is_reported(server, capsys):
    arguments = "req -x509 -newkey ed25519 -nodes -subj /CN=127.0.0.1 -keyout k.pem -out c.pem"
    subprocess.run(["openssl", *arguments.split()], check=True, capture_output=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain("c.pem", "k.pem")
    server.socket = context.wrap_socket(server.socket, server_side=True)
    with pytest.raises(InputError):
        fetch_dataset(make_source(server), f"https://127.0.0.1:{server.server_port}/good/")
    assert "certificate" in capsys.readouterr().err


def test_concurrent_fetches_download_once(server):
    with ThreadPoolExecutor() as pool:
        for data in pool.map(load_named_dataset, [make_source(server, "good")] * 2):
            assert_is_cifar(data)
    assert server.requests == [("good", 0)]
