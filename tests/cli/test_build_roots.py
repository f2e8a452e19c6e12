"""A CA bundle that `build` has split trusts exactly what the whole one does. OpenSSL is the judge."""

import datetime
import os
import shutil
import ssl
import subprocess
from pathlib import Path

import certifi
import pytest
import trustme
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.x509.name import _ASN1Type

from ezai_lite import Agent, ProviderError
from ezai_lite.cli.build_roots import split_bundle
from ezai_lite.providers import OpenAI
from tests.server import Server, chat


def name(text, kind="UTF8String", oid=x509.NameOID.ORGANIZATION_NAME):
    return x509.NameAttribute(oid, text, _ASN1Type[kind])


def authority(*groups):
    """A root whose subject has these groups of attributes."""
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.datetime.now(datetime.timezone.utc)
    subject, day = x509.Name([x509.RelativeDistinguishedName(each) for each in groups]), datetime.timedelta(1)
    root = x509.CertificateBuilder(subject, subject, key.public_key(), 1, now - day, now + day)
    root = root.add_extension(x509.BasicConstraints(True, None), True)
    root = root.add_extension(x509.SubjectKeyIdentifier.from_public_key(key.public_key()), False)
    root = root.add_extension(x509.KeyUsage(*[False] * 5, True, True, False, False), True)
    pem = serialization.Encoding.PEM
    secret = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    return trustme.CA.from_pem(root.sign(key, hashes.SHA256()).public_bytes(pem), secret)


@pytest.fixture
def bundle(tmp_path, monkeypatch):
    monkeypatch.setenv("REQUESTS_CA_BUNDLE", str(tmp_path / "roots.pem"))
    return tmp_path / "roots.pem"


def is_trusted(root):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    root.issue_cert("127.0.0.1").configure_cert(context)
    with Server(then=chat("Hi."), tls=context) as server:
        provider = OpenAI(base_url=server.url, api_key="k")
        try:
            return Agent(model="m", provider=provider).run("Hello.").output == "Hi."
        except ProviderError as error:
            assert "certificate" in str(error)
            return False
        finally:
            provider.close()


def test_each_root_is_found_however_its_name_is_spelt(bundle):
    roots = [
        authority([name("  Loud \t NAME ")]),
        authority([name("loud name", "PrintableString")]),  # the same name, and so the same hash
        authority([name("Főtanúsítvány É")], [name("É A", "BMPString")], [name("É B", "UniversalString")]),
        authority([name("Plain", "T61String")], [name("A@B", "IA5String")], [name("1  2", "NumericString")]),
        authority([name("B        b"), name("A a a a", oid=x509.NameOID.TITLE)]),  # spacing changes the order
        authority([name("Long " * 60)]),
    ]
    bundle.write_bytes(b"# Issuer: any\n".join(root.cert_pem.bytes() for root in roots))
    split_bundle(bundle)
    assert [is_trusted(root) for root in roots] == [True] * len(roots)
    assert not is_trusted(authority([name("loud name")]))
    [folder] = bundle.parent.glob("roots.pem.*")
    for path in folder.iterdir():
        path.unlink()
    os.utime(bundle, (0, 0))  # which makes a process read it anew
    assert not is_trusted(roots[0])  # so the folder was all that had been read


def test_a_bundle_that_is_edited_afterwards_is_the_one_that_counts(bundle):
    old, new = trustme.CA(), trustme.CA()
    bundle.write_bytes(old.cert_pem.bytes())
    split_bundle(bundle)
    bundle.write_bytes(new.cert_pem.bytes())
    assert (is_trusted(old), is_trusted(new)) == (False, True)


@pytest.mark.parametrize("kind, body", [("X509 CRL", "AAAA"), ("CERTIFICATE", "MAA=")])
def test_a_bundle_with_anything_else_in_it_stays_whole(bundle, kind, body):
    other = f"-----BEGIN {kind}-----\n{body}\n-----END {kind}-----\n"
    bundle.write_bytes(trustme.CA().cert_pem.bytes() + other.encode())
    split_bundle(bundle)
    assert list(bundle.parent.iterdir()) == [bundle]


def test_the_public_roots_get_the_names_that_openssl_gives_them(bundle, tmp_path):
    shutil.copy(certifi.where(), bundle)
    split_bundle(bundle)
    [ours], theirs = tmp_path.glob("roots.pem.*"), tmp_path / "theirs"
    theirs.mkdir()
    for number, path in enumerate(ours.iterdir()):
        shutil.copy(path, theirs / f"{number}.pem")
    if not shutil.which("openssl") or subprocess.run(["openssl", "rehash", theirs]).returncode:
        pytest.skip("there is no `openssl rehash`")

    def named(folder):
        return sorted((path.stem, path.read_bytes()) for path in folder.glob("*.[0-9]"))

    assert named(ours) == named(theirs)
    assert len(named(ours)) == Path(certifi.where()).read_text().count("BEGIN CERTIFICATE")
