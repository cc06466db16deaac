"""Loads a language model into each engine, from the files that the engine's own tools make."""

import ctypes
import json
import subprocess
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

CONTEXT = 1024
# Each layer's weights, as llama.cpp and transformers name them.
GGUF_NAMES = {
    "attn_norm": "input_layernorm",
    "attn_q": "self_attn.q_proj",
    "attn_k": "self_attn.k_proj",
    "attn_v": "self_attn.v_proj",
    "attn_output": "self_attn.o_proj",
    "ffn_norm": "post_attention_layernorm",
    "ffn_gate": "mlp.gate_proj",
    "ffn_up": "mlp.up_proj",
    "ffn_down": "mlp.down_proj",
}


@dataclass(frozen=True)
class Decoder:
    # Appends tokens to the context, and returns the likeliest next one.
    append: Callable[[Sequence[int]], int]
    truncate: Callable[[int], object]


def built_by_genai(source: Path, folder: Path, precision: str) -> Path:
    """The default file of onnxruntime-genai's builder."""
    path = folder / f"{source.name}-{precision}/model.onnx"
    if not path.exists():
        command: list[str | Path] = [sys.executable, "-m", "onnxruntime_genai.models.builder"]
        command += ["-i", source, "-o", path.parent, "-c", folder / "cache", "-p", precision]
        subprocess.run([*command, "-e", "cpu"], check=True, capture_output=True)
    return path


def write_gguf(source: Path, path: Path) -> None:
    """A Llama with tied embeddings, in fp32."""
    import gguf
    from safetensors.torch import load_file

    config = json.loads((source / "config.json").read_text())
    tokenizer = json.loads((source / "tokenizer.json").read_text())["model"]
    weights = load_file(source / "model.safetensors")
    writer = gguf.GGUFWriter(path, "llama")
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_freq_base(config["rope_theta"])
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(sorted(tokenizer["vocab"], key=tokenizer["vocab"].get))
    writer.add_token_merges(tokenizer["merges"])

    names = {"token_embd": "embed_tokens", "output_norm": "norm"}
    for layer in range(config["num_hidden_layers"]):
        names |= {f"blk.{layer}.{new}": f"layers.{layer}.{old}" for new, old in GGUF_NAMES.items()}
    half = config["hidden_size"] // config["num_attention_heads"] // 2
    for new, old in names.items():
        array = weights[f"model.{old}.weight"].float().numpy()
        if new.endswith(("attn_q", "attn_k")):  # It rotates neighbours, and not a head's halves.
            array = array.reshape(-1, 2, half, array.shape[1]).swapaxes(1, 2).reshape(array.shape)
        writer.add_tensor(f"{new}.weight", array)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def quantised_by_llama_cpp(source: Path, folder: Path) -> Path:
    """Every matrix is Q4_0, which is its fastest form of four bits."""
    import llama_cpp

    path = folder / f"{source.name}-q4_0.gguf"
    if not path.exists():
        exact = path.with_suffix(".fp32")
        write_gguf(source, exact)
        settings = llama_cpp.llama_model_quantize_default_params()
        settings.ftype, settings.pure = llama_cpp.LLAMA_FTYPE_MOSTLY_Q4_0, True
        if llama_cpp.llama_model_quantize(bytes(exact), bytes(path), ctypes.byref(settings)):
            raise SystemExit("error: llama.cpp did not quantise the model")
        exact.unlink()
    return path


def in_salicon(model: Any) -> Decoder:
    return Decoder(lambda new: int(model.run({"input_ids": [new]})[0].argmax()), model.truncate)


def in_genai(path: Path, threads: int) -> Decoder:
    import onnxruntime_genai as genai

    config = genai.Config(str(path.parent))
    options = {"session_options": {"intra_op_num_threads": threads}}
    config.overlay(json.dumps({"model": {"decoder": options}}))
    model = genai.Model(config)
    settings = genai.GeneratorParams(model)
    settings.set_search_options(max_length=CONTEXT)
    generator = genai.Generator(model, settings)

    def append(new: Sequence[int]) -> int:
        generator.append_tokens(np.array(new, np.int32))
        return int(generator.get_logits().argmax())

    return Decoder(append, generator.rewind_to)


def in_llama_cpp(path: Path, threads: int, flash_attention: bool) -> Decoder:
    import llama_cpp

    model = llama_cpp.Llama(
        str(path),
        n_ctx=CONTEXT,
        n_threads=threads,
        n_threads_batch=threads,
        flash_attn=flash_attention,
        verbose=False,
    )

    def append(new: Sequence[int]) -> int:
        model.eval(new)
        logits = llama_cpp.llama_get_logits_ith(model.ctx, -1)
        return int(np.ctypeslib.as_array(logits, [model.n_vocab()]).argmax())

    return Decoder(append, lambda length: setattr(model, "n_tokens", length))
