"""A pretrained network that turns images into vectors. Only this module needs PyTorch."""

import atexit
import hashlib
import io
import os
import pickle
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from rmtdist.checks import whole_number
from rmtdist.data.images import Content
from rmtdist.errors import InputError

try:
    import timm
    import torch
    from PIL import Image, ImageOps, UnidentifiedImageError
except ModuleNotFoundError as missing:
    raise InputError(
        f"Image features need {missing.name}, which is not installed. In rmtdist's folder, run "
        "pip install '.[features]' or uv sync --extra features."
    ) from None

_PIXELS_IN_A_BATCH = 8 * 224**2  # VGG's first layers then take about 300 MB
_LARGEST_SIZE = 1024
_LONGEST_SHAPE = 8

_gate = threading.Condition()
_working: set[int] = set()


@atexit.register
def _let_batches_end() -> None:
    """A thread still inside PyTorch at exit, as after Ctrl-C, would abort the process."""
    _gate.acquire()  # for good, so that no other batch starts
    _gate.wait_for(lambda: not _working)


class Network:
    """A timm model without its classifier, and the preparation of images that it was trained on.

    It is sent to workers whole, so they need neither the model hub nor the file of weights.
    """

    def __init__(
        self, model: str, *, weights: str | os.PathLike[str] | None = None, size: int | None = None
    ) -> None:
        if size is not None and whole_number("size", size) > _LARGEST_SIZE:
            raise InputError(f"size must be at most {_LARGEST_SIZE} pixels; got {size}.")
        self.name = model.removeprefix("timm/")
        self._module = _load(self.name, weights).eval()
        self._settings = timm.data.resolve_model_data_config(self._module)
        if size is not None:
            self._settings["input_size"] = 3, size, size
        self._prepare = timm.data.create_transform(**self._settings)
        self.size = self._settings["input_size"][-1]
        self.batch = min(max(_PIXELS_IN_A_BATCH // self.size**2, 1), 64)
        self._module.to(memory_format=torch.channels_last)  # the CPU's convolutions prefer it
        try:
            self.width = self._forward([torch.zeros(3, self.size, self.size)]).shape[1]
        except (AssertionError, RuntimeError, ValueError) as error:
            raise InputError(
                f"{self.name} cannot take colour images of {self.size} pixels ({error}). Leave "
                "the size out, or choose another model."
            ) from None

    @property
    def fingerprint(self) -> str:
        """Of the weights and the preparation, wherever they came from."""
        digest = hashlib.sha256(repr(sorted(self._settings.items())).encode())
        digest.update(self._module.pretrained_cfg["architecture"].encode())
        for values in self._module.state_dict().values():
            for piece in values.split(256) if values.ndim else [values]:
                digest.update(piece.contiguous().numpy().data)
        return digest.hexdigest()

    def __call__(self, images: Sequence[Content]) -> tuple[np.ndarray, dict[int, str]]:
        """A row for each image that can be read, and by position the reasons of the others."""
        with _gate:
            _working.add(threading.get_ident())
        try:
            return self._batch(images)
        finally:
            with _gate:
                _working.discard(threading.get_ident())
                _gate.notify_all()

    def _batch(self, images: Sequence[Content]) -> tuple[np.ndarray, dict[int, str]]:
        torch.set_num_threads(1)  # Dask supplies the parallelism
        inputs, unreadable = [], {}
        for position, content in enumerate(images):
            try:
                picture = _decode(content)
            except UnidentifiedImageError:
                unreadable[position] = "not an image in a known format"
            except MemoryError:
                raise
            except Exception as error:  # Pillow's decoders raise many types
                unreadable[position] = str(error) or type(error).__name__
            else:
                inputs.append(self._prepare(picture))
        rows = self._forward(inputs) if inputs else np.empty((0, self.width), np.float32)
        return rows, unreadable

    def _forward(self, inputs: list[Any]) -> np.ndarray:
        with torch.inference_mode():
            batch = torch.stack(inputs).contiguous(memory_format=torch.channels_last)
            return self._module(batch).flatten(1).numpy().copy()


@contextmanager
def keeping_torch_threads() -> Iterator[None]:
    """Give the caller's own PyTorch code its threads back."""
    before = torch.get_num_threads()
    try:
        yield
    finally:
        torch.set_num_threads(before)


def _load(name: str, weights: str | os.PathLike[str] | None) -> Any:
    if weights is not None:
        weights = Path(os.path.expanduser(weights))
        if not weights.is_file():
            raise InputError(f"There is no file of weights at {weights}. Check the path.")
        if not timm.is_model(name):  # timm would ignore the file for a name such as hf-hub:...
            raise InputError(f"Weights need a timm architecture, such as vgg16; got {name!r}.")
    try:
        if weights is not None:
            return _with_weights(name, weights)
        return timm.create_model(name, pretrained=True, num_classes=0)
    except MemoryError:
        raise
    except Exception as error:  # timm, PyTorch, safetensors and the hub share no base class
        cause = " ".join(str(error).split())[:200].rstrip(".")
        if weights is None:
            raise InputError(
                f"Cannot load the model {name!r} ({cause}). Check its name and the connection to "
                "the Hugging Face hub, or give a local file with --weights."
            ) from error
        if isinstance(error.__cause__ or error, pickle.UnpicklingError):
            cause = "it is not a plain file of tensors, and pickled objects are never loaded"
        raise InputError(
            f"Cannot load {weights} into {name} ({cause}). Give that model's state dict as "
            ".safetensors or .pth, or name the right one with --model."
        ) from error


def _with_weights(name: str, path: Path) -> Any:
    state = timm.models.load_state_dict(str(path), weights_only=True)  # which runs no code
    if not state:
        raise ValueError("it is empty")  # timm would download the published weights instead
    # timm leaves missing layers at random values unless the classifier matches too, so the model
    # first gets the file's own: of any number of classes, under torchvision's name, or none.
    heads = timm.models.get_pretrained_cfg_value(name, "classifier") or ()
    heads = *([heads] if isinstance(heads, str) else heads), "classifier.6"
    classes = next((len(state[f"{head}.weight"]) for head in heads if f"{head}.weight" in state), 0)
    source = {"state_dict": state, "num_classes": classes, "custom_load": False}
    module: Any = timm.create_model(
        name, pretrained=True, pretrained_cfg_overlay=source, num_classes=classes
    )
    module.reset_classifier(0)
    return module


def _decode(content: Content) -> Any:
    """The picture as a viewer shows it: upright, in 8-bit colour, on white."""
    if isinstance(content, str):
        raise OSError(content)
    if isinstance(content, np.ndarray):
        return Image.fromarray(content).convert("RGB")
    # Pillow would hand PostScript, whatever the file is called, to an outside interpreter.
    Image.init()
    formats = [name for name in Image.ID if name != "EPS"]
    picture: Any = ImageOps.exif_transpose(Image.open(io.BytesIO(content), formats=formats))
    if picture.mode.startswith("I;16"):  # Pillow's own conversion clips at 255
        picture = Image.fromarray((np.asarray(picture) >> 8).astype(np.uint8))
    elif picture.mode in ("I", "F"):
        raise ValueError("its pixels have no fixed scale; save it as an 8-bit or 16-bit PNG")
    if picture.has_transparency_data:
        white = Image.new("RGBA", picture.size, "white")
        picture = Image.alpha_composite(white, picture.convert("RGBA"))
    # Only the centre is used, and a thin strip enlarged whole could fill the memory.
    width, height = (min(side, _LONGEST_SHAPE * min(picture.size)) for side in picture.size)
    left, top = (picture.width - width) // 2, (picture.height - height) // 2
    return picture.crop((left, top, left + width, top + height)).convert("RGB")
