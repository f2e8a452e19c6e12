"""Evals: run cases against an agent, and report which of them it gets right."""

from .case import Case
from .drafts import draft_case, save_case
from .report import Attempt, CaseReport, Comparison, Report
from .running import evaluate

__all__ = ["Attempt", "Case", "CaseReport", "Comparison", "Report", "draft_case", "evaluate", "save_case"]
