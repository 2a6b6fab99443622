"""Generate a workload's rollouts with llama.cpp and a control vector, through llama-cpp-python built for this CPU.

A control vector applies to a whole context, so conditions run one after another. Within one, the peer batches
continuously, computes the common prefix once, and keeps each episode's keys and values across turns.
"""

import argparse
import ctypes
import itertools
import os
from collections.abc import Sequence
from pathlib import Path

import gguf
import llama_cpp
import numpy as np
from huggingface_hub import hf_hub_download
from safetensors.torch import load_file
from transformers import AutoConfig, AutoTokenizer

from benchmarks.peer_run import add_peer_arguments, print_peer_run, time_inputs
from benchmarks.workloads import WORKLOADS
from harness.engine.protocols import GenerationRequest
from harness.episodes.episode_runner import EpisodeInput, EpisodeRunner
from harness.models.chat_template import ChatTemplate
from harness.models.messages import Completion

MAX_SEQUENCE_LENGTH = 512
MAX_BATCH_TOKENS = 8192
CACHE_TYPES = {"float32": llama_cpp.GGML_TYPE_F32, "float16": llama_cpp.GGML_TYPE_F16}


def convert_to_gguf(directory: Path, path: Path, dtype: str) -> None:
    """Write the Llama checkpoint in `directory` to `path`, without its tokenizer."""
    config = AutoConfig.from_pretrained(directory)
    writer = gguf.GGUFWriter(path, "llama")
    writer.add_tokenizer_model("none")
    writer.add_vocab_size(config.vocab_size)
    writer.add_context_length(config.max_position_embeddings)
    writer.add_embedding_length(config.hidden_size)
    writer.add_feed_forward_length(config.intermediate_size)
    writer.add_block_count(config.num_hidden_layers)
    writer.add_head_count(config.num_attention_heads)
    writer.add_head_count_kv(config.num_key_value_heads)
    writer.add_layer_norm_rms_eps(config.rms_norm_eps)
    writer.add_rope_freq_base(config.rope_parameters["rope_theta"])
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config.num_hidden_layers)
    for name, tensor in load_file(directory / "model.safetensors").items():
        weight = tensor.float().numpy()
        if "q_proj" in name or "k_proj" in name:  # llama.cpp rotates adjacent pairs, and transformers the two halves
            weight = (
                weight.reshape(-1, 2, config.head_dim // 2, config.hidden_size).swapaxes(1, 2).reshape(weight.shape)
            )
        writer.add_tensor(names.get_name(name, (".weight",)), weight.astype(dtype) if weight.ndim == 2 else weight)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def count_common_tokens(sequences: Sequence[Sequence[int]]) -> int:
    """Return the length of the prefix that all `sequences` share."""
    return len(list(itertools.takewhile(lambda tokens: len(set(tokens)) == 1, zip(*sequences, strict=False))))


class LlamaCppEngine:
    """An engine and its one queue. An episode's id is its sequence id, and a queue has one intervention."""

    def __init__(self, path: Path, template: ChatTemplate, dtype: str, sequence_count: int) -> None:
        self.template = template
        self.max_batch_size = sequence_count
        self._cache_type = CACHE_TYPES[dtype]
        self._model = llama_cpp.llama_model_load_from_file(bytes(path), llama_cpp.llama_model_default_params())
        self._vocab_size = llama_cpp.llama_vocab_n_tokens(llama_cpp.llama_model_get_vocab(self._model))
        self._batch = llama_cpp.llama_batch_init(MAX_BATCH_TOKENS, 0, 1)
        self._context = None

    def tune_settings(self, runner: EpisodeRunner, inputs: Sequence[EpisodeInput]) -> str:
        """Select the fastest attention kernel and cache layout for `inputs`, and describe them."""

        def time_settings(settings: tuple[bool, bool]) -> float:
            self._create_context(*settings)
            return time_inputs(runner, inputs)

        uses_flash, is_unified = min(itertools.product((False, True), repeat=2), key=time_settings)
        self._create_context(uses_flash, is_unified)
        return f"{'flash' if uses_flash else 'plain'} attention and {'one cache' if is_unified else 'separate caches'}"

    def create_queue(self) -> "LlamaCppEngine":
        llama_cpp.llama_memory_clear(self._memory, False)
        self._requests: dict[int, GenerationRequest] = {}
        self._tokens: dict[int, list[int]] = {}
        self._cached_counts: dict[int, int] = {}
        return self

    def add_request(self, episode_id: int, request: GenerationRequest) -> None:
        if episode_id in self._cached_counts:
            cached_tokens = self._tokens[episode_id][: self._cached_counts[episode_id]]
            self._cached_counts[episode_id] = count_common_tokens([cached_tokens, request.tokens[:-1]])
            llama_cpp.llama_memory_seq_rm(self._memory, episode_id, self._cached_counts[episode_id], -1)
        self._requests[episode_id], self._tokens[episode_id] = request, list(request.tokens)

    def wait_for_results(self) -> list[tuple[int, Completion]]:
        if not self._cached_counts:
            self._start_condition()
        results = []
        while not results:
            episode_ids = sorted(self._requests)
            for episode_id, token in zip(episode_ids, self._decode_tokens(episode_ids), strict=True):
                request, tokens = self._requests[episode_id], self._tokens[episode_id]
                tokens.append(token)
                generated_tokens = tokens[len(request.tokens) :]
                completion = self.template.check_stop_condition(
                    generated_tokens, request.max_tokens, request.stop_strings
                )
                if completion:
                    results.append((episode_id, completion))
                    del self._requests[episode_id]
        return results

    def _create_context(self, uses_flash: bool, is_unified: bool) -> None:
        if self._context:
            llama_cpp.llama_free(self._context)
        parameters = llama_cpp.llama_context_default_params()
        parameters.n_ctx, parameters.n_seq_max = MAX_SEQUENCE_LENGTH * self.max_batch_size, self.max_batch_size
        parameters.n_batch = MAX_BATCH_TOKENS
        parameters.n_threads = parameters.n_threads_batch = os.cpu_count()
        parameters.type_k = parameters.type_v = self._cache_type
        parameters.flash_attn_type, parameters.kv_unified = int(uses_flash), is_unified
        self._context = llama_cpp.llama_init_from_model(self._model, parameters)
        self._memory = llama_cpp.llama_get_memory(self._context)

    def _start_condition(self) -> None:
        """Set the control vector, and compute the prefix that all prompts share."""
        hidden_size = llama_cpp.llama_model_n_embd(self._model)
        if intervention := self._requests[0].intervention:
            layer = intervention.layer - 1  # llama.cpp adds to a block's output, and its table starts at block 1
            table = np.zeros((layer, hidden_size), np.float32)
            table[-1] = intervention.vector
            pointer = table.ctypes.data_as(ctypes.POINTER(ctypes.c_float))
            llama_cpp.llama_set_adapter_cvec(self._context, pointer, table.size, hidden_size, layer, layer)
        else:
            llama_cpp.llama_set_adapter_cvec(self._context, None, 0, hidden_size, -1, -1)
        first_prompt = self._tokens[0]
        self._tokens[0] = first_prompt[: count_common_tokens([tokens[:-1] for tokens in self._tokens.values()])]
        self._cached_counts[0] = 0
        self._decode_tokens([0])
        self._tokens[0] = first_prompt
        for episode_id in self._requests.keys() - {0}:
            llama_cpp.llama_memory_seq_cp(self._memory, 0, episode_id, -1, -1)
            self._cached_counts[episode_id] = self._cached_counts[0]

    def _decode_tokens(self, episode_ids: Sequence[int]) -> list[int]:
        """Compute the uncached tokens of `episode_ids`, and return the next token of each."""
        batch = self._batch
        batch.n_tokens = 0
        for episode_id in episode_ids:
            tokens = self._tokens[episode_id]
            for position in range(self._cached_counts[episode_id], len(tokens)):
                index = batch.n_tokens
                batch.token[index], batch.pos[index] = tokens[position], position
                batch.n_seq_id[index], batch.seq_id[index][0] = 1, episode_id
                batch.logits[index] = position == len(tokens) - 1
                batch.n_tokens += 1
            self._cached_counts[episode_id] = len(tokens)
        if status := llama_cpp.llama_decode(self._context, batch):
            raise RuntimeError(f"llama_decode returned {status}.")
        logits = np.ctypeslib.as_array(llama_cpp.llama_get_logits(self._context), (len(episode_ids), self._vocab_size))
        return logits.argmax(axis=1).tolist()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    add_peer_arguments(parser)
    parser.add_argument("--dtype", choices=CACHE_TYPES, default="float32")
    parser.add_argument("--convert", action="store_true", help="only write the GGUF file")
    args = parser.parse_args()
    study = WORKLOADS[args.workload].study
    model_directory = Path(hf_hub_download(study.model.id, "config.json", revision=study.model.revision)).parent
    gguf_path = Path(f"{args.dtype}.gguf")
    if args.convert:
        convert_to_gguf(model_directory, gguf_path, args.dtype)
    else:
        llama_cpp.llama_backend_init()
        chat_template = ChatTemplate(AutoTokenizer.from_pretrained(model_directory))
        print_peer_run(LlamaCppEngine(gguf_path, chat_template, args.dtype, study.items.n), args)
