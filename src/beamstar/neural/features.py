"""Models whose encoder reads an array of features, such as TrOCR's pixels, in place of tokens."""

import os
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Protocol

import numpy as np
from numpy.typing import NDArray

from beamstar.errors import BeamstarError
from beamstar.neural.inputs import is_batch, split_batch, to_numpy
from beamstar.neural.prefix_tree import PrefixNode, SharedInput
from beamstar.neural.scorer import NeuralScorer, chain

if TYPE_CHECKING:
    from PIL.Image import Image

_DIMENSIONS = {"pixel_values": 3, "input_values": 1}  # of one input; 2 for any other kind


class ImageProcessor(Protocol):
    def __call__(self, images: "Image", *, return_tensors: str) -> Mapping[str, object]: ...


class FeatureScorer(NeuralScorer):
    """An input is what the model's processor makes of one image or sound.

    With an `image_processor`, it may also be a PIL image, or the path of an image file.
    """

    image_processor: ImageProcessor | None = None

    def split_inputs(self, inputs: Iterable[object]) -> list[object]:
        return list(self._split(inputs) if is_batch(inputs) else inputs)

    def size(self, input: object) -> int:
        return 0

    def _start(self, input: object) -> PrefixNode:
        return chain(SharedInput(self._features(input), 1), [self._decoder_start()])

    def _split(self, batch: Mapping[str, object]) -> list[NDArray[np.generic]]:
        return split_batch(batch, self.info.main_input_name, self._dimensions)

    @property
    def _dimensions(self) -> int:
        return _DIMENSIONS.get(self.info.main_input_name, 2)

    def _features(self, input: object) -> NDArray[np.float32]:
        processor = self.image_processor
        if processor and (isinstance(input, str | os.PathLike) or hasattr(input, "getexif")):
            input = processor(_upright_rgb(input), return_tensors="pt")
        if isinstance(input, Mapping) and len(rows := self._split(input)) == 1:
            input = rows[0]
        array = to_numpy(input)
        if array.ndim == self._dimensions + 1 and len(array) == 1:
            array = array[0]
        if array.ndim != self._dimensions or array.dtype.kind != "f":
            given = f"{array.dtype} of shape {array.shape}" if array.ndim else type(input).__name__
            raise BeamstarError(
                f"the model reads {self.info.main_input_name}, not {given}: make them with its "
                "processor, or pass that to load_model as tokenizer= and give images"
            )
        return array.astype(np.float32, copy=False)


def _upright_rgb(image: object) -> "Image":
    """A camera stores which way is up in the file's EXIF data, and a viewer obeys that."""
    from PIL import Image, ImageOps

    if isinstance(image, str | os.PathLike):
        try:
            with Image.open(image) as opened:
                return _upright_rgb(opened)
        except (OSError, ValueError, Image.DecompressionBombError) as error:
            raise BeamstarError(f"{os.fspath(image)}: cannot read the image: {error}") from None
    assert isinstance(image, Image.Image)
    upright = ImageOps.exif_transpose(image).convert("RGBA")
    white = Image.new(
        "RGBA", upright.size, "white"
    )  # Transparent pixels are often stored as black.
    return Image.alpha_composite(white, upright).convert("RGB")
