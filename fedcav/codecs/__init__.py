"""Codecs, which compress a client's update for its upload. Each has a file of its own."""

from typing import Annotated

from pydantic import SerializeAsAny

from fedcav.codecs.base import Codec, Fp32
from fedcav.codecs.fp16 import Fp16
from fedcav.codecs.int8 import Int8
from fedcav.codecs.partial import Partial
from fedcav.codecs.qsgd import Qsgd
from fedcav.codecs.secagg import SecAgg
from fedcav.codecs.topk import TopK
from fedcav.components import one_of

__all__ = ["CODECS", "AnyCodec", "Codec", "Fp32"]

CODECS: dict[str, type[Codec]] = {
    "fp32": Fp32,
    "fp16": Fp16,
    "int8": Int8,
    "qsgd": Qsgd,
    "topk": TopK,
    "partial": Partial,
    "secagg": SecAgg,
}
AnyCodec = Annotated[SerializeAsAny[Codec], one_of(Codec, CODECS)]
