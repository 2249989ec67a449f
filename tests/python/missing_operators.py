"""What onnxruntime's registry has and ortlite lacks, and why. docs/operators.md lists it."""

from collections.abc import Collection

from onnxruntime.capi._pybind_state import get_all_operator_schema, get_all_opkernel_def

Operator = tuple[str, str]  # Its domain and its name.

MICROSOFT = "com.microsoft"

# For all operators of a domain.
DOMAINS = {
    "com.microsoft.nchwc": (
        "onnxruntime writes them when it saves a model that it has optimized for one processor. Use the original model"
    ),
    "com.ms.internal.nhwc": (
        "onnxruntime writes them while it fits a model to a provider that wants channels last. Use the original model"
    ),
}

# By domain and reason. Unless a reason says so, onnxruntime has no kernel for the CPU either.
REASONS = {
    "": {
        "Plugins of TensorRT": (
            "DisentangledAttention_TRT EfficientNMS_TRT MultilevelCropAndResize_TRT PyramidROIAlign_TRT"
        ),
        "Retired from ONNX, and only their schemas are left": "GRUUnit GivenTensorFill",
    },
    MICROSOFT: {
        "It runs on onnxruntime's CPU provider, but takes a sparse tensor, which is no value in ortlite": (
            "SparseToDenseMatMul"
        ),
        "They hold a program that was compiled for one accelerator. Use the original model": "EPContext Snpe",
        "They serve training. Export the model for inference": (
            "BiasDropout BitmaskBiasDropout BitmaskDropout IsAllFinite"
        ),
        "onnxruntime fuses them while it loads a model for a GPU. Use the original model": (
            "FusedMatMulActivation MatMulNBitsQLoRA"
        ),
        "They convert to, or work in, the matrix layouts of cuBLAS. Use the model from before it was quantized": (
            "DequantizeWithOrder QOrderedLongformerAttention QuantizeWithOrder"
        ),
        "Steps of speculative decoding that none of onnxruntime's tools writes": (
            "ConvStateReplay GatedDeltaNetStateReplay Mamba2Verify SpeculativePrefixCommit"
        ),
        "Attention to selected keys, which none of onnxruntime's tools writes": (
            "DynamicSparseAttention PackedSparseAttentionIndexer PackedSparseAttentionIndexerMerge "
            "SparseAttentionIndexer SparsePagedAttention"
        ),
        "Fused layers that none of onnxruntime's tools writes": (
            "DecoderAttention GemmaRotaryEmbedding HyperConnectionLowRankMix RMSNormRotary RouterGateUpProj"
        ),
        "Quantized operators that none of onnxruntime's tools writes": (
            "DequantizeBFP GemmFloat8 MatMulPacked MoEPacked MulInteger QuantizeBFP ReduceSumInteger"
        ),
        "ONNX's own DFT, Mul and Gather do their work, and none of onnxruntime's tools writes them": (
            "ComplexMul ComplexMulConj Irfft Rfft TorchEmbedding"
        ),
    },
}


def with_cpu_kernels() -> set[Operator]:
    kernels = get_all_opkernel_def()
    return {(kernel.domain, kernel.op_name) for kernel in kernels if kernel.provider == "CPUExecutionProvider"}


def onnxruntime_operators() -> set[Operator]:
    return {(schema.domain, schema.name) for schema in get_all_operator_schema()} | with_cpu_kernels()


def explained() -> dict[Operator, str]:
    named = {
        (domain, name): reason
        for domain, reasons in REASONS.items()
        for reason, names in reasons.items()
        for name in names.split()
    }
    return named | {operator: DOMAINS[operator[0]] for operator in onnxruntime_operators() if operator[0] in DOMAINS}


def unexplained(implemented: Collection[Operator]) -> list[Operator]:
    return sorted(onnxruntime_operators() - explained().keys() - set(implemented))
