from datetime import date, datetime, timedelta, timezone
from zoneinfo import ZoneInfo

import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from ezai_lite.core.errors import ConfigError
from ezai_lite.schedules import Cron

NEW_YORK = ZoneInfo("America/New_York")


def firings(cron, moment, count, form="%m-%d %H:%M"):
    return [(moment := cron.next_after(moment)).strftime(form) for _ in range(count)]


def in_new_york(expression, month, day, count):
    return firings(
        Cron(expression, "America/New_York"),
        datetime(2026, month, day, tzinfo=NEW_YORK),
        count,
        "%d %H:%M %Z",
    )


@pytest.mark.parametrize("sunday", ["0", "7", "sun", "SUN", "Sunday"])
def test_zero_and_seven_are_sunday(sunday):
    assert firings(Cron(f"0 9 * * {sunday}"), datetime(2026, 1, 1), 2) == ["01-04 09:00", "01-11 09:00"]


def test_a_day_of_month_and_a_weekday_each_fire():
    assert firings(Cron("0 9 13 * 5"), datetime(2026, 1, 1), 4, "%a %d") == [
        "Fri 02",
        "Fri 09",
        "Tue 13",
        "Fri 16",
    ]


def test_a_time_in_the_gap_fires_once_just_after_it():
    assert in_new_york("30 2 * * *", 3, 8, 2) == ["08 03:00 EDT", "09 02:30 EDT"]
    assert in_new_york("0,30 2,3 * * *", 3, 8, 3) == ["08 03:00 EDT", "08 03:30 EDT", "09 02:00 EDT"]


def test_a_repeated_time_fires_once():
    assert in_new_york("30 1 * * *", 11, 1, 2) == ["01 01:30 EDT", "02 01:30 EST"]
    second_pass = datetime(2026, 11, 1, 1, 10, fold=1, tzinfo=NEW_YORK)
    assert Cron("30 1 * * *", NEW_YORK).next_after(second_pass).day == 2


@pytest.mark.parametrize("hourly", ["@hourly", "0 * * * *", "0 0-23 * * *"])
def test_hourly_jobs_fire_through_the_repeated_hour(hourly):
    assert in_new_york(hourly, 11, 1, 3) == ["01 01:00 EDT", "01 01:00 EST", "01 02:00 EST"]
    assert in_new_york(hourly, 3, 8, 3) == ["08 01:00 EST", "08 03:00 EDT", "08 04:00 EDT"]


def test_a_day_that_a_country_skipped_fires_on_the_next():
    assert firings(Cron("0 9 30 12 *", "Pacific/Apia"), datetime(2011, 12, 1), 1) == ["12-31 00:00"]


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        ("*/20 * * * *", ["01-01 00:20", "01-01 00:40", "01-01 01:00"]),
        ("5/30 9-17/8 * * *", ["01-01 09:05", "01-01 09:35", "01-01 17:05"]),
        (" 0\t09  * * fri-sun\r\n", ["01-02 09:00", "01-03 09:00", "01-04 09:00"]),
        ("0 0 31 Jan-apr,DEC *", ["01-31 00:00", "03-31 00:00", "12-31 00:00"]),
        ("0 0 1-7 * */7", ["01-04 00:00", "02-01 00:00", "03-01 00:00"]),
        ("@Daily", ["01-02 00:00"]),
        ("@midnight", ["01-02 00:00"]),
        ("@weekly", ["01-04 00:00"]),
        ("@monthly", ["02-01 00:00"]),
        ("@yearly", ["01-01 00:00"]),
        ("@annually", ["01-01 00:00"]),
    ],
)
def test_names_ranges_steps_and_aliases(expression, expected):
    assert firings(Cron(expression), datetime(2026, 1, 1), len(expected)) == expected


def test_the_rarest_day_is_found():
    assert firings(Cron("0 0 29 2 */7"), datetime(2088, 3, 1), 1, "%a %F") == ["Sun 2128-02-29"]


def test_the_zone_is_utc_unless_given_and_answers_are_in_it():
    moment = datetime(2026, 1, 1, 8, 59, 59, 999999, tzinfo=timezone.utc)
    assert (
        Cron("0 9 * * *").next_after(moment.astimezone(NEW_YORK)).isoformat() == "2026-01-01T09:00:00+00:00"
    )
    assert Cron("0 9 * * *", "Asia/Kolkata").next_after(moment).isoformat() == "2026-01-02T09:00:00+05:30"


def test_a_naive_moment_is_wall_time_in_the_zone():
    cron = Cron("0 * * * *", "America/New_York")
    assert cron.next_after(datetime(2026, 1, 1, 8, 30)) == datetime(2026, 1, 1, 9)
    assert firings(cron, datetime(2026, 11, 1), 3, "%H") == ["01", "01", "02"]


@pytest.mark.parametrize(
    ("expression", "zone", "message"),
    [
        ("0 0 30 2 *", None, "never fires"),
        ("0 0 31 apr,jun *", None, "never fires"),
        ("* 2 8-14 3 */7", "America/New_York", "never fires"),
        ("0 0 9 * * *", None, "5 fields .* not 6"),
        ("", None, "not 0"),
        ("60 * * * *", None, "minute '60' must be from 0 to 59"),
        ("0 0 L * *", None, "day of month 'l'"),
        ("0 0 * * 5#2", None, "a name such as sun"),
        ("*/0 * * * *", None, "step .* from 1 to 60"),
        ("*/90 * * * *", None, "step .* from 1 to 60"),
        ("0 22-2 * * *", None, "write 22-23,0-2"),
        ("@reboot", None, "@hourly"),
        (5, None, "expected text"),
        ("1," * 600 + "1 * * * *", None, "at most 1000"),
        ("@daily", "america/new york", "did you mean 'America/New_York'"),
        ("@daily", "Europe", "no time zone"),
        ("@daily", "", "IANA"),
        ("@daily", 2, "IANA"),
    ],
)
def test_a_mistake_is_named(expression, zone, message):
    with pytest.raises(ConfigError, match=message):
        Cron(expression, zone)


@pytest.mark.parametrize("moment", [datetime.max, datetime.min, date(2026, 1, 1), "2026-01-01"])
def test_a_moment_it_cannot_use_is_our_error(moment):
    with pytest.raises(ConfigError):
        Cron("@daily").next_after(moment)


PIECES = st.sampled_from([*"0123456789**,-/", "mon", "feb", "²", "٣", "@", "\0", "\ud800", "9" * 30])


@settings(max_examples=300)
@given(
    st.text()
    | st.lists(
        st.just("*") | st.lists(PIECES, min_size=1, max_size=4).map("".join), min_size=5, max_size=5
    ).map(" ".join)
)
def test_any_text_is_a_cron_or_our_error(text):
    try:
        cron = Cron(text)
    except ConfigError:
        return
    assert cron.next_after(datetime(2026, 1, 1)) > datetime(2026, 1, 1)


def field(low, high):
    number = st.integers(low, high)
    span = st.lists(number, min_size=2, max_size=2, unique=True).map(lambda pair: f"{min(pair)}-{max(pair)}")
    stepped = st.builds("{}/{}".format, st.just("*") | span, st.integers(2, high))
    return st.just("*") | st.lists(number.map(str) | span | stepped, min_size=1, max_size=2).map(",".join)


CHANGES = [
    ("UTC", datetime(2028, 2, 28)),
    ("America/New_York", datetime(2026, 3, 8, 7)),
    ("America/New_York", datetime(2026, 11, 1, 6)),
    ("Europe/Berlin", datetime(2026, 3, 29, 1)),
    ("Europe/Dublin", datetime(2026, 10, 25, 1)),
    ("America/Santiago", datetime(2026, 9, 6, 4)),
    ("America/Santiago", datetime(2026, 4, 5, 3)),
]
DAYS = st.just("* * *") | st.tuples(field(1, 28), field(1, 12), field(0, 7)).map(" ".join)


@settings(max_examples=250)
@given(field(0, 59), field(0, 3) | field(0, 22), DAYS, st.sampled_from(CHANGES), st.integers(-240, 120))
def test_it_agrees_with_cronsim_around_clock_changes(minute, hour, days, change, minutes):
    cronsim = pytest.importorskip("cronsim")
    expression, zone = f"{minute} {hour} {days}", ZoneInfo(change[0])
    moment = (change[1].replace(tzinfo=timezone.utc) + timedelta(minutes=minutes)).astimezone(zone)
    cron = Cron(expression, zone)
    # Started in a repeated hour, cronsim can give the first pass of a fixed time, which is in the past.
    theirs = (at for at in cronsim.CronSim(expression, moment) if at.timestamp() > moment.timestamp())
    for _ in range(5):
        expected = next(theirs)
        moment = cron.next_after(moment)
        # When a day starts with a gap, cronsim can name a time that does not exist.
        assume(expected.astimezone(timezone.utc).astimezone(zone).hour == expected.hour)
        assert moment.isoformat() == expected.isoformat()
