"""Reinforcement learning on problems that a language model cannot yet solve."""
