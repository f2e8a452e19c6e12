"""Generated on 2026-12-26 by .ci/generate_catalog.py; do not edit.

From the data of genai-prices 0.4.0 (Pydantic, MIT) and litellm 1.114.2 (BerriAI, MIT).
"""
# ruff: noqa: E501, RUF100

TABLE = """\
gemini-1.5-flash [1000000,null,0.075,0.3,0.01875,null,["pdf","structured_output","tools","vision"],[[128000,0.15,0.6,0.0375,null]],[]]
gemini-1.5-pro [1000000,null,1.25,5.0,null,null,["pdf","structured_output","tools","vision"],[[128000,2.5,10.0,null,null]],[]]
gemini-2.0-flash [1000000,null,0.1,0.4,0.025,null,["pdf","structured_output","tools","vision"],[],[]]
gemini-2.0-flash-001 "gemini-2.0-flash"
gemini-2.0-flash-exp "gemini-2.0-flash"
gemini-2.0-flash-lite [1000000,null,0.075,0.3,null,null,["pdf","structured_output","tools","vision"],[],[]]
gemini-2.5-flash [1048576,65536,0.3,2.5,0.03,null,["pdf","reasoning","reasons_by_default","rejects_effort_none","structured_output","thinking_budget","tools","vision"],[],[]]
gemini-2.5-flash-lite [1000000,65536,0.1,0.4,0.01,null,["pdf","reasoning","structured_output","thinking_budget","tools","vision"],[],[]]
gemini-2.5-flash-preview [null,null,0.15,0.6,null,null,["pdf","reasoning","reasons_by_default","structured_output","thinking_budget","tools","vision"],[],[]]
gemini-2.5-pro [1048576,65536,0.75,3.75,0.075,null,["pdf","reasoning","reasons_by_default","rejects_effort_none","structured_output","thinking_budget","tools","vision"],[],[["2027-01-01",1.5,7.5,0.15,null,[]]]]
gemini-2.5-pro-preview-05-06 "gemini-2.5-pro"
gemini-3-flash-preview [1000000,65536,0.5,3.0,0.05,null,["pdf","reasoning","reasons_by_default","structured_output","structured_output_with_tools","tools","vision"],[],[]]
gemini-3-pro-preview [null,null,2.0,12.0,0.2,null,["pdf","reasoning","reasons_by_default","rejects_effort_medium","rejects_effort_minimal","rejects_effort_none","structured_output","structured_output_with_tools","tools","vision"],[[200000,4.0,18.0,0.4,null]],[]]
gemini-3.1-flash-lite [1000000,65536,0.25,1.5,0.025,null,["pdf","reasoning","reasons_by_default","structured_output","structured_output_with_tools","tools","vision"],[],[]]
gemini-3.1-pro-preview [1048576,65536,2.0,12.0,0.2,null,["pdf","reasoning","reasons_by_default","rejects_effort_minimal","rejects_effort_none","structured_output","structured_output_with_tools","tools","vision"],[[200000,4.0,18.0,0.4,null]],[]]
gemini-3.5-flash [1000000,65536,1.5,9.0,0.15,null,["pdf","reasoning","reasons_by_default","structured_output","structured_output_with_tools","tools","vision"],[],[]]
gemini-3.5-flash-lite [1000000,65536,0.3,2.5,0.03,null,["pdf","reasoning","reasons_by_default","rejects_sampling","structured_output","structured_output_with_tools","tools","vision"],[],[]]
gemini-3.6-flash [1000000,65536,0.75,3.75,0.075,null,["pdf","reasoning","reasons_by_default","rejects_sampling","structured_output","structured_output_with_tools","tools","vision"],[],[["2027-01-01",1.5,7.5,0.15,null,[]]]]
gemini-3.7-flash [1000000,65536,0.75,3.75,0.075,null,["pdf","reasoning","reasons_by_default","rejects_effort_minimal","rejects_effort_none","rejects_sampling","structured_output","structured_output_with_tools","tools","vision"],[],[["2027-01-01",1.5,7.5,0.15,null,[]]]]
gemini-3.8-flash [1000000,65536,0.75,3.75,0.075,null,["pdf","reasoning","reasons_by_default","rejects_effort_minimal","rejects_effort_none","rejects_sampling","structured_output","structured_output_with_tools","tools","vision"],[],[["2027-01-01",1.5,7.5,0.15,null,[]]]]
gemini-4-argon [1048576,1048576,4.0,20.0,0.2,null,["pdf","reasoning","reasons_by_default","rejects_effort_minimal","rejects_effort_none","rejects_sampling","structured_output","structured_output_with_tools","tools","vision"],[],[]]
gemini-4-carbon [1048576,1048576,4.0,20.0,0.2,null,["pdf","reasoning","reasons_by_default","rejects_effort_minimal","rejects_effort_none","rejects_sampling","structured_output","structured_output_with_tools","tools","vision"],[],[]]
gemini-4-hydrogen [1048576,1048576,1.5,7.5,0.075,null,["pdf","reasoning","reasons_by_default","rejects_effort_minimal","rejects_effort_none","rejects_sampling","structured_output","structured_output_with_tools","takes_effort_xhigh","tools","vision"],[],[]]
gemini-4-neon [1048576,1048576,3.0,15.0,0.15,null,["pdf","reasoning","reasons_by_default","rejects_effort_minimal","rejects_effort_none","rejects_sampling","structured_output","structured_output_with_tools","takes_effort_xhigh","tools","vision"],[],[]]
gemini-embedding-001 [2048,null,0.15,0.0,null,null,["embedding"],[],[]]
gemini-embedding-2 [8192,null,0.2,0.0,null,null,["embedding"],[],[]]
gemini-flash-latest "gemini-3.8-flash"
gemini-flash-lite-latest "gemini-3.5-flash-lite"
gemini-helium [1048576,65536,null,null,null,null,["pdf","reasoning","reasons_by_default","rejects_effort_minimal","rejects_effort_none","rejects_sampling","structured_output","structured_output_with_tools","tools","vision"],[],[]]
gemini-pro-latest "gemini-3.1-pro-preview"
"""
