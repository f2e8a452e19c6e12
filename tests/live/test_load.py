from tests.channels.load import converse_at_once


def test_100_sessions_and_5000_requests_lose_and_cross_nothing(tmp_path):
    assert converse_at_once(tmp_path, turns=50) == [100] * 100
