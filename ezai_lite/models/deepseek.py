"""Generated on 2026-12-26 by .ci/generate_catalog.py; do not edit.

From the data of genai-prices 0.4.0 (Pydantic, MIT) and litellm 1.114.2 (BerriAI, MIT).
"""
# ruff: noqa: E501, RUF100

TABLE = """\
deepseek-chat [131072,8192,0.27,1.1,0.07,null,["tools"],[],[]]
deepseek-flash [1000000,393216,0.3,1.2,0.006,null,["reasoning","tools","vision"],[],[]]
deepseek-reasoner [131072,65536,0.55,2.19,0.14,null,["reasoning"],[],[]]
deepseek-v4-flash [1000000,393216,0.3,1.2,0.006,null,["reasoning","tools","vision"],[],[]]
deepseek-v4-flash-vision-exp [1000000,393216,0.3,1.2,0.006,null,["reasoning","tools","vision"],[],[]]
deepseek-v4-pro [1000000,393216,1.32,3.96,0.044,null,["reasoning","tools"],[],[]]
"""
