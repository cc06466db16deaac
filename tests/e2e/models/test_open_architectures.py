"""Architectures as a new user would bring them: small, untrained, with open dimensions, from both
of PyTorch's exporters, and with no simplifier in between. `pytest -rP` shows the errors."""

from functools import partial

import onnx
import pytest
import torch
import transformers
from torch import nn
from torchvision.models import detection, optical_flow

from e2e.exports import Network, export
from support import compile_model, require_nvcc

SMALL = {"hidden_size": 48, "num_hidden_layers": 2, "num_attention_heads": 4}
TEXT = SMALL | {"vocab_size": 100, "intermediate_size": 80}
DECODER = TEXT | {"use_cache": False, "pad_token_id": 0, "bos_token_id": 1, "eos_token_id": 2}
BOUNDS = {"batch": "1..4", "tokens": "1..40", "answer": "1..9", "samples": "400..2000"}
BOUNDS |= {"height": "16..64", "width": "16..64", "nodes": "1..30", "edges": "0..100"}


@torch.no_grad()
def randomised(module):
    """Stock biases are 0, scales 1 and weights tiny, which would hide one that was dropped."""
    for name, tensor in module.state_dict().items():
        if name.endswith("running_var") or (tensor.ndim == 1 and bool((tensor == 1).all())):
            tensor.uniform_(0.5, 1.5)
    for name, parameter in module.named_parameters():
        if parameter.ndim > 1 and not name.endswith("A_log"):
            parameter.normal_(0, parameter[0].numel() ** -0.5)
        elif not parameter.any():
            parameter.normal_(0, 0.2)
    return module


def build(name, kind=None, attention=None, **settings):
    config = transformers.AutoConfig.for_model(name, **settings)
    kind = kind or transformers.AutoModel
    return randomised(kind.from_config(config, attn_implementation=attention))


def sentences(batch, tokens):
    lengths = torch.randint(1, tokens + 1, (batch, 1))
    lengths[0] = tokens
    mask = (torch.arange(tokens) < lengths).long()
    return {"input_ids": torch.randint(3, 99, (batch, tokens)) * mask, "attention_mask": mask}


TEXT_AXES = {name: {0: "batch", 1: "tokens"} for name in ("input_ids", "attention_mask")}


def on_text(module, output="last_hidden_state", **options):
    samples = [sentences(2, 11), sentences(4, 40), sentences(1, 1)]
    return Network(module, samples, TEXT_AXES, (output,), **options)


def language_model(name, attention=None, opset=18, **settings):
    module = build(name, transformers.AutoModelForCausalLM, attention, **DECODER | settings)
    return on_text(module, "logits", opset=opset)


def on_images(module, *sizes, output="last_hidden_state"):
    """The height and the width are open if they differ among the (batch, height, width) sizes."""
    samples = [{"pixel_values": torch.randn(batch, 3, *sides)} for batch, *sides in sizes]
    axes = {2: "height", 3: "width"} if len({size[1:] for size in sizes}) > 1 else {}
    return Network(module, samples, {"pixel_values": {0: "batch"} | axes}, (output,))


def llama():
    return language_model("llama", num_key_value_heads=2)


def qwen3_in_opset_23():
    """The exporter's RotaryEmbedding nodes are valid only for a batch of one."""
    network = language_model("qwen3", opset=23, num_key_value_heads=1, head_dim=16)
    network.samples = [sentences(1, tokens) for tokens in (11, 40, 1)]
    network.axes = {name: {1: "tokens"} for name in TEXT_AXES}
    return network


def gemma2():
    sizes = {"num_key_value_heads": 2, "head_dim": 16, "query_pre_attn_scalar": 16}
    return language_model("gemma2", "eager", sliding_window=5, attn_logit_softcapping=2.0, **sizes)


def gpt_neox():
    return language_model("gpt_neox", hidden_size=64)


def bloom():
    return language_model("bloom")


def mixtral():
    experts = {"num_local_experts": 3, "num_experts_per_tok": 2, "num_key_value_heads": 2}
    return language_model("mixtral", **experts, experts_implementation="batched_mm")


def mamba():
    """Exporters unroll its recurrence, so the length is fixed."""
    module = build("mamba", transformers.AutoModelForCausalLM, **DECODER, state_size=4)
    samples = [sentences(batch, 6) for batch in (2, 3)]
    return Network(module, samples, {name: {0: "batch"} for name in TEXT_AXES}, ("logits",))


def deberta_v2():
    relative = {"relative_attention": True, "position_buckets": 8, "pos_att_type": ["p2c", "c2p"]}
    return on_text(build("deberta-v2", **TEXT, **relative, position_biased_input=False))


def mpnet():
    return on_text(build("mpnet", **TEXT))


def t5():
    module = build("t5", transformers.AutoModelForSeq2SeqLM, "eager", **DECODER, d_kv=8, d_ff=64)
    samples = [
        sentences(batch, tokens) | {"decoder_input_ids": torch.randint(100, (batch, answer))}
        for batch, tokens, answer in [(2, 11, 5), (3, 40, 9), (1, 2, 1)]
    ]
    axes = TEXT_AXES | {"decoder_input_ids": {0: "batch", 1: "answer"}}
    return Network(module, samples, axes, ("logits",))


def clip():
    vision = SMALL | {"intermediate_size": 64, "image_size": 32, "patch_size": 8}
    module = build("clip", text_config=DECODER, vision_config=vision, projection_dim=16)
    samples = [
        sentences(*size) | {"pixel_values": torch.randn(3, 3, 32, 32)} for size in [(2, 11), (4, 7)]
    ]
    return Network(module, samples, TEXT_AXES, ("logits_per_image", "text_embeds"))


def swin():
    stages = {"depths": [2, 2], "num_heads": [2, 4], "embed_dim": 16, "window_size": 4}
    return on_images(
        build("swin", attention="eager", image_size=48, patch_size=4, **stages),
        (2, 48, 48),
        (3, 48, 48),
    )


def segformer():
    stages = {"num_encoder_blocks": 2, "depths": [1, 1], "hidden_sizes": [16, 32]}
    stages |= {"sr_ratios": [2, 1], "num_attention_heads": [1, 2], "decoder_hidden_size": 24}
    module = build("segformer", transformers.AutoModelForSemanticSegmentation, **stages)
    return on_images(module, (2, 32, 48), (1, 64, 40), (3, 16, 16), output="logits")


def dinov2():
    module = build("dinov2", **SMALL, image_size=32, patch_size=8)
    return on_images(module, (2, 48, 40), (1, 24, 64))


def rt_detr():
    stages = {"hidden_sizes": [16, 16, 24, 32], "depths": [1] * 4, "embedding_size": 16}
    backbone = transformers.RTDetrResNetConfig(**stages, layer_type="basic", out_indices=[2, 3, 4])
    encoder = {"encoder_in_channels": [16, 24, 32], "encoder_hidden_dim": 32, "encoder_ffn_dim": 32}
    decoder = {"decoder_in_channels": [32] * 3, "d_model": 32, "decoder_ffn_dim": 32}
    settings = encoder | decoder | {"decoder_layers": 1, "num_queries": 7, "num_labels": 5}
    kind = transformers.AutoModelForObjectDetection
    module = build("rt_detr", kind, backbone_config=backbone, **settings)
    # If the image faded on its way, the scores that choose the queries would all but tie.
    for layer in module.modules():
        if isinstance(layer, nn.BatchNorm2d):
            layer.weight.data.uniform_(0.5, 1.5)
    return on_images(module, (2, 64, 64), (1, 64, 64), output="pred_boxes")


def raft():
    module = optical_flow.raft_small()
    module.register_forward_hook(lambda _, frames, flows: flows[-1])
    module.forward = partial(module.forward, num_flow_updates=2)
    return Network(module, [{name: torch.randn(1, 3, 128, 128) for name in ("image1", "image2")}])


def mask_rcnn():
    sizes = {"min_size": 64, "max_size": 96, "rpn_post_nms_top_n_test": 20, "num_classes": 3}
    backbone = nn.Sequential(nn.Conv2d(3, 16, 5, 4), nn.ReLU(), nn.Conv2d(16, 16, 3, 2))
    backbone.out_channels = 16
    anchors = detection.rpn.AnchorGenerator([[16, 32]], [[0.5, 1.0]])
    module = detection.MaskRCNN(backbone, rpn_anchor_generator=anchors, **sizes)
    module.register_forward_hook(lambda _, images, found: (found[0]["boxes"], found[0]["masks"]))
    samples = [{"images": torch.rand(1, 3, 48, 64)} for _ in range(2)]
    return Network(randomised(module), samples)


def encodec():
    sizes = {"hidden_size": 16, "num_filters": 4, "upsampling_ratios": [4, 2], "codebook_size": 64}
    module = build("encodec", **sizes, target_bandwidths=[40.0])
    for name, buffer in module.named_buffers():
        if name.endswith("embed"):
            buffer.normal_(0, 0.3)
    samples = [{"input_values": torch.randn(size)} for size in [(2, 1, 800), (1, 1, 480)]]
    return Network(module, samples, {"input_values": {0: "batch", 2: "samples"}}, ("audio_values",))


def wav2vec2():
    convolutions = {"conv_dim": [16] * 3, "conv_stride": [5, 2, 2], "conv_kernel": [10, 3, 3]}
    positions = {"num_conv_pos_embeddings": 16, "num_conv_pos_embedding_groups": 4}
    module = build("wav2vec2", transformers.AutoModelForCTC, **TEXT, **convolutions, **positions)
    samples = [{"input_values": torch.randn(size)} for size in [(2, 800), (1, 1999), (3, 400)]]
    return Network(module, samples, {"input_values": {0: "batch", 1: "samples"}}, ("logits",))


def torch_transformer():
    module = randomised(nn.Transformer(32, 4, 1, 1, 48, activation="gelu", batch_first=True))
    sample = {"src": torch.randn(2, 9, 32), "tgt": torch.randn(2, 6, 32)}
    sample["src_key_padding_mask"] = torch.arange(9) >= torch.tensor([[9], [4]])
    return Network(module, [sample])


class Tagger(nn.Module):
    def __init__(self):
        super().__init__()
        self.embedding = nn.Embedding(100, 16)
        self.lstm = nn.LSTM(16, 24, 2, batch_first=True, bidirectional=True)
        self.gru = nn.GRU(48, 10, batch_first=True)

    def forward(self, input_ids):
        return self.gru(self.lstm(self.embedding(input_ids))[0])[0].log_softmax(-1)


def recurrent_tagger():
    samples = [{"input_ids": torch.randint(100, (batch, 12))} for batch in (2, 4)]
    return Network(Tagger(), samples, {"input_ids": {0: "batch"}})


class GraphAttention(nn.Module):
    def __init__(self):
        super().__init__()
        self.message, self.score = nn.Linear(12, 20), nn.Linear(40, 1)

    def forward(self, features, edges):
        messages = self.message(features)
        ends = torch.cat([messages[edges[0]], messages[edges[1]]], dim=1)
        weights = nn.functional.leaky_relu(self.score(ends)).exp()
        receivers = edges[1, :, None]
        totals = torch.ones_like(messages[:, :1]).scatter_add(0, receivers, weights)
        sums = messages.scatter_add(0, receivers.expand(-1, 20), weights * ends[:, :20])
        return nn.functional.elu(sums / totals)


def graph_attention():
    samples = [
        {"features": torch.randn(nodes, 12), "edges": torch.randint(nodes, (2, edges))}
        for nodes, edges in [(7, 25), (30, 100), (3, 0)]
    ]
    return Network(GraphAttention(), samples, {"features": {0: "nodes"}, "edges": {1: "edges"}})


BOTH = ("torchscript", "dynamo")
# The exporters that can write each one. The first one's file is also run on CUDA.
# T5 and Swin use eager attention, since dynamo fails on a view after scaled_dot_product_attention.
ARCHITECTURES = {
    llama: BOTH[::-1],
    qwen3_in_opset_23: ("dynamo",),  # It gives RotaryEmbedding tables for a batch of one only.
    gemma2: BOTH,
    gpt_neox: BOTH,
    bloom: BOTH[::-1],
    mixtral: BOTH,
    mamba: ("dynamo",),  # TorchScript writes an invalid Tile.
    deberta_v2: BOTH,
    mpnet: BOTH[::-1],
    t5: BOTH,
    clip: BOTH[::-1],
    swin: BOTH,
    segformer: BOTH[::-1],
    dinov2: BOTH,
    rt_detr: ("torchscript",),
    raft: ("torchscript",),
    mask_rcnn: ("torchscript",),
    encodec: ("torchscript",),  # Dynamo fails on a guard that depends on data.
    wav2vec2: BOTH[::-1],
    torch_transformer: BOTH,
    recurrent_tagger: BOTH,
    graph_attention: BOTH[::-1],
}
# Sizes that depend on data, by the names that saliconc asks for: here, of a box and its margins.
COMPUTED = {mask_rcnn: ("h.3", "w.3", "y_0", "1202")}
CASES = [
    pytest.param(
        recipe,
        exporter,
        target,
        id=f"{recipe.__name__}-{exporter}-{target}",
        marks=[] if (recipe, exporter) == (gpt_neox, "torchscript") else pytest.mark.slow,
    )
    for recipe, exporters in ARCHITECTURES.items()
    for exporter in exporters
    for target in (["cpu", "cuda"] if exporter == exporters[0] else ["cpu"])
]


def open_dimensions(path):
    inputs = onnx.load(path, load_external_data=False).graph.input
    return {axis.dim_param for each in inputs for axis in each.type.tensor_type.shape.dim} - {""}


@pytest.mark.parametrize(("recipe", "exporter", "target_name"), CASES)
def test_architecture_matches_pytorch(recipe, exporter, target_name):
    if target_name == "cuda":
        require_nvcc()
    exported = export(recipe, exporter)
    flags = [f"--dim={name}={BOUNDS[name]}" for name in open_dimensions(exported.path)]
    flags += [f"--dim={name}=-100..100" for name in COMPUTED.get(recipe, ())]
    with compile_model(exported.path, target_name, *flags) as model:
        error = exported.error_of(model.run)
    print(f"{recipe.__name__} by {exporter} on {target_name}: error {error:.1e}")
    assert error < 1e-4
