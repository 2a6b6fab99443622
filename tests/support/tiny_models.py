"""Tiny models with random weights and a byte-level tokenizer, which need no download."""

import torch
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, processors
from transformers import AutoConfig, AutoModelForCausalLM, PreTrainedTokenizerFast

from harness.engine.fast.engine import FastEngine
from harness.engine.reference import ReferenceEngine
from harness.models.chat_template import ChatTemplate

HIDDEN_SIZE = 32
LAYER_COUNT = 3
SLIDING_WINDOW = 5
SPECIAL_TOKENS = ["<s>", "</s>", "<|im_start|>", "<|im_end|>"]
VOCAB_SIZE = 256 + len(SPECIAL_TOKENS)

CHATML_TEMPLATE = (
    "{{ bos_token }}{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}<|im_end|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
)
# Like Yi's: system text has no markers, tool messages are dropped, and a user turn always opens the assistant's.
YI_TEMPLATE = (
    "{% for m in messages %}{% if m.role == 'system' %}{{ m.content }}"
    "{% elif m.role == 'user' %}<|im_start|>user\n{{ m.content }}<|im_end|>\n<|im_start|>assistant\n"
    "{% elif m.role == 'assistant' %}{{ m.content }}<|im_end|>\n{% endif %}{% endfor %}"
)
# Like Gemma's: it raises on a system role, and on roles that do not alternate.
STRICT_TEMPLATE = (
    "{% for m in messages %}{% if (m.role == 'user') != (loop.index0 % 2 == 0) %}{{ raise_exception('Roles') }}"
    "{% endif %}{% endfor %}" + CHATML_TEMPLATE
)
# Like Qwen2.5's: tools are listed, and a call is JSON between tags.
TOOLS_TEMPLATE = (
    "{% for tool in tools or [] %}{{ tool | tojson }}\n{% endfor %}{% for m in messages %}<|im_start|>{{ m.role }}\n"
    "{{ m.content }}{% for call in m.tool_calls or [] %}<tool_call>{{ call.function | tojson }}</tool_call>{% endfor %}"
    "<|im_end|>\n{% endfor %}{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
)
# Reasoning models: one template always opens a reasoning block, and the other supports `enable_thinking`.
ALWAYS_THINKING_TEMPLATE = CHATML_TEMPLATE + "{% if add_generation_prompt %}<think>\n{% endif %}"
OPTIONAL_THINKING_TEMPLATE = (
    CHATML_TEMPLATE + "{% if add_generation_prompt and not enable_thinking %}<think>\n\n</think>\n\n{% endif %}"
)

BASE_CONFIG = {
    "vocab_size": VOCAB_SIZE, "hidden_size": HIDDEN_SIZE, "intermediate_size": 48, "num_hidden_layers": LAYER_COUNT,
    "num_attention_heads": 4, "num_key_value_heads": 2, "max_position_embeddings": 2048, "initializer_range": 0.3,
    "bos_token_id": 0, "eos_token_id": 1, "pad_token_id": 1, "tie_word_embeddings": False,
}  # fmt: skip
MIXED_ATTENTION_CONFIG = {
    "sliding_window": SLIDING_WINDOW,
    "layer_types": ["sliding_attention", "full_attention", "sliding_attention"],
}
ARCHITECTURES = {
    "llama": {},
    "qwen2": {"use_sliding_window": True, **MIXED_ATTENTION_CONFIG},
    "qwen3": {"head_dim": 16},
    "mistral": {"sliding_window": SLIDING_WINDOW},
    "gemma2": {"head_dim": 8, "query_pre_attn_scalar": 8, "attn_logit_softcapping": 1.0, **MIXED_ATTENTION_CONFIG},
    "gemma3_text": {"head_dim": 8, "query_pre_attn_scalar": 8, **MIXED_ATTENTION_CONFIG},
    "phi3": {"sliding_window": SLIDING_WINDOW},
    "olmo2": {"use_cache": False},
    "olmo3": MIXED_ATTENTION_CONFIG,
    "smollm3": {"no_rope_layer_interval": 2},
    "qwen3_moe": {"num_experts": 4, "num_experts_per_tok": 2, "moe_intermediate_size": 16},
    "granitemoehybrid": {
        "layer_types": ["attention"] * LAYER_COUNT, "num_local_experts": 0, "shared_intermediate_size": 48,
        "mamba_n_heads": 4, "position_embedding_type": "rope", "residual_multiplier": 0.5, "embedding_multiplier": 2.0,
        "attention_multiplier": 0.2, "logits_scaling": 4.0,
    },
}  # fmt: skip


def create_tokenizer(template=CHATML_TEMPLATE):
    tokens = [*SPECIAL_TOKENS, *sorted(pre_tokenizers.ByteLevel.alphabet())]
    backend = Tokenizer(models.BPE({token: token_id for token_id, token in enumerate(tokens)}, []))
    backend.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    backend.decoder = decoders.ByteLevel()
    backend.post_processor = processors.TemplateProcessing(single="<s> $A", special_tokens=[("<s>", 0)])
    return PreTrainedTokenizerFast(
        tokenizer_object=backend,
        bos_token="<s>",
        eos_token="</s>",
        extra_special_tokens=SPECIAL_TOKENS,
        chat_template=template,
    )


def create_model(architecture="llama", seed=0, **config_overrides):
    config = AutoConfig.for_model(architecture, **BASE_CONFIG | ARCHITECTURES.get(architecture, {}) | config_overrides)
    torch.manual_seed(seed)
    model = AutoModelForCausalLM.from_config(config, attn_implementation="eager" if architecture == "gemma2" else None)
    with torch.no_grad():
        for parameter in model.parameters():
            noise = 0.3 * torch.randn_like(parameter)
            if parameter.ndim == 1:  # norms and biases are initialized to the identity, which would hide bugs
                parameter.add_(noise)
    return model.eval()


def create_engines(model, template=CHATML_TEMPLATE):
    """Return a fast engine and a reference engine that share `model`."""
    chat_template = ChatTemplate(create_tokenizer(template))
    return FastEngine(model, chat_template), ReferenceEngine(model, chat_template)


def save_model(directory, template=CHATML_TEMPLATE, **model_kwargs):
    """Save `create_model(**model_kwargs)` and a tokenizer with the chat `template` to `directory`."""
    create_model(**model_kwargs).save_pretrained(directory)
    create_tokenizer(template).save_pretrained(directory)
