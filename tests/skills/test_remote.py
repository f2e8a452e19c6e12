"""Every name resolves to this module's own TLS server or fails, so no test can reach a real host."""

import gzip
import hashlib
import io
import os
import socket
import ssl
import threading
import traceback
import zipfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import trustme
from hypothesis import given
from hypothesis import strategies as st

from ezai_lite import ConfigError
from ezai_lite.skills import Skill, archive, download
from ezai_lite.skills.remote import fetch_skill
from ezai_lite.testing import call
from ezai_lite.tools import Workspace
from tests.server import Reply, Server
from tests.tools.calling import scripted

TEXT = b"---\nname: refunds\ndescription: Use for refunds.\n---\nAsk first.\n"
SKILL = Skill("refunds", "Use for refunds.", "Ask first.")
SHA = hashlib.sha256(TEXT).hexdigest()
RAW = "raw.githubusercontent.com"
URL = "https://skills.test/a.md"
HOSTS = ["skills.test"]
NAMES = [RAW, "codeload.github.com", "gist.githubusercontent.com", "skills.test", "other.test"]


@pytest.fixture(scope="module")
def tls_server():
    authority = trustme.CA()
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert(*NAMES).configure_cert(context)

    def answer(request):
        server.asked.append(request.headers["host"] + request.path)
        status, headers, body = server.replies.get(request.path, server.default)
        return Reply(body, status, {"Connection": "close", **headers}, "text/plain", chunked=False)

    with Server(then=answer, tls=context) as server, authority.cert_pem.tempfile() as server.bundle:
        yield server


@pytest.fixture(autouse=True)
def host(tls_server, monkeypatch, tmp_path):
    def resolve(name, *args, **kwargs):
        if name not in [*NAMES, "uncertified.test"]:
            raise socket.gaierror(name)
        return [(socket.AF_INET, socket.SOCK_STREAM, 6, "", tls_server.address)]

    monkeypatch.setattr(socket, "getaddrinfo", resolve)
    monkeypatch.setenv("no_proxy", "*")
    monkeypatch.setenv("REQUESTS_CA_BUNDLE", tls_server.bundle)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    tls_server.asked, tls_server.replies, tls_server.default = [], {}, (200, {}, TEXT)
    return tls_server


def fetch(source=URL, **options):
    return fetch_skill(source, allowed_hosts=HOSTS, **options)


@pytest.mark.parametrize(
    ("source", "ref", "path"),
    [
        ("github.com/acme/skills/refunds.md", "A1B2C3D4", "a1b2c3d4/refunds.md"),
        ("github.com/acme/skills/all/my refunds/", "a1b2c3d", "a1b2c3d/all/my%20refunds/SKILL.md"),
        ("https://github.com/acme/skills/blob/a1b2c3d/refunds.md?plain=1", None, "a1b2c3d/refunds.md"),
        ("https://github.com/acme/skills/tree/main/refunds", "a1b2c3d", "a1b2c3d/refunds/SKILL.md"),
        (f"https://{RAW}/acme/skills/{'a' * 40}/refunds.md", None, f"{'a' * 40}/refunds.md"),
    ],
)
def test_a_commit_is_fetched_once_and_needs_no_warning(host, caplog, source, ref, path):
    assert [fetch_skill(source, ref=ref, offline=offline) for offline in (False, False, True)] == [SKILL] * 3
    assert host.asked == [f"{RAW}/acme/skills/{path}"]
    assert not caplog.records


@pytest.mark.parametrize("offline", [False, True])
@pytest.mark.parametrize(
    ("source", "options", "message"),
    [
        *[
            ("github.com/a/b/c.md", {"ref": ref}, "commit SHA")
            for ref in (None, "main", "v1.2.3", "abc123", "a" * 41, "a1b2c3d\n", 1234567)
        ],
        ("https://github.com/a/b/blob/main/c.md", {}, "commit SHA"),
        ("github.com/a/b/../main/c.md", {"ref": "a1b2c3d"}, "without '..'"),
        ("github.com/a/b/%2e%2e/main/c.md", {"ref": "a1b2c3d"}, "without '..'"),
        ("github.com/a", {"ref": "a1b2c3d"}, "OWNER/REPO/PATH"),
        ("github.com/a/b/c.md", {"ref": "a1b2c3d", "allowed_hosts": HOSTS}, "not an allowed host"),
        (f"https://{RAW}/a.md", {"allowed_hosts": []}, "not an allowed host"),
        (f"https://{RAW}/a.md", {"ref": "a1b2c3d"}, "pin this one with `sha256`"),
        (f"https://{RAW}/a.md", {"sha256": "abc"}, "64 hex digits"),
        (f"http://{RAW}/a.md", {}, "https://"),
        (f"https://{RAW}@other.test/a.md", {}, "user name"),
        (f"https://other.test\\@{RAW}/a.md", {}, "user name"),
        (f"https://{RAW}.other.test/a.md", {}, "not an allowed host"),
        (URL, {}, "--allow-host"),
        (URL, {"allowed_hosts": ["skills.test:8443"]}, "not an allowed host"),
        (None, {}, "one line"),
    ],
)
def test_a_wrong_source_is_refused_before_any_request(host, source, options, message, offline):
    with pytest.raises(ConfigError, match=message):
        fetch_skill(source, offline=offline, **options)
    assert host.asked == []


def test_offline_without_a_copy_is_none_and_touches_nothing(host, tmp_path):
    assert fetch(offline=True) is None
    assert host.asked == [] and os.listdir(tmp_path) == []


def test_a_wrong_checksum_is_refused_and_not_cached(tmp_path):
    with pytest.raises(ConfigError, match=f"its sha256 is {SHA}, not {'0' * 64}"):
        fetch(sha256="0" * 64)
    assert os.listdir(tmp_path) == []
    assert fetch(sha256=SHA.upper()) == SKILL


def test_an_unpinned_source_warns_with_the_line_to_add_and_follows_changes(host, caplog):
    assert fetch() == SKILL
    assert caplog.messages[0].endswith(f"\n  sha256: {SHA}")
    host.default = 200, {}, TEXT + b"Then pay."
    assert fetch().body == fetch(offline=True).body == "Ask first.\nThen pay."


def test_the_copy_stands_in_for_a_host_that_is_down_but_not_for_a_removed_file(host):
    host.default = 503, {}, b""
    with pytest.raises(ConfigError, match="503"):
        fetch()
    host.default = 200, {}, TEXT
    fetch()
    host.default = 503, {}, b""
    assert fetch() == SKILL
    host.default = 404, {}, b""
    with pytest.raises(ConfigError, match="404"):
        fetch()


@pytest.mark.parametrize("forged", [False, True])
def test_a_changed_cache_entry_is_never_used(host, tmp_path, forged):
    options = {"sha256": SHA} if forged else {}
    fetch(cache_dir=tmp_path, **options)
    (entry,) = tmp_path.iterdir()
    changed = TEXT.replace(b"Ask", b"Pay")
    entry.write_bytes(f"{hashlib.sha256(changed).hexdigest() if forged else SHA}\n".encode() + changed)
    assert fetch(cache_dir=tmp_path, offline=True, **options) is None
    assert fetch(cache_dir=tmp_path, **options) == fetch(cache_dir=tmp_path, offline=True) == SKILL


def test_loads_at_once_leave_one_whole_entry(tmp_path):
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(lambda _: fetch(sha256=SHA, cache_dir=tmp_path), range(8))) == [SKILL] * 8
    assert [entry.read_bytes() for entry in tmp_path.iterdir()] == [f"{SHA}\n".encode() + TEXT]


def test_a_cache_that_cannot_be_written_fails_no_load(tmp_path, caplog):
    (tmp_path / "file").touch()  # unlike a mode, this stops root too
    assert fetch(sha256=SHA, cache_dir=tmp_path / "file" / "cache") == SKILL
    assert "cannot cache" in caplog.text


def test_a_redirect_within_the_list_is_followed_without_reading_its_body(host):
    host.replies["/a.md"] = 302, {"Location": "/b.md"}, iter(lambda: b"x" * 65536, None)
    assert fetch(sha256=SHA) == SKILL
    assert host.asked == ["skills.test/a.md", "skills.test/b.md"]


@pytest.mark.parametrize(
    "target", ["https://other.test/b", "//other.test/b", "http://skills.test/b", "https://["]
)
def test_a_redirect_off_the_list_is_not_followed(host, target):
    host.replies["/a.md"] = 302, {"Location": target}, b""
    with pytest.raises(ConfigError, match=r"redirects to|cannot be fetched \(ValueError"):
        fetch()
    assert host.asked == ["skills.test/a.md"]


@pytest.mark.parametrize(
    ("reply", "message"),
    [
        ((302, {"Location": "/a.md"}, b""), "limit of 5 redirects"),
        ((200, {}, iter(lambda: b"x" * 65536, None)), "limit of 1,000,000 bytes"),
        ((200, {"Content-Encoding": "gzip"}, gzip.compress(bytes(5_000_000))), "limit of 1,000,000 bytes"),
        ((200, {"Content-Length": "999"}, TEXT), "cannot be fetched"),
        ((200, {}, b"<html>Sign in</html>"), "no front matter"),
    ],
)
def test_a_bad_reply_is_refused_and_not_cached(host, tmp_path, reply, message):
    host.default = reply
    with pytest.raises(ConfigError, match=message):
        fetch()
    assert os.listdir(tmp_path) == []


def test_a_dripping_host_meets_the_deadline(host, monkeypatch):
    monkeypatch.setattr(download, "TIMEOUT_S", 0.3)
    done = threading.Event()
    host.default = 200, {}, iter(lambda: None if done.wait(0.01) else b"x", None)
    try:
        with pytest.raises(ConfigError, match=r"limit of 0\.3 seconds"):
            fetch()
    finally:
        done.set()


@pytest.mark.parametrize(("name", "cause"), [("uncertified.test", "TLS"), ("gone.test", "ConnectionError")])
def test_a_failed_connection_names_the_cause_and_not_the_token(name, cause):
    source = f"https://{name}/a.md?token=hush"
    with pytest.raises(ConfigError, match=cause) as caught:
        fetch_skill(source, allowed_hosts=[name])
    assert "hush" not in "".join(traceback.format_exception(caught.type, caught.value, caught.tb))


PIECES = [*"/.@:?#%[]\\ \né\ud800", "https://", "github.com/", RAW, "blob", "a", "%2e", "%ff", ":1"]


@given(
    st.lists(st.sampled_from(PIECES)).map("".join), st.sampled_from(["", "github.com/a/", f"https://{RAW}"])
)
def test_any_source_is_an_address_or_a_config_error(rest, start):
    try:
        assert fetch_skill(start + rest, ref="a1b2c3d" if start[:1] == "g" else None, offline=True) is None
    except ConfigError as error:
        assert str(error).isprintable()


def zipped(files):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as made:
        for name, content in files.items():
            made.writestr(name, content)
    return buffer.getvalue()


def fetch_zip(host, data, **options):
    host.default = (200, {}, data)
    return fetch("https://skills.test/a.zip", sha256=hashlib.sha256(data).hexdigest(), folder=True, **options)


def files_of(skill):
    folder = Path(skill.folder)
    return {p.relative_to(folder).as_posix(): p.read_bytes() for p in folder.rglob("*") if p.is_file()}


FOLDER = {"SKILL.md": TEXT, "scripts/run": b"#!/bin/sh\necho ran"}


def test_a_folder_at_a_commit_is_fetched_once_and_mended_if_it_is_changed(host):
    link = zipfile.ZipInfo("skills-a1b/all/refunds/link")
    link.external_attr = 0o120777 << 16
    others = {"skills-a1b/SKILL.md": "", "skills-a1b/all/refunds2/a": "", link: "../../.."}
    host.default = (200, {}, zipped({**others, **{f"skills-a1b/all/refunds/{n}": FOLDER[n] for n in FOLDER}}))
    source = "https://github.com/acme/skills/tree/a1b2c3d/all/refunds"
    skill = fetch_skill(source, folder=True)
    assert (skill.replace(folder=None), files_of(skill)) == (SKILL, FOLDER)
    Path(skill.folder, "scripts/run").write_text("changed")
    Path(skill.folder, "scripts/added.py").touch()
    assert files_of(fetch_skill(source, folder=True, offline=True)) == FOLDER
    assert host.asked == ["codeload.github.com/acme/skills/zip/a1b2c3d"]


@pytest.mark.parametrize("top", ["", "refunds/"])
def test_the_script_of_a_zipped_skill_runs_even_if_the_cache_cannot_be_written(host, tmp_path, top):
    (tmp_path / "file").touch()
    data = zipped({"__MACOSX/SKILL.md": "", **{top + name: FOLDER[name] for name in FOLDER}})
    skill = fetch_zip(host, data, cache_dir=tmp_path / "file" / "cache")
    skill = skill.replace(scripts=Workspace(tmp_path, allow_commands=["*"]))
    agent = scripted([], call("run_skill_script", name="refunds", script="scripts/run"), skills=[skill])
    assert agent.run("go").calls[0].output == "ran\n[exit code 0]"


@pytest.mark.parametrize(
    ("files", "words"),
    [
        ({**FOLDER, "../out": ""}, "could lead out"),
        ({**FOLDER, "a\\..\\..\\out": ""}, "could lead out"),
        ({**FOLDER, "big": "a" * 2_000}, "over the limit"),
        ({"a/SKILL.md": TEXT, "b/SKILL.md": TEXT}, "this has 2"),
        ({"README.md": ""}, "this has 0"),
        (None, "not a zip file"),
    ],
)
def test_a_bad_archive_is_refused_and_leaves_nothing(host, tmp_path, monkeypatch, files, words):
    monkeypatch.setattr(archive, "MAX_UNPACKED_BYTES", 1_000)
    with pytest.raises(ConfigError, match=words):
        fetch_zip(host, zipped(files) if files else TEXT)
    assert os.listdir(tmp_path) == []


def test_a_folder_must_be_pinned_and_match_its_pin(host):
    host.default = (200, {}, zipped(FOLDER))
    with pytest.raises(ConfigError, match="must be pinned"):
        fetch(folder=True)
    with pytest.raises(ConfigError, match="its sha256 is"):
        fetch(folder=True, sha256=SHA)
