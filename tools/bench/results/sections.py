"""The sections of the page of results, in order: what each shows, and what measures it."""

from dataclasses import dataclass

ENGINES = ("onnxruntime", "openvino")


@dataclass(frozen=True)
class Benchmark:
    """A script in tools/bench that prints one table, and the packages that it compares with."""

    arguments: str
    peers: tuple[str, ...] = ("onnxruntime",)
    takes_exports: bool = True


@dataclass(frozen=True)
class Section:
    title: str
    about: str
    # Without one, the figures are copied into the record from what a test or a tool prints.
    benchmark: Benchmark | None = None


SECTIONS = {
    "speed": Section(
        "CPU speed",
        """Milliseconds in fp32 on two threads. The batch is 1, and 50 for the sentence CNN. Text
        models read 128 tokens. *Error* is the relative L2 distance from onnxruntime's result.
        `salgan`, `tracker` and `sentence` are this project's own workloads, and no mean counts
        them.""",
        Benchmark("cpu.py --rounds 5", ENGINES),
    ),
    "one-thread": Section(
        "On one thread",
        "The same models.",
        Benchmark("cpu.py --threads 1 --rounds 3", ENGINES),
    ),
    "batch": Section(
        "At batch 8",
        "The same models, on two threads.",
        Benchmark(
            "cpu.py resnet50 mobilenet_v2 vit bert minilm gpt2 salgan tracker --batch 8 --rounds 1",
            ENGINES,
        ),
    ),
    "untuned": Section(
        "Models that were not tuned on",
        """Milliseconds at batch 1, on two threads. They show whether a gain is general. `whisper`
        is the encoder of Whisper tiny, and `llama` has the shape of SmolLM2-135M.""",
        Benchmark(
            "cpu.py densenet efficientnet convnext swin resnet18 whisper llama --rounds 5", ENGINES
        ),
    ),
    "matmuls": Section(
        "Large matmuls",
        """A matmul with constant weights, beside a loop of nothing but FMAs, which gives the
        processor's peak. Both are in GFLOP/s.""",
        Benchmark("studies.py products", ()),
    ),
    "dynamic": Section(
        "Dynamic shapes",
        """Milliseconds for MiniLM from one library for batches of 1..32 and sequences of 1..512,
        and from a library for that one shape.""",
        Benchmark("studies.py dynamic", ENGINES),
    ),
    "int8": Section(
        "Int8",
        "Milliseconds. onnxruntime quantised the models, for each channel and with reduced range.",
        Benchmark("studies.py int8"),
    ),
    "quantizer": Section(
        "Quantised networks",
        """Milliseconds for pretrained networks from [`--quantize int8 --calibrate`](quantizing.md),
        and for the faster of the QDQ and QOperator files of onnxruntime's quantiser, with u8
        activations, a scale for each channel and reduced range. Both calibrate on 32 crops of five
        photographs. Errors are relative L2 distances from the logits in fp32, on 32 others.""",
        Benchmark("studies.py quantizer --rounds 10"),
    ),
    "language": Section(
        "Language models",
        """Tokens a second of SmolLM2-135M-Instruct with 4-bit weights, on two threads.
        onnxruntime-genai runs its builder's default file. llama.cpp is built for the processor, has
        Q4_0 throughout and a cache of fp16, and counts with or without flash attention, whichever
        is faster. The share is our weights and cache over what PyTorch sums in the same time.""",
        Benchmark("language.py speed --rounds 8", ("onnxruntime-genai", "llama-cpp-python")),
    ),
    "slots": Section(
        "Several sequences",
        """Tokens a second of the builder's int4 file of SmolLM2-135M-Instruct, on two threads, for
        one sequence and for four of different lengths.""",
        Benchmark("language.py slots --rounds 8"),
    ),
    "divergence": Section(
        "Quantised language models",
        """The mean KL divergence of SmolLM2-135M-Instruct's next token from that in fp32, on four
        texts of 512 tokens from Python's manual. Four others are the samples of `--calibrate`.""",
        Benchmark("language.py divergence", ("onnxruntime", "onnxruntime-genai")),
    ),
    "bf16": Section(
        "bf16",
        "Milliseconds for BERT-base with `--precision bf16`, and without.",
        Benchmark("studies.py bf16", ()),
    ),
    "decoding": Section(
        "Decoding",
        "Pretrained GPT-2 in fp32 continues 8 tokens by 32. It is bound by reading its weights.",
        Benchmark("studies.py decoding"),
    ),
    "calls": Section(
        "Calls from Python",
        "Microseconds for a Relu of 4 x 16 elements, from arrays to a new array.",
        Benchmark("studies.py calls"),
    ),
    "loading": Section(
        "Time to the first result",
        "Milliseconds in a new process, from opening the file, which is in the page cache.",
        Benchmark("studies.py loading --rounds 3"),
    ),
    "compiling": Section(
        "Compile time",
        "Seconds from the ONNX file to machine code, once each. IREE's time includes its import.",
        Benchmark("studies.py compiling", ("iree-base-compiler",)),
    ),
    "training": Section(
        "Training",
        """One step in fp32 on two threads. DistilBERT has 8 x 64 tokens, and a Llama of 40 million
        weights 2 x 256. Both are compiled for open shapes, and take AdamW, which PyTorch fuses.
        LoRA has rank 8, on queries and values. `resnet18` is at batch 32, with batch normalisation
        training, and SGD with momentum. `sentence` is a CNN at batch 50, with no dropout, Adadelta
        and `--max-norm`. `tracker` is recurrent, at batch 32, with RMSProp and clipping. Three
        steps must first give PyTorch's losses. Memory is how far a new process's peak rises from
        after its imports to after three steps, and PyTorch's is the lesser of its two.""",
        Benchmark("training.py --rounds 3", ("torch",), takes_exports=False),
    ),
    "memory": Section(
        "Process memory",
        """MiB resident in a Python process that loads one model and runs it three times on two
        threads, with no limit set. onnxruntime has its default options.""",
        Benchmark("memory.py"),
    ),
    "memory-limit": Section(
        "Inference under a memory limit",
        "SalGAN's generator at batch 8, on two threads.",
    ),
    "training-limit": Section(
        "Training under a memory limit",
        """MiB for a step at batch 32 in fp32. SalGAN's adversarial steps are two entries of one
        library. The tracker carries a history of 195 MiB that its loss does not read. The peak is
        that of a Python process that takes one step on two threads. The CUDA libraries are
        compiled for sm_80, and not run.""",
    ),
    "training-limit-time": Section(
        "What that limit costs",
        """Seconds for SalGAN's adversarial steps at batch 32 on two threads, from a library with
        `--memory-limit 768MiB` and from one with none. Their steps are interleaved.""",
        Benchmark("training_limit.py", (), takes_exports=False),
    ),
    "cliffs": Section(
        "Cliffs on the CPU",
        """Our time over onnxruntime's on one thread, for the slowest of the
        [single operators](performance.md#cliffs).""",
    ),
    "cliff-floors": Section(
        "Cliffs on CUDA",
        """The [single operators](performance.md#cliffs) whose floor on an H100 is over five
        rooflines and 20 µs, from the simulator's counts. A floor is not a time.""",
    ),
    "cuda": Section(
        "CUDA counts",
        """The [simulator's counts](simulator.md#counters) at batch 1 with `--precision fp16`, on
        seeded weights. Text models read 128 tokens. Errors are against onnxruntime in fp32. Bytes
        moved are sectors with no cache modelled, and not traffic to DRAM. Every lane requests a
        broadcast value, such as a bias, which is moved once, so a share can pass 100%. FLOPs
        include the padding of tiles.""",
    ),
    "cuda-training": Section(
        "CUDA counts for training",
        """One step of SGD at batch 4, on images of 64 x 64 for ResNet-18 and 16 x 16 for SalGAN's
        generator.""",
    ),
    "cutlass": Section(
        "CUDA counts beside CUTLASS",
        """Our counts over those of CUTLASS's sm_80 fp16 GEMM, whose tile is fixed at 64 x 64 x 32
        with three stages. Ours has the tile that the cost model chooses. Instructions are those of
        PTX.""",
    ),
    "cutlass-hopper": Section(
        "Hopper's counts beside CUTLASS",
        """Our counts over those of CUTLASS's persistent sm_90a GEMM. Ours is pinned to the same
        tile, cluster and schedule, with whole tiles. Convolutions are given as their matmuls.
        Instructions are those of PTX.""",
    ),
    "floors": Section(
        "CUDA floors",
        """[Floors](cuda.md#floors) on an H100 SXM, over the times that NVIDIA's
        ai-dynamo/aiconfigurator publishes for it. A floor is not a time: a ratio under 1 says only
        that the kernel could win. *Cold* charges DRAM for every read, and adds each launch to
        its kernel. Our rows are evenly spaced in order of published time, among matmuls with M of
        128 or more and attention with 512 tokens or more. CUTLASS's are all the bf16 rows of 128
        GFLOP or more, with a tile of 128 x 256 in clusters of 2.""",
    ),
    "cost-model": Section(
        "The CUDA cost model",
        """The relative error of the [cost model](cuda.md#the-cost-model)'s best candidate against
        published times of NVIDIA's libraries, on the rows that it was not fitted to.""",
    ),
    "tuning": Section(
        "Tuning on the CPU",
        """[`saliconc tune`](tuning.md) in fp32 on two threads, and then the tuned library
        interleaved with the untuned one.""",
        Benchmark("studies.py tuning", ()),
    ),
    "conformance": Section(
        "Conformance",
        "ONNX's own suite. [Operators](operators.md#conformance) says why the other cases fail.",
    ),
    "errors": Section(
        "Errors of whole models",
        """The largest relative L2 error among each group of [models](models.md) in fp32, and in
        fp16 where that is tested.""",
    ),
    "simulator": Section(
        "The simulator's own speed",
        "CUTLASS's GEMMs at 1024 x 1024 x 1024, with hazards ignored.",
    ),
}
