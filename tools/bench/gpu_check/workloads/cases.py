"""The whole models that are checked and timed. `subjects` builds them."""

from dataclasses import dataclass

# Those of model_zoo.models, which need torchvision and run only if they are named.
REFERENCE_MODELS = (
    *("resnet50_untrained", "resnet18_untrained", "mobilenet_v2"),
    *("generator", "discriminator", "sentence"),
)
# Each one's precisions, in order of value. A quantised model is compared with PyTorch in fp16.
MODELS = {
    "resnet50": ("fp16", "tf32"),
    "bert": ("fp16", "tf32"),
    "gpt2_decoding": ("fp16",),
    "vit": ("fp16",),
    "resnet18_training": ("bf16",),
    "bert_dynamic": ("fp16",),
    "resnet50_cudnn": ("fp16",),
    "resnet50_int8": ("fp16",),
    "gpt2_int4_decoding": ("fp16",),
}
PRECISIONS = ("fp16", "bf16", "tf32", "fp32")
BATCHES = (1, 32)


@dataclass(frozen=True)
class Case:
    model: str
    precision: str
    batch: int

    def __str__(self) -> str:
        return f"{self.model} {self.precision} batch {self.batch}"
