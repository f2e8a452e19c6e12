"""Write the tables and constants in ezai_lite/models. `make catalog` fetches the sources and runs this.

    generate_catalog.py LITELLM_WHEEL

Prices and windows come from genai-prices; output limits and most capabilities from litellm's data. What
neither records is in RULES and NEWER below.
"""

import json
import re
import sys
import zipfile
from datetime import datetime, time, timedelta, timezone
from importlib.metadata import version
from pathlib import Path

from genai_prices.data import providers
from genai_prices.types import ClauseEquals, ClauseOr, TieredPrices

TARGET = Path(__file__).resolve().parents[1] / "ezai_lite" / "models"
NOW = datetime.now(timezone.utc)

# Our name: (class of constants, genai-prices' name, prefix in litellm, prefix on OpenRouter, ids to keep).
# xAI's retired ids are left out: it serves them with a dearer model, so their listed prices would mislead.
VENDORS = {
    "openai": ("OpenAI", "openai", "", "openai/", r"""gpt-3\.5-turbo | gpt-4(-turbo|o|o-mini|o-2024-05-13)?
        | gpt-4\.1(-mini|-nano)? | o[134](-mini|-pro)? | text-embedding-(3-\w+|ada-002)
        | gpt-(?!5\.3$|5\.1-mini|5\.5-codex)[5-9](\.\d+)?
          (-(mini|nano|pro|codex(-\w+)?|luna|sol|terra|astra))?"""),
    "anthropic": ("Anthropic", "anthropic", "", "anthropic/", r"""claude-(haiku|sonnet|opus|fable)-\d(-\d)?
        | claude-3(-[57])?-(haiku|sonnet|opus)(-latest)?"""),
    "gemini": ("Gemini", "google", "gemini/", "google/", r"""gemini-embedding-\w+ | gemini-helium
        | gemini-(1\.5|[2-9](\.\d)?)-(pro|flash|flash-lite)(-preview)? | gemini-[4-9](\.\d)?-\w+(on|gen)
        | gemini-(pro|flash|flash-lite)-latest"""),
    "xai": ("XAI", "x-ai", "xai/", "x-ai/", r"grok-(4\.\d+|[5-9](\.\d+)?)(-latest|-0309-(non-)?reasoning)?"),
}  # fmt: skip
OTHERS_ON_OPENROUTER = r"""deepseek/deepseek-(r1|v3\.2|v[4-9][.\d]*-(flash|pro)(-\d+)?) | openai/gpt-oss-\d+b
    | moonshotai/kimi-k[\d.]+(-pro)? | z-ai/glm-[5-9][.\d]*(-flash)? | minimax/minimax-m[3-9][.\d]*(-flash)?
    | qwen/qwen(3-coder|3\.8-(flash|27b|max-\d+)|[4-9].*b) | mistralai/mistral-(large|medium)-(2512|3-5|4-0)
    | meta-llama/llama-(3\.3-70b-instruct|4-maverick|4-scout)"""

# Ids that litellm lacks, and the model whose limits and quirks they are assumed to share. Never its price.
NEWER = {
    "gpt-6.3-astra": "gpt-6.2-astra",
    "claude-opus-5-6": "claude-opus-5-5",
    "claude-sonnet-5-6": "claude-sonnet-5-5",
    "gemini-helium": "gemini-3.8-flash",
}
# Names that the sources match only by pattern.
ALIASES = {
    "claude-3-5-haiku": "claude-3-5-haiku-latest",
    "claude-3-7-sonnet": "claude-3-7-sonnet-latest",
    "claude-3-opus": "claude-3-opus-latest",
    "gemini-2.0-flash-001": "gemini-2.0-flash",
    "gemini-2.0-flash-exp": "gemini-2.0-flash",
    "gemini-2.5-pro-preview-05-06": "gemini-2.5-pro",
}
FLAGS = {  # ours: (litellm's key, the value that sets it)
    "tools": ("supports_function_calling", True),
    "vision": ("supports_vision", True),
    "pdf": ("supports_pdf_input", True),
    "reasoning": ("supports_reasoning", True),
    "structured_output": ("supports_response_schema", True),
    "embedding": ("mode", "embedding"),
    "rejects_sampling": ("supports_sampling_params", False),
    "rejects_forced_tool": ("supports_forced_tool_use", False),
    "adaptive_thinking": ("supports_adaptive_thinking", True),
    "rejects_effort_none": ("thinking_always_on", True),
}
RULES = {  # the start of an id: flags
    r"(gpt|o\d|claude|gemini-(?!emb)|grok)": "tools",
    r"(claude|gemini-(?!emb))": "vision pdf",
    r"claude-(3-7|\w+-4(-[015])?$)": "reasoning thinking_budget",
    r"claude-(3-7|\w+-4(-[0156])?$)": "rejects_sampling_while_reasoning",
    r"claude-\w+-4-[156]$": "rejects_both_sampling",
    r"claude-[a-z]+-[5-9]": "reasons_by_default",
    r"claude-[a-z]+-5-\d": "binds_thinking",
    r"gemini-(?!emb)": "structured_output",
    r"gemini-2\.5": "reasoning thinking_budget",
    r"gemini-(?!emb|1|2\.0|2\.5-flash-lite)": "reasoning reasons_by_default",
    r"gemini-2\.5-(pro|flash$)": "rejects_effort_none",
    r"gemini-3-pro": "rejects_effort_medium",
    r"gemini-4-(hydrogen|neon)": "takes_effort_xhigh",
    r"claude-\w+-4-6$": "rejects_effort_xhigh",
    r"o\d|gpt-5(-|$)|gpt-5\.1(?!-codex-max)": "rejects_effort_xhigh",
    r"o\d|gpt-5(-|$)|gpt-5\.[1-5]": "rejects_effort_max",
    r"gpt-5(\.\d)?-pro": "rejects_effort_minimal rejects_effort_low",
    r"gpt-5-pro": "rejects_effort_medium",
    r"grok-4\.20|o1-mini": "rejects_effort",
    r"grok-(?!4\.20)": "rejects_effort_minimal rejects_effort_xhigh rejects_effort_max",
    r"gpt-3\.5|gpt-4$|o[13]-mini": "text_only",
    r"gemini-(3(\.1)?-pro|3\.[7-9]|[4-9]|helium)": "rejects_effort_none rejects_effort_minimal",
    r"gemini-[4-9]": "rejects_sampling",
    r"grok-(?!.*non-reasoning)": "reasons_by_default",
    r"grok-(4\.[5-9]|[5-9])": "rejects_effort_none",
    r"o1-mini": "reasoning",
}
ON_OPENROUTER = {  # the start of an id there: flags that it has besides its maker's
    r"deepseek|openai/gpt-oss|moonshotai/kimi-(?!k2$)|z-ai|minimax": "reasoning",
    r"qwen/(?!qwen3-coder)|mistralai/.*(?<!2512)$": "reasoning",
    r"google/gemini-3\.[56]-flash|openai/gpt-oss|z-ai/glm-5\.3|qwen/qwen3\.8-max": "rejects_effort_none",
    r"minimax/minimax-m3\.1-flash|mistralai/mistral-large-4-0": "rejects_effort_none",
}
# Hosts of others' models. Our name: (genai-prices' name, litellm's, ids to keep).
HOSTS = {
    "bedrock": ("aws", "bedrock", r"""([\w-]+\.)?
        (anthropic\.claude-(?!v|instant) | amazon\.(nova|ergo|titan-text) | meta\.llama[3-9]
        | (mistral|deepseek|openai|qwen|writer|google|moonshot|moonshotai|minimax|nvidia|xai|zai)\.)
        [^/@]*"""),
    "groq": ("groq", "groq", r"(?!.*(guard|whisper|orpheus|preview|specdec|-it$|-\d{4,5}$)).*"),
    "deepseek": ("deepseek", "deepseek", r"deepseek-(chat|reasoner|flash|v[4-9].*)"),
    "mistral": ("mistral", "mistral", r"(?!.*(ocr|voxtral|:free|labs-|mamba)).*"),
    "together": ("together", "together_ai", r"""(?!.*Llama-2)
        (openai|meta-\w+|deepseek-ai|Qwen(?=/Qwen[3-9])|moonshotai|zai-org|MiniMaxAI)/.*"""),
    "fireworks": ("fireworks", "", r"accounts/fireworks/models/.*"),
    "cerebras": ("cerebras", "cerebras", r".*"),
}  # fmt: skip
OPEN_MODELS = (
    r"openai/|deepseek-ai/DeepSeek-(V|R1$)|moonshotai/|zai-org/|Qwen/Qwen[3-9]|meta-llama/Llama-(3\.3|4)"
)
LITELLM_PRICE_KEYS = (
    "input_cost_per_token",
    "output_cost_per_token",
    "cache_read_input_token_cost",
    "cache_creation_input_token_cost",
)
PRICE_KEYS = ("input_mtok", "output_mtok", "cache_read_mtok", "cache_write_mtok")


def capabilities(provider, id, facts):
    found = {flag for flag, (key, value) in FLAGS.items() if facts.get(key) == value}
    found.update(flag for start, flags in RULES.items() if re.match(start, id) for flag in flags.split())
    if "embedding" in found:
        return ["embedding"]
    if "structured_output" in found and not re.match(r"gemini-[12]", id):
        found.add("structured_output_with_tools")
    if provider == "openai" and "reasoning" in found:
        found.add("rejects_sampling_while_reasoning")
        if facts.get("default_reasoning_effort") != "none":
            found.add("reasons_by_default")
        if not facts.get("supports_none_reasoning_effort"):
            found.update(["rejects_effort_none", "rejects_sampling"])
        if not facts.get("supports_minimal_reasoning_effort"):
            found.add("rejects_effort_minimal")
    return sorted(found)


def rates(price, input_tokens):
    def rate(value):
        if isinstance(value, TieredPrices):
            value = [value.base, *(tier.price for tier in value.tiers if input_tokens > tier.start)][-1]
        return None if value is None else float(value)

    fresh, output, read, write = (rate(getattr(price, key)) for key in PRICE_KEYS)
    return [fresh, output or 0.0, read, write]  # an embedding model lists no output price


def price_list(price):
    """The four costs, then the tiers."""
    values = [getattr(price, key) for key in PRICE_KEYS]
    edges = sorted(
        {tier.start for value in values if isinstance(value, TieredPrices) for tier in value.tiers}
    )
    return [*rates(price, 0), [[edge, *rates(price, edge + 1)] for edge in edges]]


def price_changes(entry):
    steps = entry.prices if isinstance(entry.prices, list) else []
    dates = [step.constraint.start_date for step in steps if hasattr(step.constraint, "start_date")]
    starts = [datetime.combine(date, time(), timezone.utc) for date in dates if date > NOW.date()]
    return [[str(start.date()), *price_list(entry.get_prices(start))] for start in starts]


def row(entry, facts, flags):
    """A Model's fields from `context_window` on."""
    *costs, tiers = price_list(entry.get_prices(NOW)) if entry else [None, None, None, None, []]
    window = (entry and entry.context_window) or facts.get("max_input_tokens")
    return [
        window,
        facts.get("max_output_tokens"),
        *costs,
        flags,
        tiers,
        price_changes(entry) if entry else [],
    ]


def exact_names(clause):
    if isinstance(clause, ClauseOr):
        return [name for part in clause.or_ for name in exact_names(part)]
    return [clause.equals] if isinstance(clause, ClauseEquals) else []


def source(name):
    return next(provider for provider in providers if provider.id == name)


def vendor_table(provider, litellm):
    _, source_name, prefix, _, keep = VENDORS[provider]
    prices = source(source_name)
    names = {name for entry in prices.models for name in (entry.id, *exact_names(entry.match))}
    table = {}
    for id in sorted(name for name in {*names, *NEWER} if re.fullmatch(keep, name, re.VERBOSE)):
        entry = next((entry for entry in prices.models if entry.is_match(id)), None)
        facts = litellm.get(prefix + id) or litellm.get(prefix + NEWER.get(id, id), {})
        table[id] = row(entry, facts, capabilities(provider, id, facts))
        if (
            entry
            and entry.id != id
            and (not facts or id.endswith("-latest") or table[id] == table.get(entry.id))
        ):
            table[id] = entry.id
    table.update((alias, id) for alias, id in ALIASES.items() if id in table)
    return {id: value for id, value in table.items() if isinstance(value, list) or value in table}


def openrouter_table(tables, litellm):
    twins = {
        VENDORS[provider][3] + re.sub(r"(?<=-\d)-(?=\d$)", ".", id).removesuffix(".0"): fields
        for provider, table in tables.items()
        for id, fields in table.items()
        if isinstance(fields, list)
    }
    table = {}
    for entry in source("openrouter").models:
        if twin := twins.get(entry.id):
            fields = row(entry, {"max_input_tokens": twin[0], "max_output_tokens": twin[1]}, twin[6])
            if fields[2:4] == twin[2:4]:  # OpenRouter passes the maker's price on, and so its changes
                fields[8] = fields[8] or twin[8]
        elif re.fullmatch(OTHERS_ON_OPENROUTER, entry.id, re.VERBOSE):
            fields = row(entry, {}, ["tools"])
        else:
            continue
        table[entry.id] = fields
        for name in exact_names(entry.match):
            if entry.id not in (name, name[:-9]) and (name in twins or re.search(r"-20\d{6}$", name)):
                table[name] = entry.id
    for id, twin in twins.items():  # too new for genai-prices, but listed by litellm at the maker's price
        listed = litellm.get(f"openrouter/{id}", {}).get("input_cost_per_token")
        if id not in table and listed and round(listed * 1e6, 6) == twin[2]:
            table[id] = twin
    for id, fields in table.items():
        if isinstance(fields, list) and "embedding" not in fields[6]:
            more = [flag for start, flag in ON_OPENROUTER.items() if re.match(start, id)]
            table[id] = [*fields[:6], sorted({*fields[6], *more}), *fields[7:]]
    return table


def listed_prices(facts):
    """litellm's four costs, then its tiers."""

    def costs(ending=""):
        found = [facts.get(key + ending) for key in LITELLM_PRICE_KEYS]
        return [None if cost is None else round(cost * 1e6, 9) for cost in found]

    edges = [re.fullmatch(r"input_cost_per_token(_above_(\d+)k_tokens)", key) for key in facts]
    return [*costs(), sorted([int(edge[2]) * 1000, *costs(edge[1])] for edge in edges if edge)]


def highest_prices(entry):
    """DeepSeek is cheaper at some hours, and a budget must hold at all of them."""
    hours = [NOW.replace(hour=0) + timedelta(hours=count) for count in range(7 * 24)]
    steady = not isinstance(entry.prices, list) or price_changes(entry)
    return max(
        (price_list(entry.get_prices(hour)) for hour in ([NOW] if steady else hours)),
        key=lambda each: each[0] or 0,
    )


def hosted_row(id, entry, facts, flags):
    """Where the two sources disagree, the higher price is taken."""
    offers = [*([highest_prices(entry)] if entry else []), listed_prices(facts)]
    *costs, tiers = max(offers, key=lambda each: round((each[0] or 0) + (each[1] or 0), 6))
    if not costs[0]:
        return None
    window = facts.get("max_input_tokens") or (entry and entry.context_window)
    changes = price_changes(entry) if entry else []
    return [window, facts.get("max_output_tokens"), *costs, flags, tiers, changes]


def hosted_capabilities(host, id, facts, tables):
    """Without facts there are no flags, so that no setting is left out on a guess."""
    name = re.sub(r"^([\w-]+\.)?(anthropic|openai|xai)\.|(-20\d{6})?(-v\d(:\d)?)?$", "", id)
    found = {flag for flag in ("tools", "vision", "pdf", "reasoning") if facts.get(FLAGS[flag][0])}
    for table in tables.values() if host == "bedrock" else ():
        if twin := table.get(name):
            found = set((table[twin] if isinstance(twin, str) else twin)[6])
            found -= {"structured_output", "structured_output_with_tools"}
    if host == "bedrock" and facts.get("supports_native_structured_output") and "claude" in id:
        found.update(["structured_output", "structured_output_with_tools"])
    elif host in ("mistral", "fireworks", "cerebras") and facts.get("supports_response_schema"):
        found.add("structured_output")
    if re.search(r"gpt-oss|deepseek-(flash|v[4-9])", id):
        found.update(["tools", "reasoning"])
    if "gpt-oss" in id:
        found.update(f"rejects_effort_{effort}" for effort in ("none", "minimal", "xhigh", "max"))
    return ["embedding"] if "embed" in id else sorted(found)


def host_table(host, tables, litellm):
    source_name, litellm_name, keep = HOSTS[host]
    entries = source(source_name).models
    listed = {
        id.removeprefix(f"{litellm_name or 'fireworks_ai'}/"): facts
        for id, facts in litellm.items()
        if facts.get("mode") == "chat"
        and str(facts.get("litellm_provider")).removesuffix("_converse") == (litellm_name or "fireworks_ai")
    }
    # Bedrock's entries in genai-prices are patterns, and litellm has hundreds of Fireworks' retired ids.
    ids = {*listed} if litellm_name else set()
    if host != "bedrock":
        ids.update(entry.id for entry in entries)
    if host in ("fireworks", "mistral"):
        ids.update(name for entry in entries for name in exact_names(entry.match))
    table, first_with = {}, {}
    for id in sorted(id for id in ids if re.fullmatch(keep, id, re.VERBOSE)):
        entry = next((entry for entry in entries if entry.id == id or entry.is_match(id.lower())), None)
        facts = listed.get(id, {})
        if fields := hosted_row(id, entry, facts, hosted_capabilities(host, id, facts, tables)):
            # One model at one price in several of Bedrock's geographies is written once.
            twin = first_with.setdefault((re.sub(r"^[\w-]+\.(?=\w+\.\D)", "", id), json.dumps(fields)), id)
            table[id] = fields if twin == id else twin
    return table


def huggingface_table():
    """A price is known only once the id names its back end, as in `org/model:groq`."""
    return {
        f"{entry.id}:{provider.id.partition('_')[2]}": row(entry, {}, [])
        for provider in providers
        if provider.id.startswith("huggingface_")
        for entry in provider.models
        if re.match(OPEN_MODELS, entry.id)
    }


def table_source(credit, table):
    rows = "".join(f"{id} {json.dumps(table[id], separators=(',', ':'))}\n" for id in sorted(table))
    return f'{credit}# ruff: noqa: E501, RUF100\n\nTABLE = """\\\n{rows}"""\n'


def constants_source(credit, tables):
    lines = [credit, "from .listing import Entry"]
    for provider, table in tables.items():
        lines.append(f"\n\nclass {VENDORS[provider][0] if provider in VENDORS else 'OpenRouter'}:")
        lines.append('    """Models of the catalog, as constants for `model=`."""\n')
        for id in sorted(id for id in table if isinstance(table[id], list)):
            name = re.sub(r"\W", "_", id.rpartition("/")[2]).upper()
            lines.append(f'    {name} = Entry("{provider}:{id}")')
    return "\n".join(lines) + "\n"


def main(wheel):
    with zipfile.ZipFile(wheel) as archive:
        litellm = json.loads(archive.read("litellm/model_prices_and_context_window_backup.json"))
    credit = (
        f'"""Generated on {NOW.date()} by .ci/generate_catalog.py; do not edit.\n\n'
        f"From the data of genai-prices {version('genai-prices')} (Pydantic, MIT) "
        f'and litellm {Path(wheel).name.split("-")[1]} (BerriAI, MIT).\n"""\n'
    )
    tables = {provider: vendor_table(provider, litellm) for provider in VENDORS}
    tables["openrouter"] = openrouter_table(tables, litellm)
    hosts = {host: host_table(host, tables, litellm) for host in HOSTS}
    for provider, table in {**tables, **hosts, "huggingface": huggingface_table()}.items():
        (TARGET / f"{provider}.py").write_text(table_source(credit, table))
    (TARGET / "constants.py").write_text(constants_source(credit, tables))


if __name__ == "__main__":
    main(*sys.argv[1:])
