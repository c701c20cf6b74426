"""A real llama-server over SmolLM2, which can be stopped and started again on its port."""

import json
import os
import shutil
import socket
import subprocess
import time
from contextlib import contextmanager
from functools import cache

import gguf
import httpx
import pytest
import safetensors.torch
from huggingface_hub import hf_hub_download

NAME = "HuggingFaceTB/SmolLM2-135M-Instruct"
KEY = "a-key-that-must-stay-secret"
_OPEN_TEMPLATE = (
    "{{ range $i, $m := .Messages }}<|im_start|>{{ .Role }}\n{{ .Content }}"
    "{{ if gt (len (slice $.Messages $i)) 1 }}<|im_end|>\n"
    '{{ else if ne .Role "assistant" }}<|im_end|>\n<|im_start|>assistant\n{{ end }}{{ end }}'
)
needs_llama = pytest.mark.skipif(not shutil.which("llama-server"), reason="Needs llama-server.")


@cache
def converted(folder, name=NAME):
    """The checkpoint as GGUF, in eight bits."""
    source = os.path.dirname(hf_hub_download(name, "config.json"))
    config, tokenizer, chat = (
        json.load(open(f"{source}/{file}.json"))  # noqa: SIM115
        for file in ("config", "tokenizer", "tokenizer_config")
    )
    file = gguf.GGUFWriter(path := folder / "smollm.gguf", "llama")
    for key, theirs in {
        "context_length": "max_position_embeddings",
        "embedding_length": "hidden_size",
        "block_count": "num_hidden_layers",
        "feed_forward_length": "intermediate_size",
        "head_count": "num_attention_heads",
        "head_count_kv": "num_key_value_heads",
        "layer_norm_rms_eps": "rms_norm_eps",
        "rope_freq_base": "rope_theta",
        "bos_token_id": "bos_token_id",
        "eos_token_id": "eos_token_id",
    }.items():
        getattr(file, f"add_{key}")(config[theirs])
    tokens = [token for token, _ in sorted(tokenizer["model"]["vocab"].items(), key=lambda t: t[1])]
    special = {token["id"] for token in tokenizer["added_tokens"]}
    kinds = gguf.TokenType.NORMAL, gguf.TokenType.CONTROL
    file.add_tokenizer_model("gpt2")
    file.add_tokenizer_pre("smollm")
    file.add_token_list(tokens)
    file.add_token_types([kinds[i in special] for i in range(len(tokens))])
    file.add_token_merges(tokenizer["model"]["merges"])
    file.add_add_bos_token(False)
    file.add_chat_template(chat["chat_template"])
    theirs = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    head = config["hidden_size"] // config["num_attention_heads"]
    for key, tensor in safetensors.torch.load_file(f"{source}/model.safetensors").items():
        if key.endswith(("q_proj.weight", "k_proj.weight")):  # Its rotary pairs are neighbours.
            tensor = tensor.unflatten(0, (-1, 2, head // 2)).transpose(1, 2).flatten(0, 2)
        kind = gguf.GGMLQuantizationType["Q8_0" if tensor.dim() > 1 else "F32"]
        values = gguf.quantize(tensor.float().numpy(), kind)
        file.add_tensor(theirs.get_name(key, [".weight"]), values, raw_dtype=kind)
    for part in ("header", "kv_data", "tensors"):
        getattr(file, f"write_{part}_to_file")()
    file.close()
    return path


class Server:
    def __init__(self, model, *options):
        with socket.create_server(("127.0.0.1", 0)) as free:
            port = free.getsockname()[1]
        self.url = f"http://127.0.0.1:{port}/v1"
        self._command = ["llama-server", "-m", model, "--port", str(port), "-c", "4096", "-t", "1"]
        self._command += options

    def start(self):
        quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        self._process = subprocess.Popen(
            self._command, env=os.environ | {"LLAMA_API_KEY": KEY}, **quiet
        )
        while self._process.poll() is None:
            try:
                httpx.get(f"{self.url}/health").raise_for_status()
                return self
            except httpx.HTTPError:
                time.sleep(0.1)
        raise AssertionError("llama-server did not start.")

    def kill(self, *_):
        self._process.kill()
        self._process.wait()

    __enter__, __exit__ = start, kill


@contextmanager
def ollama(model, folder):
    """Yield its address. The model `small` has a template that leaves a last reply open, as those
    of Ollama's library do. `imported` has the one that Ollama picks, which closes it."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        host = f"127.0.0.1:{free.getsockname()[1]}"
    own = {"OLLAMA_HOST": host, "HOME": str(folder), "OLLAMA_NO_CLOUD": "1"}
    options = {"env": os.environ | own, "stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    imported = f"FROM {model}\nPARAMETER num_thread 1\n"
    (folder / "imported").write_text(imported)
    (folder / "small").write_text(f'{imported}TEMPLATE """{_OPEN_TEMPLATE}"""\n')
    with subprocess.Popen(["ollama", "serve"], **options) as process:
        try:
            while subprocess.run(["ollama", "list"], **options).returncode:
                assert process.poll() is None
            for name in ("small", "imported"):
                subprocess.run(
                    ["ollama", "create", name, "-f", folder / name], check=True, **options
                )
            yield f"http://{host}/v1"
        finally:
            process.terminate()
