"""Reward functions for TRL, verl and OpenRLHF. None of them imports its trainer."""
