"""Chat templates in the styles of four families. `[[` and `]]` stand around what a model is to learn."""

LLAMA = r"""{{- bos_token }}
{%- for turn in messages %}
{{- '<|start|>' + ('ipython' if turn.role == 'tool' else turn.role) + '<|head|>\n\n' }}
{%- if turn.role != 'assistant' %}{{ turn.content | trim }}<|eot_id|>
{%- elif turn.tool_calls %}[[{{ turn.tool_calls[0].function | tojson }}<|eom_id|>]]
{%- else %}[[{{ turn.content | trim }}<|eot_id|>]]{% endif %}
{%- endfor %}
{%- if add_generation_prompt %}{{ '<|start|>assistant<|head|>\n\n' }}{% endif %}"""

QWEN = r"""{%- set seen = namespace(asked=0) %}
{%- for turn in messages %}{% if turn.role == 'user' %}
{%- set seen.asked = loop.index %}{% endif %}{% endfor %}
{%- if tools %}{{ '<|im_start|>system\n' + tools | tojson + '<|im_end|>\n' }}{% endif %}
{%- for turn in messages %}
{%- if turn.role == 'assistant' %}
{%- set thought, mark, said = turn.content.rpartition('</think>') %}
{%- set thought = turn.reasoning_content or thought.replace('<think>', '') %}
{{- '<|im_start|>assistant\n' }}[[
{%- if loop.index > seen.asked %}{{ '<think>\n' + thought.strip() + '\n</think>\n\n' }}{% endif %}
{{- said.lstrip('\n') }}
{%- for call in turn.tool_calls %}<tool_call>{{ call.function | tojson }}</tool_call>{% endfor %}<|im_end|>]]
{%- elif turn.role == 'tool' %}{{ '<|im_start|>user\n<result>' + turn.content + '</result><|im_end|>' }}
{%- else %}{{ '<|im_start|>' + turn.role + '\n' + turn.content + '<|im_end|>' }}
{%- endif %}{{ '\n' }}
{%- endfor %}
{%- if add_generation_prompt %}{{ '<|im_start|>assistant\n' }}{% endif %}"""

GEMMA = r"""{{- bos_token }}
{%- for turn in messages %}
{%- if turn.role == 'user' %}{{ '<|start|>user\n' + turn.content | trim }}<end_of_turn>
{%- elif turn.role == 'assistant' %}{{ '<|start|>model\n' }}[[{{ turn.content | trim }}<end_of_turn>]]
{%- else %}{{ raise_exception('No such role: ' + turn.role) }}
{%- endif %}{{ '\n' }}
{%- endfor %}
{%- if add_generation_prompt %}{{ '<|start|>model\n' }}{% endif %}"""

MISTRAL = r"""{{- bos_token }}
{%- for turn in messages %}
{%- if turn.role == 'user' %}{{ '[INST] ' }}
{%- if messages[0].role == 'system' and loop.revindex < 3 %}{{ messages[0].content + '\n\n' }}{% endif %}
{{- turn.content }} [/INST]
{%- elif turn.role == 'tool' %}[RESULT]{{ turn.content | tojson }} for {{ turn.tool_call_id }}[/RESULT]
{%- elif turn.tool_calls %}[[[CALLS]{{ turn.tool_calls | tojson }}{{ eos_token }}]]
{%- elif turn.role == 'assistant' %}{{ ' ' }}[[{{ turn.content + eos_token }}]]
{%- endif %}
{%- endfor %}"""

STYLES = {"llama": LLAMA, "qwen": QWEN, "gemma": GEMMA, "mistral": MISTRAL}
SPECIAL = ["<|start|>", "<|head|>", "<|eot_id|>", "<|eom_id|>", "<|im_start|>", "<|im_end|>", "<end_of_turn>"]


def without_tags(style):
    return STYLES[style].replace("[[", "{{- '' }}").replace("]]", "{{- '' }}")


def with_tags(style):
    return STYLES[style].replace("[[", "{% generation %}").replace("]]", "{% endgeneration %}")
