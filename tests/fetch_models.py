"""Download the pretrained models that the tests use, so that they can run with no network."""

from huggingface_hub import snapshot_download

MODELS = [
    "google-t5/t5-small",
    "google/flan-t5-small",
    "HuggingFaceTB/SmolLM2-135M-Instruct",
    "openai/whisper-base",
]
SLOW_MODELS = ["nvidia/parakeet-tdt-0.6b-v3"]  # 2.5 GB, which only the slow tests need.

if __name__ == "__main__":
    for name in MODELS + SLOW_MODELS:
        wanted = ["*.json", "*.model", "*.txt", "*.jinja", "model.safetensors"]
        snapshot_download(name, allow_patterns=wanted, ignore_patterns=["*/*"])
