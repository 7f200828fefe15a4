"""One attempt at one model, in whichever wire format its provider speaks."""

from armor_async.models.providers.catalog import has_key, key_variables
from armor_async.models.providers.endpoint import Endpoint
from armor_async.models.providers.spec import ModelSpec, Sampling

__all__ = ["Endpoint", "ModelSpec", "Sampling", "has_key", "key_variables"]
