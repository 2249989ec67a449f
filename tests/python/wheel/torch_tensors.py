"""PyTorch's tensors as inputs, which the quick tests cannot try."""

import ml_dtypes
import numpy as np
import torch

import ortlite
from tests.python.binding.support import identity, run

values = torch.arange(6.0).reshape(2, 3)
for declared, dtype in (("float", "float32"), ("bfloat16", "bfloat16"), ("float8e4m3fn", "float8_e4m3fn")):
    tensor = values.to(getattr(torch, dtype))
    for view in (tensor, tensor.T, tensor[1:, ::2], tensor[:0]):
        expected = view.float().numpy().astype(getattr(ml_dtypes, dtype, dtype))
        np.testing.assert_array_equal(run(identity(f"{declared}[A,B]"), view), expected, strict=True)
    assert ortlite.OrtValue.from_dlpack(tensor).data_ptr() == tensor.data_ptr()
