"""A union takes the option that keeps the value's meaning, and refuses a value that none keeps."""

import datetime as dt
from dataclasses import dataclass
from typing import Optional, Union

import pytest
from pydantic import AliasChoices, BaseModel, Field, RootModel, model_validator

from ezai_lite import Agent
from ezai_lite.schema import Mismatch, parse_json, shape_of
from ezai_lite.testing import ScriptedProvider, call


class Approved(BaseModel):
    note: Optional[str] = None


class Declined(BaseModel):
    reason: str


class Aliased(BaseModel):
    cause: str = Field(validation_alias=AliasChoices("why", "because"))


class Renaming(BaseModel):
    cause: str

    @model_validator(mode="before")
    @classmethod
    def rename(cls, given):
        return {"cause": given.get("legacy")}


class Count(BaseModel):
    value: int


class Code(BaseModel):
    value: str


class Accepted(BaseModel):
    verdict: Approved


@dataclass
class Rejected:
    verdict: Declined


@dataclass
class Refund:
    amount: int


Verdict = Union[Approved, Declined]
FORGED, DECLINED = {"reason": "forged"}, Declined(reason="forged")


@pytest.mark.parametrize(
    ("annotation", "value", "expected"),
    [
        (Verdict, FORGED, DECLINED),
        (Verdict, '{"reason": "forged"}', DECLINED),
        (Verdict, {**FORGED, "note": None}, DECLINED),
        (Verdict, {**FORGED, "stray": 1}, DECLINED),
        (Verdict, {"note": "fine"}, Approved(note="fine")),
        (Verdict, {"note": "fine", "reason": None}, Approved(note="fine")),
        (Verdict, {}, Approved()),
        (Optional[Verdict], None, None),
        (dict[str, list[Verdict]], {"a": [FORGED, {}]}, {"a": [DECLINED, Approved()]}),
        (Union[list[Approved], list[Declined]], [FORGED], [DECLINED]),
        (Union[Accepted, Rejected], {"verdict": FORGED}, Rejected(DECLINED)),
        (Union[RootModel[Approved], Declined], FORGED, DECLINED),
        (Union[Approved, Refund], {"amount": "5"}, Refund(5)),
        (Union[Approved, dict], FORGED, FORGED),
        (Union[Approved, Aliased], {"because": "a"}, Aliased(why="a")),
        (Union[Approved, Renaming], {"legacy": "a"}, Renaming(legacy="a")),
        (Union[Count, Code], {"value": "007"}, Code(value="007")),
        (Union[float, int], 2**53 + 1, 2**53 + 1),
        (Union[dt.datetime, dt.date], "2026-01-31", dt.date(2026, 1, 31)),
        (Union[dt.datetime, dt.date], "2026-01-31T09:30:00", dt.datetime(2026, 1, 31, 9, 30)),
    ],
)
def test_the_option_that_keeps_the_value_wins(annotation, value, expected):
    made = shape_of(annotation).convert(value)
    assert (type(made), made) == (type(expected), expected)


@pytest.mark.parametrize(
    ("value", "words"),
    [
        ({"reasn": "forged"}, "reasn would be lost"),
        ({"reason": 5}, "reason: Input should be a valid string"),
        ({"note": "fine", "reason": "forged"}, "reason would be lost"),
    ],
)
def test_a_value_that_every_option_would_change_is_refused(value, words):
    with pytest.raises(Mismatch, match=words):
        shape_of(Verdict).convert(value)


def test_arguments_and_answers_follow_the_same_rule():
    def decide(verdict: Verdict):
        return type(verdict).__name__

    @dataclass
    class Answer:
        verdict: Verdict

    provider = ScriptedProvider([call("decide", verdict=FORGED), {"verdict": FORGED}])
    result = Agent(provider=provider, tools=[decide], output_type=Answer).run("go")
    assert (result.calls[0].output, result.output.verdict) == ("Declined", DECLINED)


def test_a_key_with_two_values_is_refused():
    assert parse_json('{"amount": 5, "amount": 5}') == {"amount": 5}
    with pytest.raises(Mismatch, match='"amount" is given twice'):
        parse_json('[{"amount": 5, "amount": 500}]')
