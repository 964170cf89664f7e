"""Store class probabilities compactly.

Each class but the predicted one is stored as its gap, log(p_predicted / p_class), which for two
classes is the absolute log-odds. A gap becomes the integer

    level = 1 + round(resolution * log(1 + gap / 2))

and level 0 is a probability of 0. The step is constant near the decision boundary and proportional
to the gap far from it, so probabilities such as 1e-30 and 1e-40 keep their order.
"""

from __future__ import annotations

import base64
import zlib
from collections.abc import Callable

from msgspec import Struct

from cdsc_bench.errors import CorruptFileError
from cdsc_bench.numerics import Array, np

RESOLUTIONS = (32, 64, 128, 256, 512, 1024, 2048, 8192)
"""In the order in which they are tried. No level at any of them exceeds 16 bits."""
LOSSLESS_RESOLUTION = 0
"""The resolution that stands for unquantized 64-bit floats."""
_LEVEL_TYPE, _FLOAT_TYPE = "<u2", "<f8"


class PackedProbabilities(Struct, frozen=True):
    """A matrix of class probabilities, which is decoded only on request."""

    class_count: int
    resolution: int
    data: str
    """Base64 of a zlib stream: the first byte of every number, then the second, and so on."""

    @classmethod
    def from_array(
        cls, probabilities: Array, predicted: Array, is_accurate: Callable[[Array], bool]
    ) -> PackedProbabilities:
        """Quantize `probabilities` at the lowest sufficient resolution.

        Args:
            probabilities: A row per document and a column per class.
            predicted: The index of each row's maximum.
            is_accurate: Returns whether a decoded matrix is close enough to `probabilities`.

        Returns:
            The packed matrix. It is lossless if `is_accurate` accepts none of `RESOLUTIONS`.
        """
        class_count = probabilities.shape[1]
        is_other = _mask_other_classes(predicted, class_count)
        with np.errstate(divide="ignore", invalid="ignore"):
            log_probabilities = np.log(probabilities)
            gaps = (log_probabilities[~is_other][:, None] - log_probabilities)[is_other]
        compressed_gaps = np.log1p(gaps / 2)
        for resolution in RESOLUTIONS:
            levels = np.where(np.isfinite(gaps), 1 + np.rint(resolution * compressed_gaps), 0)
            levels = levels.astype(_LEVEL_TYPE)
            if is_accurate(_dequantize_levels(levels, resolution, is_other)):
                return cls(class_count, resolution, _encode_numbers(levels))
        return cls(
            class_count, LOSSLESS_RESOLUTION, _encode_numbers(probabilities.astype(_FLOAT_TYPE))
        )

    def unpack(self, predicted: Array) -> Array:
        """Return the matrix, given the `predicted` class indices that it was packed with.

        Raises:
            CorruptFileError: `data` does not decode to a row for each of `predicted`.
        """
        try:
            if self.resolution == LOSSLESS_RESOLUTION:
                numbers = _decode_numbers(self.data, _FLOAT_TYPE, len(predicted) * self.class_count)
                return numbers.reshape(-1, self.class_count)
            is_other = _mask_other_classes(predicted, self.class_count)
            levels = _decode_numbers(self.data, _LEVEL_TYPE, int(is_other.sum()))
        except (ValueError, zlib.error) as error:
            raise CorruptFileError(f"the stored probabilities are corrupt ({error})") from None
        return _dequantize_levels(levels, self.resolution, is_other)


def _mask_other_classes(predicted: Array, class_count: int) -> Array:
    is_other: Array = predicted[:, None] != np.arange(class_count)
    return is_other


def _dequantize_levels(levels: Array, resolution: int, is_other: Array) -> Array:
    # The lowest level has a small positive gap, which keeps the predicted class the only maximum.
    gaps = 2 * np.expm1(np.maximum(levels - 1.0, 0.25) / resolution)
    ratios = np.ones(is_other.shape)
    ratios[is_other] = np.where(levels == 0, 0, np.exp(-gaps))
    probabilities: Array = ratios / np.einsum("ij->i", ratios)[:, None]
    return probabilities


def _encode_numbers(numbers: Array) -> str:
    # One block per byte position, each with its own Huffman code. The numbers have no repeats.
    compressor, stream = zlib.compressobj(strategy=zlib.Z_RLE), b""
    for plane in numbers.reshape(-1, 1).view(np.uint8).T:
        stream += compressor.compress(plane.tobytes()) + compressor.flush(zlib.Z_BLOCK)
    return base64.b64encode(stream + compressor.flush()).decode()


def _decode_numbers(data: str, dtype: str, count: int) -> Array:
    item_size = np.dtype(dtype).itemsize
    content = zlib.decompressobj().decompress(base64.b64decode(data), count * item_size + 1)
    if len(content) != count * item_size:
        raise ValueError(f"expected {count} numbers of {item_size} bytes")
    return np.frombuffer(content, np.uint8).reshape(item_size, -1).T.copy().view(dtype).ravel()
