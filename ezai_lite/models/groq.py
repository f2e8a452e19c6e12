"""Generated on 2026-12-26 by .ci/generate_catalog.py; do not edit.

From the data of genai-prices 0.4.0 (Pydantic, MIT) and litellm 1.114.2 (BerriAI, MIT).
"""
# ruff: noqa: E501, RUF100

TABLE = """\
deepseek-r1-distill-llama-70b [131072,null,0.75,0.99,null,null,[],[],[]]
llama-3.1-405b-reasoning [null,null,0.59,0.79,null,null,[],[],[]]
llama-3.1-70b-versatile [null,null,0.59,0.79,null,null,[],[],[]]
llama-3.1-8b-instant [null,null,0.05,0.08,null,null,[],[],[]]
llama-3.3-70b-versatile [null,null,0.59,0.79,null,null,[],[],[]]
meta-llama/llama-4-maverick-17b-128e-instruct [131072,null,0.2,0.6,null,null,[],[],[]]
meta-llama/llama-4-scout-17b-16e-instruct [null,null,0.11,0.34,null,null,[],[],[]]
mistral-saba-24b [null,null,0.79,0.79,null,null,[],[],[]]
moonshotai/kimi-k2-instruct [131072,null,1.0,3.0,0.5,null,[],[],[]]
openai/gpt-oss-120b [131072,65536,0.33,0.71,0.17,null,["reasoning","rejects_effort_max","rejects_effort_minimal","rejects_effort_none","rejects_effort_xhigh","tools"],[],[]]
openai/gpt-oss-20b [131072,65536,0.17,0.36,0.09,null,["reasoning","rejects_effort_max","rejects_effort_minimal","rejects_effort_none","rejects_effort_xhigh","tools"],[],[]]
qwen/qwen3-32b [131072,null,0.29,0.59,null,null,[],[],[]]
qwen/qwen3.6-27b [131072,null,0.6,3.0,null,null,[],[],[]]
qwen/qwen3.8-27b [131072,16384,0.8,4.0,null,null,["reasoning","tools","vision"],[],[]]
"""
