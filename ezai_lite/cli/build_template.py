"""The SAM template of one function. It names variables, and never holds a value of one."""

from __future__ import annotations

import hashlib
import json
import re
from collections.abc import Mapping, Sequence
from typing import Any

import yaml

from ..core.errors import ConfigError
from ..core.tuples import NamedTuple
from ..loader.channels import TOKEN_VARIABLE
from ..loader.function import STORE_VARIABLE
from ..schedules import Cron, Schedule

Json = dict[str, Any]

_TABLE_ACTIONS = ("GetItem", "PutItem", "DeleteItem", "Query", "BatchWriteItem", "ConditionCheckItem")
_QUEUE_ACTIONS = ("ReceiveMessage", "DeleteMessage", "GetQueueAttributes")
_MODEL_ACTIONS = ("InvokeModel", "InvokeModelWithResponseStream", "CountTokens")
_GEOGRAPHY = re.compile(r"(?:us|eu|apac|jp|au|ca|in|us-gov|global)\.(.+\..+)")
_WEEKDAYS = ("SUN", "MON", "TUE", "WED", "THU", "FRI", "SAT")
_NOTHING = {"Ref": "AWS::NoValue"}
_HEADING = (
    "# Written by `ezai build`, which replaces this file each time. Deploy it with `sam deploy --guided`.\n"
)


class Function(NamedTuple):
    """`variables` says of each whether it must be set.

    `table` names an existing table. It is "" to have one made, and None if runs are kept elsewhere.
    """

    code: str
    python: str
    architecture: str
    needs_token: bool
    variables: Mapping[str, bool]
    table: str | None
    bedrock_models: Sequence[str]
    schedules: Sequence[Schedule]


def template_of(function: Function) -> str:
    return _HEADING + yaml.dump(_Template(function).whole(), Dumper=_Plain, sort_keys=False, width=110)


class _Plain(yaml.SafeDumper):
    def ignore_aliases(self, data: Any) -> bool:
        return True  # CloudFormation takes none


class _Template:
    def __init__(self, function: Function) -> None:
        self._function = function
        self._parameters: Json = {}
        self._conditions: Json = {}
        self._resources: Json = {}
        self._environment: Json = {}
        self._statements: list[Json] = []
        self._outputs: Json = {
            "Url": {"Value": {"Fn::GetAtt": ["FunctionUrl", "FunctionUrl"]}},
            "FunctionName": {"Value": {"Ref": "Function"}},
        }

    def whole(self) -> Json:
        self._add_function()
        self._add_queue()
        if self._function.table is not None:
            self._add_table(self._function.table)
        if self._function.bedrock_models:
            arns = [arn for id in self._function.bedrock_models for arn in _model_arns(id)]
            resources = [{"Fn::Sub": arn} if "${" in arn else arn for arn in dict.fromkeys(arns)]
            self._statements.append(_allow("bedrock", _MODEL_ACTIONS, resources))
        for name, is_required in sorted(self._function.variables.items()):
            self._add_variable(name, is_required)
        if not self._environment:
            del self._resources["Function"]["Properties"]["Environment"]
        return {
            "AWSTemplateFormatVersion": "2010-09-09",
            "Transform": "AWS::Serverless-2016-10-31",
            "Parameters": self._parameters,
            "Conditions": self._conditions,
            "Resources": self._resources,
            "Outputs": self._outputs,
        }

    def _add_function(self) -> None:
        function = self._function
        self._parameters["TimeoutSeconds"] = _number(
            300, 10, 900, "A longer run goes on in a later invocation"
        )
        self._parameters["MemoryMb"] = _number(512, 128, 10240, "Lambda gives CPU in proportion")
        events = {"Recover": _timer("rate(1 minute)", {"recover": True})}
        for schedule in function.schedules:
            tick = {"schedule": schedule.name, "time": "<aws.scheduler.scheduled-time>"}
            zone = str(Cron(schedule.cron, schedule.timezone).timezone)
            for expression in cron_expressions(schedule):
                timer = _timer(expression, tick, ScheduleExpressionTimezone=zone)
                unique = hashlib.sha256(ascii((schedule.name, expression)).encode()).hexdigest()[:6]
                events[f"{_logical(schedule.name)[:30]}{unique}"] = timer
        self._resources["Function"] = {
            "Type": "AWS::Serverless::Function",
            "Properties": {
                "CodeUri": function.code,
                "Handler": "handler.handler",
                "Runtime": f"python{function.python}",
                "Architectures": [function.architecture],
                "Timeout": {"Ref": "TimeoutSeconds"},
                "MemorySize": {"Ref": "MemoryMb"},
                "Role": {"Fn::GetAtt": ["Role", "Arn"]},
                "LoggingConfig": {"LogGroup": {"Ref": "Logs"}},
                "Environment": {"Variables": self._environment},
                "FunctionUrlConfig": {"AuthType": "NONE" if function.needs_token else "AWS_IAM"},
                "Events": events,
            },
        }
        # Without a group of their own, two stacks' timers would have the same names.
        self._resources["Timers"] = {"Type": "AWS::Scheduler::ScheduleGroup"}
        self._resources["Logs"] = {"Type": "AWS::Logs::LogGroup", "Properties": {"RetentionInDays": 30}}
        self._statements.append(
            _allow("logs", ["CreateLogStream", "PutLogEvents"], {"Fn::GetAtt": ["Logs", "Arn"]})
        )
        trust = {
            "Effect": "Allow",
            "Principal": {"Service": "lambda.amazonaws.com"},
            "Action": "sts:AssumeRole",
        }
        self._resources["Role"] = {
            "Type": "AWS::IAM::Role",
            "Properties": {
                "AssumeRolePolicyDocument": _policy([trust]),
                "Policies": [{"PolicyName": "agent", "PolicyDocument": _policy(self._statements)}],
            },
        }

    def _add_queue(self) -> None:
        given = self._add_optional("QueueArn", "An SQS queue whose messages are inputs; leave empty for none")
        self._resources["Queue"] = {
            "Type": "AWS::Lambda::EventSourceMapping",
            "Condition": given,
            "Properties": {
                "FunctionName": {"Ref": "Function"},
                "EventSourceArn": {"Ref": "QueueArn"},
                "BatchSize": 1,  # messages run in turn, and one that is handed back counts as tried
                "FunctionResponseTypes": ["ReportBatchItemFailures"],
            },
        }
        self._statements.append(
            {"Fn::If": [given, _allow("sqs", _QUEUE_ACTIONS, {"Ref": "QueueArn"}), _NOTHING]}
        )

    def _add_table(self, existing: str) -> None:
        self._parameters["ExistingTable"] = {
            "Type": "String",
            "Default": existing,
            "Description": "The DynamoDB table that keeps the runs; leave empty to have one made",
        }
        self._conditions["MakesTable"] = {"Fn::Equals": [{"Ref": "ExistingTable"}, ""]}
        self._resources["Table"] = {
            "Type": "AWS::DynamoDB::Table",
            "Condition": "MakesTable",
            "DeletionPolicy": "Retain",
            "UpdateReplacePolicy": "Retain",
            "Properties": {
                "BillingMode": "PAY_PER_REQUEST",
                "AttributeDefinitions": [
                    {"AttributeName": key, "AttributeType": "S"} for key in ("pk", "sk")
                ],
                "KeySchema": [
                    {"AttributeName": "pk", "KeyType": "HASH"},
                    {"AttributeName": "sk", "KeyType": "RANGE"},
                ],
                "PointInTimeRecoverySpecification": {"PointInTimeRecoveryEnabled": True},
            },
        }
        name = {"Name": {"Fn::If": ["MakesTable", {"Ref": "Table"}, {"Ref": "ExistingTable"}]}}
        arn = "arn:${AWS::Partition}:dynamodb:${AWS::Region}:${AWS::AccountId}:table/${Name}"
        self._statements.append(_allow("dynamodb", _TABLE_ACTIONS, {"Fn::Sub": [arn, name]}))
        self._environment[STORE_VARIABLE] = {"Fn::Sub": ["dynamodb://${Name}", name]}
        self._outputs["Store"] = {"Value": self._environment[STORE_VARIABLE]}

    def _add_variable(self, variable: str, is_required: bool) -> None:
        name = _logical(variable)
        while name in {*self._parameters, *self._resources, "FunctionUrl"}:
            name += "Variable"
        if is_required:
            least = 20 if variable == TOKEN_VARIABLE else 1
            self._parameters[name] = {"Type": "String", "MinLength": least, "Description": variable}
            self._environment[variable] = {"Ref": name}
        else:
            given = self._add_optional(name, f"{variable}; leave empty if it is not needed")
            self._environment[variable] = {"Fn::If": [given, {"Ref": name}, _NOTHING]}
        self._parameters[name]["NoEcho"] = True

    def _add_optional(self, name: str, description: str) -> str:
        """Add a parameter that may be empty. Return the name of the condition that it is not."""
        self._parameters[name] = {"Type": "String", "Default": "", "Description": description}
        self._conditions[f"Has{name}"] = {"Fn::Not": [{"Fn::Equals": [{"Ref": name}, ""]}]}
        return f"Has{name}"


def cron_expressions(schedule: Schedule) -> list[str]:
    """EventBridge's cron takes days of the month or of the week. "Either" is two timers, and one tick."""
    fields = Cron(schedule.cron).fields
    days = _listed(fields.days, 31)
    weekdays = ",".join(_WEEKDAYS[day] for day in fields.weekdays)
    if len(fields.weekdays) == 7:
        pairs = [("*" if fields.either_day else days, "?")]
    elif days == "*":
        pairs = [("*", "?") if fields.either_day else ("?", weekdays)]
    elif fields.either_day:
        pairs = [(days, "?"), ("?", weekdays)]
    else:
        raise ConfigError(
            f"schedule {schedule.name!r}: AWS cannot fire on days that must fit both a date and a weekday; "
            f"write * for one of them in {schedule.cron!r}"
        )
    minutes, hours, months = (
        _listed(fields.minutes, 60),
        _listed(fields.hours, 24),
        _listed(fields.months, 12),
    )
    return [f"cron({minutes} {hours} {day} {months} {weekday} *)" for day, weekday in pairs]


def _listed(values: list[int], possible: int) -> str:
    """Runs become ranges, which keeps an expression under the limit of 256 characters."""
    if len(values) == possible:
        return "*"
    firsts = [value for value in values if value - 1 not in values]
    lasts = [value for value in values if value + 1 not in values]
    return ",".join(str(first) if first == last else f"{first}-{last}" for first, last in zip(firsts, lasts))


def _model_arns(id: str) -> list[str]:
    """A call through an inference profile needs the profile, and its model in whichever region answers."""
    model = "arn:${AWS::Partition}:bedrock:%s::foundation-model/%s"
    if id.startswith("arn:"):
        if "inference-profile/" not in id:
            return [id]
        routed = _GEOGRAPHY.fullmatch(id.rpartition("/")[2])
        return [id, model % ("*", routed[1] if routed else "*")]  # an application's profile hides its model
    if routed := _GEOGRAPHY.fullmatch(id):
        profile = "arn:${AWS::Partition}:bedrock:${AWS::Region}:${AWS::AccountId}:inference-profile/"
        return [profile + id, model % ("*", routed[1])]
    return [model % ("${AWS::Region}", id)]


def _timer(expression: str, event: Json, **more: str) -> Json:
    properties = {"ScheduleExpression": expression, **more, "Input": json.dumps(event)}
    return {"Type": "ScheduleV2", "Properties": {**properties, "GroupName": {"Ref": "Timers"}}}


def _allow(service: str, actions: Sequence[str], resource: object) -> Json:
    return {"Effect": "Allow", "Action": [f"{service}:{action}" for action in actions], "Resource": resource}


def _policy(statements: list[Json]) -> Json:
    return {"Version": "2012-10-17", "Statement": statements}


def _number(default: int, least: int, most: int, description: str) -> Json:
    return {
        "Type": "Number",
        "Default": default,
        "MinValue": least,
        "MaxValue": most,
        "Description": description,
    }


def _logical(name: str) -> str:
    """OPENAI_API_KEY as OpenaiApiKey: a template's names are letters and digits."""
    return "".join(word.capitalize() for word in re.findall(r"[A-Za-z0-9]+", name))
