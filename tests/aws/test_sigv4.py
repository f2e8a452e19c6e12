"""Signatures, against botocore's. Nothing is sent."""

import calendar
import time
from urllib.parse import quote, urlencode

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from ezai_lite import ConfigError
from ezai_lite.aws.credentials import Credentials
from ezai_lite.aws.region import find_region, service_url
from ezai_lite.aws.sigv4 import sign

MODELS = [
    "us.anthropic.claude-sonnet-4-5-20250929-v1:0",
    "arn:aws:bedrock:us-east-1:123456789012:application-inference-profile/abc123",
]
SEGMENT = st.sampled_from([*MODELS, "model", "converse-stream", ".", "..", ""]) | st.text(max_size=6)
PATH = st.lists(SEGMENT, max_size=4).map(lambda parts: "".join("/" + quote(p, safe="") for p in parts))
QUERY = st.lists(st.tuples(st.text(min_size=1, max_size=3), st.text(max_size=3)), max_size=3)
ORIGIN = st.sampled_from(
    [
        "https://bedrock-runtime.us-east-1.amazonaws.com",
        "https://DynamoDB.eu-west-1.amazonaws.com:443",
        "http://127.0.0.1:8080",
        "http://localhost:80",
        "http://[::1]:443",
    ]
)
ASCII = st.text(st.characters(min_codepoint=32, max_codepoint=126), min_size=1, max_size=20)
HEADERS = st.dictionaries(st.sampled_from(["Content-Type", "X-Amz-Target", "x-amzn-bedrock-trace"]), ASCII)
KEYS = st.builds(Credentials, ASCII, ASCII, st.none() | ASCII, st.none())


@pytest.mark.slow
def test_signatures_equal_botocores():
    auth = pytest.importorskip("botocore.auth")
    from botocore.awsrequest import AWSRequest
    from botocore.credentials import Credentials as Theirs

    @settings(max_examples=500)
    @given(ORIGIN, PATH, QUERY, HEADERS, st.binary(), KEYS, st.sampled_from(["bedrock", "dynamodb"]))
    @example(
        "http://localhost", f"/model/{MODELS[0]}/converse", [], {}, b"", Credentials("a", "b"), "bedrock"
    )
    def check(origin, path, query, headers, body, keys, service):
        url = f"{origin}{path}?{urlencode(query, quote_via=quote)}"
        request = AWSRequest("POST", url, headers, body)
        auth.SigV4Auth(Theirs(*keys[:3]), service, "eu-west-1").add_auth(request)
        now = calendar.timegm(time.strptime(request.headers["X-Amz-Date"], "%Y%m%dT%H%M%SZ"))
        ours = sign(
            "POST", url, headers, body, service=service, region="eu-west-1", credentials=keys, now=now
        )
        assert {**headers, **ours} == dict(request.headers)

    check()


def test_headers_that_a_proxy_may_change_are_not_signed():
    def signed(**headers):
        keys = Credentials("id", "secret", "token")
        return sign(
            "POST", "http://localhost", headers, b"", service="s", region="r", credentials=keys, now=0
        )

    assert signed(Connection="close") == signed()
    assert "SignedHeaders=host;x-amz-date;x-amz-security-token," in signed()["Authorization"]


def test_the_region_is_the_callers_then_lambdas_then_the_command_lines(monkeypatch):
    with pytest.raises(ConfigError, match="set AWS_REGION"):
        find_region(None)
    monkeypatch.setenv("AWS_DEFAULT_REGION", "eu-west-1\r")
    assert find_region(None) == "eu-west-1"
    monkeypatch.setenv("AWS_REGION", "us-east-2")
    assert (find_region(None), find_region("cn-north-1")) == ("us-east-2", "cn-north-1")
    assert service_url("dynamodb", "cn-north-1") == "https://dynamodb.cn-north-1.amazonaws.com.cn"


@pytest.mark.parametrize("region", ["US East", "a.invalid/", 1])
def test_what_is_no_region_is_refused(region):
    with pytest.raises(ConfigError, match="not an AWS region"):
        find_region(region)
