"""Arrays that live on a device, reached through the array API. No such library is imported unless it is in use."""

import re
import sys
from contextlib import AbstractContextManager, nullcontext, suppress
from dataclasses import dataclass
from functools import cached_property
from importlib import import_module
from typing import Any

import numpy as np

from pcakit._base.errors import InputError
from pcakit._base.message import option_name, option_value
from pcakit._base.types import Array
from pcakit._base.wording import counted

#: These speak the array API too, but are read as NumPy reads them, or by a source of their own.
_READ_OTHERWISE = ("numpy", "jax", "jaxlib", "dask", "sparse", "scipy")


def _library(thing: object) -> str:
    """The package that defines an object's furthest base class, so that a subclass counts as its parent."""
    packages = (base.__module__.partition(".")[0] for base in reversed(type(thing).__mro__))
    return next((name for name in packages if name not in ("builtins", "abc", "typing")), "")


def is_device_array(data: Any) -> bool:
    """Whether the data are an array that is reached through the array API, such as PyTorch's or CuPy's."""
    if isinstance(data, np.ndarray) or not hasattr(data, "device"):
        return False
    library = _library(data)
    if library in ("torch", "cupy"):
        return True
    return hasattr(data, "__array_namespace__") and library not in _READ_OTHERWISE


@dataclass(frozen=True)
class Device:
    """A processor or a graphics card, with the library through which it is used."""

    #: The library's namespace in the array API.
    xp: Any
    #: The library's object for the device.
    place: Any

    @classmethod
    def of(cls, array: Any) -> "Device":
        """The device that an array is on."""
        from array_api_compat import array_namespace, device

        return cls(array_namespace(array), device(array))

    @classmethod
    def named(cls, name: Any) -> "Device":
        """The device that is meant by "cpu", "cuda", "cuda:1", or a library's own object for a device."""
        if isinstance(name, Device):
            return name
        library = _library(name)
        xp = sys.modules.get(library)
        if library != "torch" and hasattr(xp, "asarray") and not isinstance(name, str):
            if library == "cupy":
                xp = import_module("array_api_compat.cupy")
            return cls(xp, name)
        if str(name) == "cpu":
            return HOST
        card = re.fullmatch(r"cuda(?::(?P<number>\d+))?", str(name))
        if not card:
            raise InputError(
                option_name("device"), f" must be 'cpu', 'cuda' or a numbered card such as 'cuda:1', not {name!r}."
            )
        return _card(str(name), int(card["number"] or 0))

    @property
    def is_host(self) -> bool:
        return self.xp is np or getattr(self.place, "type", None) == "cpu"

    def current(self) -> AbstractContextManager[Any]:
        """Makes this the current card within a `with` block. CuPy works on that, whichever one its arrays are on."""
        if self is not HOST and _library(self.place) == "cupy":
            return self.place  # type: ignore[no-any-return]
        return nullcontext()

    def put(self, host: Array) -> Any:
        """A NumPy array, moved to this device."""
        # PyTorch takes neither a read-only array nor negative strides.
        with self.current():
            return self.xp.asarray(np.require(host, requirements=["C", "W"]), device=self.place)

    def get(self, array: Any) -> Array:
        """An array on this device, as a NumPy array. Of a tensor in the host's memory it is a view."""
        library = _library(array)
        if library == "torch":
            numpy_lacks_dtype = "bfloat" in str(array.dtype) or "float8" in str(array.dtype)
            if numpy_lacks_dtype:
                array = array.float()
            return np.asarray(array.numpy(force=True))
        if library == "cupy":
            return np.asarray(array.get())
        default_device = self.xp.__array_namespace_info__().default_device()
        return np.asarray(array.to_device(default_device))

    @cached_property
    def has_float64(self) -> bool:
        try:
            return self.is_host or self.put(np.zeros(1)) is not None
        except (TypeError, ValueError, RuntimeError) as error:
            if "out of memory" in str(error).lower():
                raise
            return False

    @cached_property
    def memory(self) -> float:
        """The card's total bytes, or infinity if its library does not say.

        What is free would change from run to run, and the plan with it.
        """
        library = _library(self.place)
        if library == "torch" and self.place.type == "cuda":
            return float(import_module("torch").cuda.get_device_properties(self.place).total_memory)
        if library == "cupy":
            _, total = self.place.mem_info
            return float(total)
        return np.inf

    def has_whole_float32(self) -> bool:
        """Whether its float32 products keep all their bits just now. TF32 and autocasting would cut these short."""
        xp = self.xp
        just_above_one = 1 + 2.0**-22
        with self.current():
            identity = xp.eye(256, dtype=xp.float32, device=self.place)
            product = (identity * just_above_one) @ identity
            return product.dtype == xp.float32 and float(xp.max(product)) == just_above_one


HOST = Device(np, "cpu")


def _card(name: str, number: int) -> Device:
    """A CUDA card, through PyTorch or else through CuPy."""
    counts = {}
    with suppress(ImportError):
        torch = import_module("torch")
        counts["PyTorch"] = torch.cuda.device_count()
        if number < counts["PyTorch"]:
            return Device.of(torch.zeros(1, device=name))
    with suppress(ImportError):
        cupy = import_module("cupy")
        counts["CuPy"] = cupy.cuda.runtime.getDeviceCount() if cupy.is_available() else 0
        if number < counts["CuPy"]:
            return Device.named(cupy.cuda.Device(number))
    if counts:
        reason = " and ".join(f"{library} sees {_gpus(count)}" for library, count in counts.items())
    else:
        reason = "neither PyTorch nor CuPy is installed"
    raise InputError(
        option_value(device=name),
        f" is not available: {reason}. "
        "Install a CUDA build of PyTorch or CuPy on a machine with that card, or leave device out.",
    )


def _gpus(count: int) -> str:
    return counted(count, "GPU") if count else "no GPU"


def like_input(values: Array, data: Any) -> Any:
    """The values as an array of the data's library and on their device, if the data are on one."""
    if not is_device_array(data):
        return values
    device = Device.of(data)
    if not device.has_float64:
        values = values.astype(np.float32, copy=False)
    return device.put(values)
