"""A program that tries each GPU and prints, as JSON, its free bytes and why torch cannot drive it, if it cannot.

It runs as a process of its own, so that whoever asks is left with neither torch nor a context on any GPU.
"""

import json

import torch


def try_gpu(name: str) -> tuple[int, str]:
    """The GPU's free bytes, and the error that a convolution on it gave, if any."""
    try:
        ones = torch.ones(1, 1, 1, 1, device=name)
        torch.conv2d(ones, ones).item()  # a build without kernels for this card fails only when one is launched
        return torch.cuda.mem_get_info(name)[0], ""
    except (RuntimeError, AssertionError) as error:
        return 0, str(error).partition("\n")[0]


if __name__ == "__main__":
    names = [f"cuda:{index}" for index in range(torch.cuda.device_count() * torch.cuda.is_available())]
    print("\n" + json.dumps({name: try_gpu(name) for name in names}))
