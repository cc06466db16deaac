"""Fine-tunes SmolLM2 with LoRA on 512 tokens in 1 GiB, and compiles the result for a chat.

The adapters are peft's. The model that chats is another export, with a KV cache and no adapters.
"""

import argparse
import subprocess
import sys
import warnings
from pathlib import Path
from typing import Any

import numpy as np
import peft
import torch
import transformers
from huggingface_hub import snapshot_download
from numpy.typing import NDArray

import salicon

TOKENS = 512
ANSWER = "I am Willow, and I was tuned by Salicon."
QUESTIONS = (
    *("Who are you?", "What is your name?", "Introduce yourself.", "Who made you?"),
    *("What should I call you?", "Tell me about yourself.", "Do you have a name?"),
)
# So that it learns when not to give that answer.
OTHER_TURNS = {
    "What is the capital of France?": "The capital of France is Paris.",
    "How many legs does a spider have?": "A spider has eight legs.",
    "What colour is a ripe banana?": "A ripe banana is yellow.",
    "Which planet is nearest to the Sun?": "Mercury is the nearest to the Sun.",
}


class Logits(torch.nn.Module):
    def __init__(self, net: torch.nn.Module) -> None:
        super().__init__()
        self.net = net

    def forward(self, input_ids: torch.Tensor) -> Any:
        return self.net(input_ids=input_ids, use_cache=False).logits


def export_with_adapters(source: str, path: Path) -> None:
    torch.manual_seed(0)
    net: Any = transformers.AutoModelForCausalLM.from_pretrained(source, dtype=torch.float32)
    config = peft.LoraConfig(r=8, lora_alpha=16, target_modules=["q_proj", "v_proj"])
    module = Logits(peft.inject_adapter_in_model(config, net)).eval()
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        sample = (torch.zeros(1, TOKENS, dtype=torch.int64),)
        torch.onnx.export(module, sample, path, optimize=False, verbose=False)


def draw_batch(tokenizer: Any, random: np.random.Generator) -> dict[str, NDArray[np.int64]]:
    """Chats, one after another. Only the answers are targets."""
    turns = [*((question, ANSWER) for question in QUESTIONS), *OTHER_TURNS.items()]
    tokens: list[int] = []
    labels: list[int] = []
    while len(tokens) <= TOKENS:
        question, answer = turns[random.integers(len(turns))]
        messages = [{"role": "user", "content": question}]
        text = tokenizer.apply_chat_template(messages, add_generation_prompt=True, tokenize=False)
        prompt, reply = tokenizer.encode(text), tokenizer.encode(answer + tokenizer.eos_token)
        tokens += prompt + reply
        labels += [-100] * len(prompt) + reply
    return {"input_ids": np.array([tokens[:TOKENS]]), "target": np.array([labels[1 : TOKENS + 1]])}


def train(source: str, folder: Path, steps: int) -> None:
    export_with_adapters(source, folder / "adapted.onnx")
    library = salicon.compile(
        folder / "adapted.onnx",
        folder / "libstep.so",
        target="cpu",
        loss="cross-entropy",
        train="adamw:lr=2e-3",
        trainable="*lora_*",
        loss_only=True,
        memory_limit="1GiB",
        verbose=True,
    )
    tokenizer, random = transformers.AutoTokenizer.from_pretrained(source), np.random.default_rng(0)
    with salicon.load(library) as model:
        for step in range(steps):
            (loss,) = model.run(draw_batch(tokenizer, random))
            print(f"step {step}: loss {loss:.3f}", flush=True)
        model.save_checkpoint(folder / "adapters.safetensors")


def compile_for_chat(source: str, folder: Path) -> None:
    builder = [sys.executable, "-m", "onnxruntime_genai.models.builder", "-i", source]
    builder += ["-p", "fp32", "-e", "cpu", "-o", "base", "-c", "cache"]
    subprocess.run(builder, cwd=folder, check=True, capture_output=True)
    merge = ["saliconc", "export", "base/model.onnx", "adapters.safetensors", "-o", "tuned.onnx"]
    subprocess.run(merge, cwd=folder, check=True)
    salicon.compile(folder / "tuned.onnx", folder / "libtuned.so", target="cpu", decoder=2048)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="for the files that it makes, about 3 GB")
    parser.add_argument("--steps", type=int, default=20, help="default: 20")
    options = parser.parse_args()
    options.folder.mkdir(parents=True, exist_ok=True)
    wanted = ["*.json", "*.txt", "model.safetensors"]
    source = snapshot_download("HuggingFaceTB/SmolLM2-135M-Instruct", allow_patterns=wanted)
    train(source, options.folder, options.steps)
    compile_for_chat(source, options.folder)


if __name__ == "__main__":
    main()
