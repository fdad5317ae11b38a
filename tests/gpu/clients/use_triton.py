"""A Triton kernel, on tensors that are made anew for each launch."""

import torch
import triton
import triton.language as tl
from protocol import skip
from use_pytorch import show_tensor, whole_numbers


@triton.jit
def sum_squares(source, target, width, BLOCK: tl.constexpr):
    row, columns = tl.program_id(0), tl.arange(0, BLOCK)
    values = tl.load(source + row * width + columns, mask=columns < width, other=0.0)
    tl.store(target + row, tl.sum(values * values, axis=0))


if not torch.cuda.is_available():
    skip("a PyTorch that can use this GPU")
torch.manual_seed(0)
for width in (100, 1000, 100, 1000):
    values, sums = whole_numbers(512, width), torch.empty(512, device="cuda")
    sum_squares[(512,)](values, sums, width, BLOCK=triton.next_power_of_2(width))
    show_tensor(f"rows of {width}", sums)
    del values, sums
    torch.cuda.empty_cache()
