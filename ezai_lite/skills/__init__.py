"""Instructions that the model loads when it needs them. Fetching them is in `skills.remote`."""

from .files import load_skills
from .parse import parse_skill
from .skill import Skill

__all__ = ["Skill", "load_skills", "parse_skill"]
