"""Generated on 2026-12-26 by .ci/generate_catalog.py; do not edit.

From the data of genai-prices 0.4.0 (Pydantic, MIT) and litellm 1.114.2 (BerriAI, MIT).
"""
# ruff: noqa: E501, RUF100

TABLE = """\
grok-4.20 [1000000,1000000,1.25,2.5,0.2,null,["reasoning","reasons_by_default","rejects_effort","structured_output","structured_output_with_tools","tools","vision"],[[199999,2.5,5.0,0.4,null]],[]]
grok-4.20-0309-non-reasoning [1000000,1000000,1.25,2.5,0.2,null,["rejects_effort","structured_output","structured_output_with_tools","tools","vision"],[[199999,2.5,5.0,0.4,null]],[]]
grok-4.20-0309-reasoning "grok-4.20"
grok-4.3 [1000000,1000000,1.25,2.5,0.2,null,["reasoning","reasons_by_default","rejects_effort_max","rejects_effort_minimal","rejects_effort_xhigh","structured_output","structured_output_with_tools","tools","vision"],[[199999,2.5,5.0,0.4,null]],[]]
grok-4.3-latest "grok-4.3"
grok-4.5 [500000,500000,2.0,6.0,0.3,null,["reasoning","reasons_by_default","rejects_effort_max","rejects_effort_minimal","rejects_effort_none","rejects_effort_xhigh","structured_output","structured_output_with_tools","tools","vision"],[[199999,4.0,12.0,0.6,null]],[]]
grok-4.5-latest "grok-4.5"
grok-4.6 [500000,500000,2.0,6.0,0.5,null,["reasoning","reasons_by_default","rejects_effort_max","rejects_effort_minimal","rejects_effort_none","rejects_effort_xhigh","structured_output","structured_output_with_tools","tools","vision"],[[199999,4.0,12.0,1.0,null]],[]]
grok-4.6-latest "grok-4.6"
grok-4.7 [500000,500000,2.0,6.0,0.5,null,["reasoning","reasons_by_default","rejects_effort_max","rejects_effort_minimal","rejects_effort_none","rejects_effort_xhigh","structured_output","structured_output_with_tools","tools","vision"],[[199999,4.0,12.0,1.0,null]],[]]
grok-4.7-latest "grok-4.7"
"""
