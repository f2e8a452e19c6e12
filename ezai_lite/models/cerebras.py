"""Generated on 2026-12-26 by .ci/generate_catalog.py; do not edit.

From the data of genai-prices 0.4.0 (Pydantic, MIT) and litellm 1.114.2 (BerriAI, MIT).
"""
# ruff: noqa: E501, RUF100

TABLE = """\
gemma-4-31b [131072,40960,0.99,1.49,null,null,["reasoning","structured_output","tools","vision"],[],[]]
gpt-oss-120b [131072,32768,0.35,0.75,null,null,["reasoning","rejects_effort_max","rejects_effort_minimal","rejects_effort_none","rejects_effort_xhigh","structured_output","tools"],[],[]]
llama-3.1-70b [128000,128000,0.6,0.6,null,null,["tools"],[],[]]
llama-3.1-8b [128000,128000,0.1,0.1,null,null,["tools"],[],[]]
llama-3.3-70b [128000,128000,0.85,1.2,null,null,["tools"],[],[]]
llama3.1-8b [128000,128000,0.1,0.1,null,null,["tools"],[],[]]
qwen-3-32b [128000,128000,0.4,0.8,null,null,["reasoning","tools"],[],[]]
qwen-3.8-27b [65536,32768,0.99,1.49,null,null,["reasoning","structured_output","tools","vision"],[],[]]
zai-glm-4.7 [131072,null,2.25,2.75,null,null,[],[],[]]
"""
