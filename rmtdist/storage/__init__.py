"""Local paths and URLs behind one interface, so that readers and stores are written once."""

from rmtdist.storage.locations import (
    Location,
    Place,
    address,
    is_taken,
    is_url,
    locate,
    opened,
    within,
)
from rmtdist.storage.remote import RemotePath, StorageError

__all__ = [
    "Location",
    "Place",
    "RemotePath",
    "StorageError",
    "address",
    "is_taken",
    "is_url",
    "locate",
    "opened",
    "within",
]
