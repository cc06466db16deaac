"""ONNX's own suite. What is not listed here must pass, and what is listed must fail as it says."""

import re
from dataclasses import dataclass

import pytest

from bench.gpu_check.workloads import onnx_cases
from support import conformance, has_gpu


@dataclass(frozen=True)
class Failures:
    reason: str
    message: str
    cases: str
    targets: tuple[str, ...] = ("cpu", "cuda")

    @property
    def names(self):
        return [f"test_{name}" for name in self.cases.split()]


MISMATCH = "Not equal to tolerance"
KNOWN = [
    Failures(
        "A library takes and returns no strings.",
        "string.*only numeric tensors",
        """ai_onnx_ml_label_encoder_string_int ai_onnx_ml_label_encoder_string_int_no_default
        ai_onnx_ml_label_encoder_tensor_mapping ai_onnx_ml_label_encoder_tensor_value_only_mapping
        equal_string equal_string_broadcast regex_full_match_basic regex_full_match_email_domain
        regex_full_match_empty string_concat string_concat_broadcasting string_concat_empty_string
        string_concat_utf8 string_concat_zero_dimensional string_split_basic
        string_split_consecutive_delimiters string_split_empty_string_delimiter
        string_split_empty_tensor string_split_maxsplit string_split_no_delimiter
        strnorm_model_monday_casesensintive_lower strnorm_model_monday_casesensintive_nochangecase
        strnorm_model_monday_casesensintive_upper strnorm_model_monday_empty_output
        strnorm_model_monday_insensintive_upper_twodim strnorm_model_nostopwords_nochangecase
        strnormalizer_export_monday_casesensintive_lower
        strnormalizer_export_monday_casesensintive_nochangecase
        strnormalizer_export_monday_casesensintive_upper strnormalizer_export_monday_empty_output
        strnormalizer_export_monday_insensintive_upper_twodim
        strnormalizer_nostopwords_nochangecase""",
    ),
    Failures(
        "A library takes and returns no sequences or optionals.",
        "(sequence|optional), and a library takes",
        """identity_opt identity_sequence if_opt if_seq loop13_seq loop16_seq_none
        optional_get_element_optional_sequence optional_get_element_optional_tensor
        optional_get_element_sequence optional_has_element_empty_optional_input
        optional_has_element_optional_input optional_has_element_tensor_input
        sequence_insert_at_back sequence_insert_at_front sequence_map_add_1_sequence_1_tensor
        sequence_map_add_1_sequence_1_tensor_expanded sequence_map_add_2_sequences
        sequence_map_add_2_sequences_expanded sequence_map_extract_shapes
        sequence_map_extract_shapes_expanded sequence_map_identity_1_sequence
        sequence_map_identity_1_sequence_1_tensor
        sequence_map_identity_1_sequence_1_tensor_expanded
        sequence_map_identity_1_sequence_expanded sequence_map_identity_2_sequences
        sequence_map_identity_2_sequences_expanded split_to_sequence_1 split_to_sequence_2
        split_to_sequence_nokeepdims""",
    ),
    Failures(
        "Decoding image files is not numeric work.",
        "not supported ImageDecoder",
        """image_decoder_decode_bmp_rgb image_decoder_decode_jpeg2k_rgb
        image_decoder_decode_jpeg_bgr image_decoder_decode_jpeg_grayscale
        image_decoder_decode_jpeg_rgb image_decoder_decode_png_rgb image_decoder_decode_pnm_rgb
        image_decoder_decode_tiff_rgb image_decoder_decode_webp_rgb""",
    ),
    Failures(
        "The expected outputs are those of NumPy's random generator.",
        MISMATCH,
        """bernoulli bernoulli_double bernoulli_double_expanded bernoulli_expanded bernoulli_seed
        bernoulli_seed_expanded training_dropout training_dropout_default
        training_dropout_default_mask training_dropout_mask""",
    ),
    Failures(
        "The operator is not imported: gradients come from --gradients and --train.",
        "not supported ai.onnx.preview.training.Gradient",
        """gradient_of_add gradient_of_add_and_mul""",
    ),
    Failures(
        "An exact 0 is expected as 1.9e-7, the reference's own rounding error.",
        MISMATCH,
        """dft_inverse dft_inverse_opset19""",
    ),
    Failures(
        "Cast leaves a float that is out of an integer's range undefined. We keep the low bits.",
        MISMATCH,
        " ".join(
            form.format(f"FLOAT{wide}_to_{narrow}")
            for form in ("cast_{}", "castlike_{}", "castlike_{}_expanded")
            for wide in ("", "16")
            for narrow in ("INT2", "UINT2", "INT4", "UINT4")
        ),
    ),
    Failures(
        "What ceil_mode adds is not padding, and does not count, as in PyTorch and onnxruntime.",
        MISMATCH,
        """averagepool_3d_dilations_large_count_include_pad_is_1_ceil_mode_is_True""",
    ),
    Failures(
        "The reference rounds each step to fp16, and is further than we are from the exact result.",
        MISMATCH,
        """attention_4d_causal_fp16_expanded""",
    ),
    Failures(
        "The same: the exact result is within 5.8e-4 of ours, and up to 9.4e-4 from the expected.",
        MISMATCH,
        """attention_4d_causal_fp16 attention_4d_fp16""",
        targets=("cuda",),
    ),
]

# The inputs that decide a shape or an axis, by the suite's names for them. Any other input that had
# to be frozen would let constant folding pass a case in the kernels' place.
FREEZABLE = """axes axis block_shape count delta depth dft_length frame_length frame_step
    image_shape limit new_shape num_mel_bins output_shape pads scales shape size sizes start steps
    trip_count"""
# Some cases call such an input x or y.
FREEZABLE_IN = {"x": "constantofshape|window", "y": "tile"}


def surprises_in(name, target, outcome):
    known = next((each for each in KNOWN if name in each.names and target in each.targets), None)
    if known and not outcome.failure:
        yield f"passes, but is listed: {known.reason}"
    elif outcome.failure and not (known and re.search(known.message, outcome.failure)):
        yield outcome.failure[:400]
    for frozen in outcome.frozen:
        if frozen not in FREEZABLE.split() and not re.search(FREEZABLE_IN.get(frozen, "^$"), name):
            yield f"input '{frozen}' was frozen"


def check(names, target, capsys, *flags):
    outcomes = conformance.run(names, target, bool(flags) or not has_gpu(), flags)
    with capsys.disabled():
        print(f"\n{target}: {conformance.summarise(outcomes)}")
    found = [
        f"{name}: {each}" for name in names for each in surprises_in(name, target, outcomes[name])
    ]
    assert not found, "\n".join(found)


def test_each_listed_case_is_in_the_suite_once():
    listed = [name for each in KNOWN for name in each.names]
    assert sorted(listed) == sorted(conformance.cases().keys() & listed)


def test_every_case_on_the_cpu(capsys):
    check(list(conformance.cases()), "cpu", capsys)


def test_a_case_of_every_operator_on_cuda(cuda, capsys):
    failing = {name for each in KNOWN for name in each.names}
    passing = (case for name, case in conformance.cases().items() if name not in failing)
    check([case.name for case in onnx_cases.plainest(passing)], cuda, capsys)


@pytest.mark.slow
def test_every_case_on_cuda(cuda, capsys):
    check(list(conformance.cases()), cuda, capsys)


@pytest.mark.slow
def test_every_case_on_a_simulated_hopper(cuda, capsys):
    check(list(conformance.cases()), cuda, capsys, "--arch=sm_90a")
