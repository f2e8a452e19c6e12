"""A tree of folders read into plans, and plans built into Agents. No server starts until all is sound."""

from __future__ import annotations

import os
from collections.abc import Mapping
from contextlib import ExitStack
from typing import TYPE_CHECKING, Any

from ..agent import Agent
from ..core.ids import to_id
from ..core.spelling import did_you_mean, suggest
from ..core.text_file import read_text
from ..core.tuples import NamedTuple
from ..providers.choice import VENDORS
from ..providers.inheritance import inherits
from ..providers.interface import fallback_entries_of, is_provider, name_of
from ..runtime.teams import MAX_DEPTH, MODES, Handoff
from ..tools import Tool
from . import keys, translate, workspaces
from .code import Code
from .faults import Faults
from .folder import YAML, Folder
from .forms import Entry, lacks, read_form
from .models import lack_of_price, model_and_provider, vendor_of
from .servers import Servers
from .settings import check_settings, check_tool_choice
from .stores import store_of
from .strays import prompt_files, report_strays
from .toolbox import Toolbox

if TYPE_CHECKING:
    from ..skills import Skill
    from ..store.store import Store
    from ..tools import Workspace

MAX_AGENTS = 500


class Plan(NamedTuple):
    folder: Folder
    config: Entry
    prompt: str | None  # the path of its instructions
    code: Code
    toolbox: Toolbox
    keywords: dict[str, Any]
    servers: Servers
    subagents: list[tuple[Plan, str]]


class Origin:
    """What an agent's files said that the Agent does not show. It travels among the agent's `resources`."""

    def __init__(self, prompt: str | None, workspace: dict[str, Any], servers: Servers) -> None:
        self.prompt = prompt
        self.workspace = workspace
        self.servers = servers

    def close(self) -> None:
        pass


def origin_of(agent: Agent) -> Origin | None:
    """None for an agent that was made in code."""
    return next((each for each in agent.resources if isinstance(each, Origin)), None)


class Planner:
    """`overrides` are the caller's `model`, `provider` and `store`. `opened` is closed if the load fails."""

    def __init__(
        self,
        faults: Faults,
        tools: Mapping[str, Tool],
        overrides: dict[str, Any],
        fetch_options: dict[str, Any],
        opened: ExitStack,
    ) -> None:
        self.faults = faults
        self.tools = tools
        self.overrides = {key: value for key, value in overrides.items() if value is not None}
        self.fetch_options = fetch_options
        self.opened = opened
        self.count = 0
        self.store: Store | None = None  # the top agent's
        self.has_store = False  # or may have one, for which a fault or an unset variable is in the way
        self.workspaces: list[Workspace] = []
        self.defined: set[str] = set()  # the names of the tools in any tools/
        self.used: set[str] = set()  # and of those that any agent has

    def read(self, path: str, above: tuple[str, ...] = (), parent: Toolbox | None = None) -> Plan | None:
        """`above` holds the real paths of the agents that this one is under."""
        self.count += 1
        folder, real = Folder(path, self.faults), os.path.realpath(path)
        settings = folder.settings()
        if real in above:
            self.faults.add(path, "a cycle: this leads back to an agent above it; remove the link")
        elif len(above) > MAX_DEPTH or self.count > MAX_AGENTS:
            self.faults.add(path, f"over the limit of {MAX_AGENTS} agents, nested {MAX_DEPTH} deep")
        elif not (settings or folder.instructions()):
            problem = "no agent.yaml or instructions.md here; an agent needs one of them"
            for name in prompt_files(folder)[:1]:
                problem += f". To use {name}, write 'instructions: {name}' in agent.yaml"
            self.faults.add(path, problem)
        else:
            ignore = () if above else self.overrides
            config = read_form(settings, keys.AGENT, self.faults, ignore) if settings else Entry({}, path)
            return self._plan(folder, config, (*above, real), parent)
        return None

    def _plan(self, folder: Folder, config: Entry, line: tuple[str, ...], parent: Toolbox | None) -> Plan:
        code = Code(folder.path, self.faults)
        self.opened.callback(code.close)
        toolbox = Toolbox(code, folder.folder("tools"), self.tools, parent)
        keywords: dict[str, Any] = {"name": os.path.basename(folder.path), "resources": [code]}
        if parent is None:
            self._choose_store(folder, config, keywords)
        else:
            self._warn_of_top_only(folder, config)
        workspace = workspaces.read_workspace(
            config, folder.path, getattr(self.store, "path", None), self.faults
        )
        keywords.update(translate.keywords(config, toolbox, workspace.tools if workspace else []))
        self.defined.update(toolbox.own)
        self.used.update(tool.name for tool in keywords["tools"])
        with self.faults.at(config.value.get("name", config).where):
            to_id("name", keywords["name"])
        check_settings(config, self.faults)
        if keywords.get("budgets") and not self.has_store:
            problem = "without a store, each process counts from zero; write 'store: agent.db'"
            self.faults.warn(config.value["budgets"].where, problem)
        prompt = self._prompt_file(folder, config)
        with self.faults.at():
            keywords["instructions"] = prompt and read_text(prompt, prompt).strip()
        keywords["skills"] = self._skills(folder, config)
        if workspace:
            self.workspaces.append(workspace)
            workspaces.check_allowed(config, [skill.name for skill in keywords["skills"]], self.faults)
            if workspaces.options_of(config).get("scripts"):
                from ..skills import load_skills

                keywords["skills"] = load_skills(keywords["skills"], scripts=workspace)
        self._choose_model(config, toolbox, keywords, top=parent is None)
        servers = Servers(config, folder.path, self.faults, toolbox)
        keywords["resources"].append(Origin(prompt, workspaces.options_of(config), servers))
        subagents = self._subagents(folder, config, line, toolbox)
        return Plan(folder, config, prompt, code, toolbox, keywords, servers, subagents)

    def _prompt_file(self, folder: Folder, config: Entry) -> str | None:
        entry = config.value.get("instructions")
        if entry is None:
            return folder.instructions()
        name = entry.value.strip()
        spellings = {each.lower(): each for each in folder.names}
        for each in name, spellings.get(name.lower(), name):
            if os.path.isfile(path := os.path.join(folder.path, os.path.expanduser(each))):
                return path
        advice = "instructions takes a file's path, and the text itself goes in instructions.md"
        advice = did_you_mean(name, folder.names) or advice
        self.faults.add(entry.where, f"there is no file {name!r:.80}; {advice}")
        return None

    def _choose_model(self, config: Entry, toolbox: Toolbox, keywords: dict[str, Any], top: bool) -> None:
        model, provider = model_and_provider(config, toolbox)
        if is_provider(provider):  # it was made here
            keywords["resources"].append(provider)
        named, given = name_of(provider), self.overrides.get("provider")
        if top:
            model = self.overrides.get("model", model)
            if "model" in self.overrides and vendor_of(model) not in ("", named):
                provider = None
            provider = given or provider
        elif is_provider(given) and not fallback_entries_of(given):
            # A stand-in answers for every agent, so that no test reaches a vendor by way of a subagent.
            vendor = name_of(given)
            if vendor not in VENDORS or provider == vendor:
                provider = given if model else None
        keywords.update(model=model, provider=provider)

    def _choose_store(self, folder: Folder, config: Entry, keywords: dict[str, Any]) -> None:
        keywords["store"] = self.overrides.get("store")
        if (store := store_of(config, folder.path, self.faults)) is not None:
            keywords["store"] = store
            keywords["resources"].append(store)
            self.opened.callback(store.close)
        self.store = keywords["store"]
        self.has_store = self.store is not None or bool(self.faults.unchecked or self.faults.found)

    def _warn_of_top_only(self, folder: Folder, config: Entry) -> None:
        if store := config.value.get("store"):
            self.faults.warn(store.where, "only the top agent's store is used")
        for name in ("schedules", "channels"):
            if (unused := folder.folder(name)).names:
                self.faults.warn(unused.path, f"only the top agent's {name} are used")

    def _skills(self, folder: Folder, config: Entry) -> list[Skill]:
        skills: list[Skill] = []
        path, listed = folder.folder("skills").path, config.items("skills")
        if not (path or listed):
            return skills
        from ..skills import load_skills

        if path:
            with self.faults.at():
                skills = load_skills(path, self.faults.skip)
        for entry in listed:
            with self.faults.at(entry.where):
                skills = load_skills([*skills, *self._listed_skill(entry, folder.path)], self.faults.skip)
        return skills

    def _listed_skill(self, entry: Entry, folder: str) -> list[Skill | str]:
        options = entry.plain()
        if isinstance(options, str):
            if "://" not in options and not options.lower().startswith("github.com/"):
                return [os.path.join(folder, os.path.expanduser(options))]
            options = {"source": options}
        elif lacks(entry, "source", self.faults):
            return []
        from ..skills.remote import fetch_skill

        skill = fetch_skill(**options, **self.fetch_options, offline=self.faults.offline)
        if skill is None:
            self.faults.postpone(entry.where, "this skill is not in the cache, and was not fetched")
        return [skill] if skill else []

    def _subagents(
        self, folder: Folder, config: Entry, line: tuple[str, ...], toolbox: Toolbox
    ) -> list[tuple[Plan, str]]:
        home = folder.folder("subagents")
        paths = home.subfolders()
        for path in home.files((*YAML, ".md")):
            if os.path.basename(path).lower() != "readme.md":
                self.faults.add(
                    path, "a subagent is a folder, with an agent.yaml or an instructions.md in it"
                )
        listed = config.value["subagents"].value if "subagents" in config.value else {}
        if isinstance(listed, list):
            listed = {entry.value: entry._replace(value=MODES[0]) for entry in listed}
        modes = {name.lower(): entry.value for name, entry in listed.items()}
        for name, entry in listed.items():
            if name.lower() not in map(str.lower, paths):
                self.faults.add(entry.where, f"no folder {name!r:.80} in subagents/; {suggest(name, paths)}")
        plans = {name: self.read(path, line, toolbox) for name, path in paths.items()}
        return [(plan, modes.get(name.lower(), MODES[0])) for name, plan in plans.items() if plan]

    def check_prices(self, plan: Plan, above: tuple[Any, Any] = (None, None), budget: str = "") -> None:
        """`above` is the parent's model and provider, and `budget` the place of the nearest `max_usd`."""
        model, provider = plan.keywords["model"], plan.keywords["provider"]
        if model is None and provider is None:
            model, provider = above
        elif provider is None and above[1] and inherits(model, above[1], vendor_of(above[0])):
            provider = above[1]
        if "max_usd" in getattr(plan.keywords.get("limits"), "given", ()):
            budget = plan.config.value["limits"].value["max_usd"].where
        elif any(each.max_usd is not None for each in plan.keywords.get("budgets", ())):
            budget = plan.config.value["budgets"].where
        if budget and (problem := lack_of_price(model, provider)):
            self.faults.add(budget, problem)
        for subagent, _ in plan.subagents:
            self.check_prices(subagent, (model, provider), budget)

    def warn_of_unused(self, plan: Plan) -> None:
        """Call it last, when all that refers to the agent's files has been read."""
        plan.toolbox.warn_if_unused()
        used = {os.path.realpath(path) for path in [plan.prompt, *plan.servers.files] if path}
        report_strays(plan.folder, plan.config, plan.code, used, given_tools=bool(self.tools))
        for subagent, _ in plan.subagents:
            self.warn_of_unused(subagent)

    def protect_sources(self, plan: Plan) -> None:
        """No agent's workspace may change the files of any agent in the tree."""
        if not self.workspaces:
            return
        skills = [entry.value for entry in plan.config.items("skills") if isinstance(entry.value, str)]
        named = filter(None, [plan.prompt, *plan.servers.files, *plan.servers.variable_files, *skills])
        found = workspaces.sources(plan.folder.path, plan.config, plan.code, named, plan.servers.programs)
        paths = sorted(set(found))
        for workspace in self.workspaces:
            workspaces.protect(workspace, paths)
        for subagent, _ in plan.subagents:
            self.protect_sources(subagent)

    def build(self, plan: Plan) -> Agent:
        keywords = plan.keywords
        handoffs = [Handoff(self.build(subagent), mode) for subagent, mode in plan.subagents]
        with self.faults.at(plan.config.value.get("mcp", plan.config).where):
            if not self.faults.offline:
                self._connect(plan.servers, keywords)
            agent = Agent(**keywords, handoffs=handoffs)
            check_tool_choice(plan.config, agent, self.faults)
        self.faults.check()
        return agent

    def _connect(self, servers: Servers, keywords: dict[str, Any]) -> None:
        def tools_of(group: list[Any]) -> list[Tool]:
            if not group:
                return []
            from ..mcp import connect_all

            connection = self.opened.enter_context(connect_all(group))
            keywords["resources"].append(connection)
            return connection.tools

        keywords["tools"] += tools_of([each for each in servers.usable if each.name not in servers.searched])
        if hidden := tools_of([each for each in servers.usable if each.name in servers.searched]):
            from ..tools import ToolSearch

            keywords["tools"].append(ToolSearch(hidden))
