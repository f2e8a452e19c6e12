"""Generated on 2026-12-26 by .ci/generate_catalog.py; do not edit.

From the data of genai-prices 0.4.0 (Pydantic, MIT) and litellm 1.114.2 (BerriAI, MIT).
"""
# ruff: noqa: E501, RUF100

TABLE = """\
claude-3-5-haiku "claude-3-5-haiku-latest"
claude-3-5-haiku-latest [200000,null,0.8,4.0,0.08,1.0,["pdf","tools","vision"],[],[]]
claude-3-5-sonnet [200000,null,3.0,15.0,0.3,3.75,["pdf","tools","vision"],[],[]]
claude-3-7-sonnet "claude-3-7-sonnet-latest"
claude-3-7-sonnet-latest [200000,null,3.0,15.0,0.3,3.75,["pdf","reasoning","rejects_sampling_while_reasoning","thinking_budget","tools","vision"],[],[]]
claude-3-haiku [200000,null,0.25,1.25,0.03,0.3,["pdf","tools","vision"],[],[]]
claude-3-opus "claude-3-opus-latest"
claude-3-opus-latest [200000,null,15.0,75.0,1.5,18.75,["pdf","tools","vision"],[],[]]
claude-3-sonnet [200000,null,3.0,15.0,0.3,3.75,["pdf","tools","vision"],[],[]]
claude-fable-5 [1000000,128000,10.0,50.0,1.0,12.5,["adaptive_thinking","pdf","reasoning","reasons_by_default","rejects_effort_none","rejects_sampling","structured_output","structured_output_with_tools","tools","vision"],[],[]]
claude-fable-5-1 [1000000,128000,10.0,50.0,0.25,12.5,["adaptive_thinking","binds_thinking","pdf","reasoning","reasons_by_default","rejects_effort_none","rejects_forced_tool","rejects_sampling","structured_output","structured_output_with_tools","tools","vision"],[],[]]
claude-fable-5-2 [1000000,128000,8.0,40.0,0.2,10.0,["adaptive_thinking","binds_thinking","pdf","reasoning","reasons_by_default","rejects_effort_none","rejects_forced_tool","rejects_sampling","structured_output","structured_output_with_tools","tools","vision"],[],[]]
claude-haiku-4-5 [200000,64000,1.0,5.0,0.1,1.25,["pdf","reasoning","rejects_both_sampling","rejects_sampling_while_reasoning","structured_output","structured_output_with_tools","thinking_budget","tools","vision"],[],[]]
claude-haiku-5-5 [1000000,128000,0.1,0.5,0.01,0.125,["adaptive_thinking","binds_thinking","pdf","reasoning","reasons_by_default","rejects_sampling","structured_output","structured_output_with_tools","tools","vision"],[[100000,0.5,2.5,0.05,0.625]],[]]
claude-opus-4 "claude-opus-4-0"
claude-opus-4-0 [200000,null,15.0,75.0,1.5,18.75,["pdf","reasoning","rejects_sampling_while_reasoning","thinking_budget","tools","vision"],[],[]]
claude-opus-4-1 [200000,null,15.0,75.0,1.5,18.75,["pdf","reasoning","rejects_both_sampling","rejects_sampling_while_reasoning","thinking_budget","tools","vision"],[],[]]
claude-opus-4-5 [200000,64000,5.0,25.0,0.5,6.25,["pdf","reasoning","rejects_both_sampling","rejects_sampling_while_reasoning","structured_output","structured_output_with_tools","thinking_budget","tools","vision"],[],[]]
claude-opus-4-6 [1000000,128000,5.0,25.0,0.5,6.25,["adaptive_thinking","pdf","reasoning","rejects_both_sampling","rejects_effort_xhigh","rejects_sampling_while_reasoning","structured_output","structured_output_with_tools","tools","vision"],[],[]]
claude-opus-4-7 [1000000,128000,5.0,25.0,0.5,6.25,["adaptive_thinking","pdf","reasoning","rejects_sampling","structured_output","structured_output_with_tools","tools","vision"],[],[]]
claude-opus-4-8 [1000000,128000,5.0,25.0,0.5,6.25,["adaptive_thinking","pdf","reasoning","rejects_sampling","structured_output","structured_output_with_tools","tools","vision"],[],[]]
claude-opus-5 [1000000,128000,5.0,25.0,0.5,6.25,["adaptive_thinking","pdf","reasoning","reasons_by_default","rejects_sampling","structured_output","structured_output_with_tools","tools","vision"],[],[]]
claude-opus-5-5 [1000000,128000,4.0,20.0,0.2,5.0,["adaptive_thinking","binds_thinking","pdf","reasoning","reasons_by_default","rejects_effort_none","rejects_forced_tool","rejects_sampling","structured_output","structured_output_with_tools","tools","vision"],[],[]]
claude-opus-5-6 [1000000,128000,null,null,null,null,["adaptive_thinking","binds_thinking","pdf","reasoning","reasons_by_default","rejects_effort_none","rejects_forced_tool","rejects_sampling","structured_output","structured_output_with_tools","tools","vision"],[],[]]
claude-sonnet-4 "claude-sonnet-4-0"
claude-sonnet-4-0 [200000,null,3.0,15.0,0.3,3.75,["pdf","reasoning","rejects_sampling_while_reasoning","thinking_budget","tools","vision"],[],[]]
claude-sonnet-4-5 [200000,64000,3.0,15.0,0.3,3.75,["pdf","reasoning","rejects_both_sampling","rejects_sampling_while_reasoning","structured_output","structured_output_with_tools","thinking_budget","tools","vision"],[[200000,6.0,22.5,0.6,7.5]],[]]
claude-sonnet-4-6 [1000000,128000,3.0,15.0,0.3,3.75,["adaptive_thinking","pdf","reasoning","rejects_both_sampling","rejects_effort_xhigh","rejects_sampling_while_reasoning","structured_output","structured_output_with_tools","tools","vision"],[],[]]
claude-sonnet-5 [1000000,128000,2.0,10.0,0.2,2.5,["adaptive_thinking","pdf","reasoning","reasons_by_default","rejects_sampling","structured_output","structured_output_with_tools","tools","vision"],[],[]]
claude-sonnet-5-5 [1000000,128000,2.0,10.0,0.1,2.5,["adaptive_thinking","binds_thinking","pdf","reasoning","reasons_by_default","rejects_effort_none","rejects_forced_tool","rejects_sampling","structured_output","structured_output_with_tools","tools","vision"],[],[]]
claude-sonnet-5-6 [1000000,128000,null,null,null,null,["adaptive_thinking","binds_thinking","pdf","reasoning","reasons_by_default","rejects_effort_none","rejects_forced_tool","rejects_sampling","structured_output","structured_output_with_tools","tools","vision"],[],[]]
"""
