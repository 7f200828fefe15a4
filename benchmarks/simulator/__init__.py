"""A stand-in for OpenAI, Gemini and Anthropic that runs as its own process on loopback. See docs/simulator.md."""

from .launcher import Simulator, simulator
from .options import FAULT_KINDS, Options

__all__ = ["FAULT_KINDS", "Options", "Simulator", "simulator"]
