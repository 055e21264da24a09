//! The usual chat template of each family, for files that have none. Ollama keeps its templates outside the file.

use super::keys;
use crate::error::Result;
use crate::format::Metadata;

pub struct StandardTemplate {
    pub name: &'static str,
    /// A vocabulary that has all of these was made for it.
    tokens: &'static [&'static str],
    pub source: &'static str,
}

const CHATML: &str = r"
{%- for message in messages %}
    {{- '<|im_start|>' + message.role + '\n' }}
    {%- if message.content is string %}{{ message.content }}{% else %}
        {%- for part in message.content %}
            {{- part.text if part.type == 'text' else '<|vision_start|><|image_pad|><|vision_end|>' }}
        {%- endfor %}
    {%- endif %}
    {{- '<|im_end|>\n' }}
{%- endfor %}
{%- if add_generation_prompt %}
    {{- '<|im_start|>assistant\n' }}
    {%- if has_think_token and enable_thinking is false %}{{ '<think>\n\n</think>\n\n' }}{% endif %}
{%- endif %}";

const LLAMA3: &str = r"
{{- bos_token }}
{%- for message in messages %}
    {{- '<|start_header_id|>' + message.role + '<|end_header_id|>\n\n' + message.content | trim + '<|eot_id|>' }}
{%- endfor %}
{{- '<|start_header_id|>assistant<|end_header_id|>\n\n' if add_generation_prompt }}";

/// It has no role for the system, whose message starts the first turn.
const GEMMA3: &str = r"
{{- bos_token }}
{%- set has_system = messages[0].role == 'system' %}
{%- for message in (messages[1:] if has_system else messages) %}
    {{- '<start_of_turn>' + ('model' if message.role == 'assistant' else 'user') + '\n' }}
    {{- messages[0].content + '\n\n' if has_system and loop.first }}
    {{- message.content | trim + '<end_of_turn>\n' }}
{%- endfor %}
{{- '<start_of_turn>model\n' if add_generation_prompt }}";

const GEMMA4: &str = r"
{{- bos_token }}
{{- '<|turn>system\n<|think|>\n<turn|>\n' if enable_thinking and messages[0].role != 'system' }}
{%- for message in messages %}
    {{- '<|turn>' + ('model' if message.role == 'assistant' else message.role) + '\n' }}
    {{- '<|think|>\n' if enable_thinking and loop.first and message.role == 'system' }}
    {{- message.content | trim + '<turn|>\n' }}
{%- endfor %}
{{- '<|turn>model\n' if add_generation_prompt }}";

const DEEPSEEK: &str = r"
{{- bos_token }}
{%- for message in messages %}
    {%- if message.role == 'system' %}{{ message.content }}
    {%- elif message.role == 'assistant' %}{{ '<｜Assistant｜>' + message.content + '<｜end▁of▁sentence｜>' }}
    {%- else %}{{ '<｜User｜>' + message.content }}
    {%- endif %}
{%- endfor %}
{{- '<｜Assistant｜>' if add_generation_prompt }}";

const GLM: &str = r"
{{- '[gMASK]<sop>' }}
{%- for message in messages %}
    {{- '<|' + ('observation' if message.role == 'tool' else message.role) + '|>' }}
    {{- '</think>' if message.role == 'assistant' and has_think_token }}
    {{- message.content }}
{%- endfor %}
{{- '<|assistant|>' if add_generation_prompt }}
{{- ('</think>' if enable_thinking is false else '<think>') if add_generation_prompt and has_think_token }}";

const KIMI: &str = r"
{%- for message in messages %}
    {{- '<|im_' + ('system' if message.role == 'tool' else message.role) + '|>' + message.role + '<|im_middle|>' }}
    {{- message.content + '<|im_end|>' }}
{%- endfor %}
{{- '<|im_assistant|>assistant<|im_middle|>' if add_generation_prompt }}";

const MISTRAL: &str = r"
{{- bos_token }}
{%- set has_system = messages[0].role == 'system' %}
{%- for message in (messages[1:] if has_system else messages) %}
    {%- if message.role == 'assistant' %}{{ message.content + eos_token }}
    {%- else %}
        {{- '[INST]' + (messages[0].content + '\n\n' if has_system and loop.first else '') }}
        {{- message.content + '[/INST]' }}
    {%- endif %}
{%- endfor %}";

const HARMONY: &str = r"
{{- '<|start|>system<|message|>You are ChatGPT, a large language model trained by OpenAI.\nKnowledge cutoff: 2024-06\n' }}
{{- 'Current date: ' + strftime_now('%Y-%m-%d') + '\n\nReasoning: ' + (reasoning_effort or 'medium') + '\n\n' }}
{{- '# Valid channels: analysis, commentary, final. Channel must be included for every message.' }}
{{- '\nCalls to these tools must go to the commentary channel: \'functions\'.' if tools }}
{{- '<|end|>' }}
{%- set has_system = messages[0].role in ['system', 'developer'] %}
{%- if has_system or tools %}
    {{- '<|start|>developer<|message|>' }}
    {{- '# Instructions\n\n' + messages[0].content + '\n\n' if has_system }}
    {{- '# Tools\n\n## functions\n\nnamespace functions {\n\n' if tools }}
    {%- for tool in tools or [] %}
        {{- '// ' + tool.function.description + '\n' if tool.function.description }}
        {{- 'type ' + tool.function.name + ' = (_: ' + tool.function.parameters | tojson + ') => any;\n\n' }}
    {%- endfor %}
    {{- '} // namespace functions' if tools }}
    {{- '<|end|>' }}
{%- endif %}
{%- set last = namespace(name='') %}
{%- for message in (messages[1:] if has_system else messages) %}
    {%- if message.tool_calls %}
        {%- set last.name = message.tool_calls[0].function.name %}
        {{- '<|start|>assistant<|channel|>analysis<|message|>' + message.thinking + '<|end|>' if message.thinking }}
        {{- '<|start|>assistant to=functions.' + last.name + '<|channel|>commentary json<|message|>' }}
        {{- message.tool_calls[0].function.arguments | tojson + '<|call|>' }}
    {%- else %}
        {{- '<|start|>' + ('functions.' + last.name + ' to=assistant<|channel|>commentary' if message.role == 'tool' else message.role) }}
        {{- ('<|channel|>final' if message.role == 'assistant' else '') + '<|message|>' + message.content + '<|end|>' }}
    {%- endif %}
{%- endfor %}
{{- '<|start|>assistant' if add_generation_prompt }}";

const PHI3: &str = r"
{%- for message in messages %}
    {{- '<|' + message.role + '|>' + message.content + '<|end|>' }}
{%- endfor %}
{{- '<|assistant|>' if add_generation_prompt }}";

const GRANITE: &str = r"
{%- for message in messages %}
    {{- '<|start_of_role|>' + message.role + '<|end_of_role|>' + message.content + '<|end_of_text|>\n' }}
{%- endfor %}
{{- '<|start_of_role|>assistant<|end_of_role|>' if add_generation_prompt }}";

/// A model that was tuned to ChatML keeps the tokens of its base, so that comes early.
const TEMPLATES: [StandardTemplate; 11] = [
    StandardTemplate { name: "Kimi", tokens: &["<|im_middle|>", "<|im_user|>"], source: KIMI },
    StandardTemplate { name: "ChatML", tokens: &["<|im_start|>", "<|im_end|>"], source: CHATML },
    StandardTemplate { name: "DeepSeek", tokens: &["<｜User｜>", "<｜Assistant｜>"], source: DEEPSEEK },
    StandardTemplate { name: "Llama 3", tokens: &["<|start_header_id|>", "<|eot_id|>"], source: LLAMA3 },
    StandardTemplate { name: "Gemma 4", tokens: &["<|turn>", "<turn|>"], source: GEMMA4 },
    StandardTemplate { name: "Gemma 3", tokens: &["<start_of_turn>", "<end_of_turn>"], source: GEMMA3 },
    StandardTemplate { name: "GLM", tokens: &["[gMASK]", "<|assistant|>"], source: GLM },
    StandardTemplate { name: "Harmony", tokens: &["<|channel|>", "<|message|>"], source: HARMONY },
    StandardTemplate { name: "Phi-3", tokens: &["<|user|>", "<|assistant|>", "<|end|>"], source: PHI3 },
    StandardTemplate { name: "Granite", tokens: &["<|start_of_role|>", "<|end_of_role|>"], source: GRANITE },
    StandardTemplate { name: "Mistral", tokens: &["[INST]", "[/INST]"], source: MISTRAL },
];

/// The one that the model's tokens are for, if they are a chat model's.
pub fn find(metadata: &Metadata) -> Result<Option<&'static StandardTemplate>> {
    let tokens = metadata.texts(keys::TOKENS)?.unwrap_or_default();
    let has = |spelling: &&str| tokens.iter().any(|token| token == spelling);
    Ok(TEMPLATES.iter().find(|template| template.tokens.iter().all(has)))
}
