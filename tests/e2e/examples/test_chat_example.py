"""The chat program in C++, built as examples/README.md says."""

import subprocess
import sys
from pathlib import Path

import pytest
from huggingface_hub import snapshot_download

from bench.language_engines import built_by_genai
from salicon import cmake_prefix
from support import compile_model

pytestmark = pytest.mark.slow

SMOL = "HuggingFaceTB/SmolLM2-135M-Instruct"
EXAMPLE = Path(__file__).resolve().parents[3] / "examples/chat"


def build_chat(folder):
    prefix, build = folder / "prefix", folder / "chat"
    settings = [f"-DCMAKE_PREFIX_PATH={prefix}", f"-DPython_EXECUTABLE={sys.executable}"]
    subprocess.run(["cmake", "--install", cmake_prefix(), "--prefix", prefix], check=True)
    subprocess.run(["cmake", "-S", EXAMPLE, "-B", build, *settings], check=True)
    subprocess.run(["cmake", "--build", build], check=True)
    return build / "chat"


def test_smollm2_chats_from_cpp(tmp_path, monkeypatch):
    monkeypatch.setenv("ORT_DISABLE_TELEMETRY", "1")
    source = snapshot_download(
        SMOL, allow_patterns=["config.json", "*token*.json", "*.safetensors"]
    )
    exported = built_by_genai(Path(source), tmp_path, "int4")
    model = compile_model(exported, "cpu", "--decoder=2048")
    command = [build_chat(tmp_path), model.path, exported.parent]

    def answers(questions, *flags, tokens=24):
        arguments = [*command, *flags, f"--tokens={tokens}"]
        return subprocess.check_output(arguments, input=questions, encoding="utf-8")

    questions = "What is the capital of France?\nAnd of Italy?\n"
    greedy = answers(questions, "--temperature=0")
    assert 0 <= greedy.find("Paris") < greedy.find("Rome"), greedy
    assert answers(questions, "--temperature=2", "--top-p=0") == greedy

    stories = [answers("Tell a story.\n", f"--seed={seed}") for seed in (1, 1, 2)]
    assert stories[0] == stories[1] != stories[2]

    # Tokens drawn almost evenly include parts of characters, and the output is decoded strictly.
    noise = answers("Hello.\n", "--temperature=100", "--top-p=1", "--seed=1", tokens=1000)
    assert not noise.isascii()
