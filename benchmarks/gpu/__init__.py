"""Decoding and an update on one GPU, in tdgrok and in transformers on torch, at Qwen3's shapes."""
