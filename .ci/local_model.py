"""A real model on this machine, for `make live` and `make demo-local`.

    local_model.py install [PROGRAM ...]   fetch Ollama, the models, and any of: llama, redis
    local_model.py run COMMAND ...         run a command with OLLAMA_HOST and MODEL naming the chat model

Everything is kept under `.cache/`, or under EZAI_CACHE. Servers listen on a free loopback port and stop with
the block that started them; an Ollama that the user already runs, and its models, are never touched.
"""

import hashlib
import json
import os
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

import requests

HERE = Path(__file__).resolve().parent
CACHE = Path(os.environ.get("EZAI_CACHE") or HERE.parent / ".cache").resolve()
STORE = CACHE / "models"
CONTEXT_TOKENS = "2048"
THREADS = max(1, (os.cpu_count() or 1) // 2)  # threads that outnumber the free cores spin and wait
START_S = 180

PROGRAMS = {  # folder: (executable, conda-forge package)
    "ollama": ("ollama", "ollama=*=cpu*"),
    "llama": ("llama-server", "llama.cpp=*=cpu*"),
    "redis": ("redis-server", "redis-server"),
}
COMMON = "config.json model.safetensors tokenizer.json tokenizer_config.json special_tokens_map.json"
MODELS = {  # name: (Hugging Face repository, further files, options for Ollama's import)
    "smol": ("HuggingFaceTB/SmolLM2-1.7B-Instruct", "generation_config.json", {"quantize": "q8_0"}),
    "minilm": ("sentence-transformers/all-MiniLM-L6-v2", "modules.json 1_Pooling/config.json", {}),
}


def executable(program):
    name = PROGRAMS[program][0]
    return shutil.which(name, path=CACHE / program / "bin") or shutil.which(name)


def manifest(model):
    return STORE / "manifests" / "registry.ollama.ai" / "library" / model / "latest"


def blob(layer):
    return STORE / "blobs" / layer["digest"].replace(":", "-")


@contextmanager
def serve(command, health_path, **env):
    """Run a server until the block ends, and yield its URL. The argument `PORT` becomes its port."""
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = str(probe.getsockname()[1])
    url = f"http://127.0.0.1:{port}"
    with tempfile.TemporaryDirectory() as home, open(Path(home, "log"), "w+b") as log:
        server = subprocess.Popen(
            [port if part == "PORT" else part for part in command],
            env={**os.environ, "HOME": home, **env, "OLLAMA_HOST": url},
            stdout=log,
            stderr=log,
        )
        try:
            deadline = time.monotonic() + START_S
            while not healthy(url + health_path):
                if server.poll() is not None or time.monotonic() > deadline:
                    log.seek(0)
                    raise RuntimeError(f"{command[0]} did not start:\n{log.read()[-2000:].decode('latin-1')}")
                time.sleep(0.2)
            yield url
        finally:
            server.terminate()
            try:
                server.wait(30)
            except subprocess.TimeoutExpired:
                server.kill()
                server.wait()


def healthy(url):
    try:
        return requests.get(url, timeout=5).ok
    except requests.RequestException:
        return False


def ollama():
    return serve(
        [executable("ollama"), "serve"],
        "/api/version",
        OLLAMA_MODELS=str(STORE),
        OLLAMA_CONTEXT_LENGTH=CONTEXT_TOKENS,
        OLLAMA_NO_CLOUD="1",
        OLLAMA_NOPRUNE="1",  # another server may be importing into the same store
    )


def llama_server(model, *options):
    """llama.cpp's server, on the GGUF file that Ollama's import made."""
    layers = json.loads(manifest(model).read_bytes())["layers"]
    weights = next(blob(layer) for layer in layers if layer["mediaType"].endswith(".model"))
    command = [executable("llama"), "--model", str(weights), "--alias", model, "--offline", "--no-ui"]
    command += ["--host", "127.0.0.1", "--port", "PORT", "--parallel", "1"]
    command += ["--threads", str(THREADS), *options]
    return serve(command, "/health")


def llama_chat():
    return llama_server(
        "smol", "--ctx-size", CONTEXT_TOKENS, "--chat-template-file", str(HERE / "smol.jinja")
    )


def install_program(program):
    name, package = PROGRAMS[program]
    if executable(program):
        return
    if not shutil.which("micromamba"):
        sys.exit(f"{name} is not on PATH. Install it, or install micromamba and it is fetched into {CACHE}.")
    print(f"Installing {name} from conda-forge", flush=True)
    subprocess.run(
        ["micromamba", "create", "-qy", "-p", CACHE / program, "-c", "conda-forge", package], check=True
    )


def create(url, model, **fields):
    reply = requests.post(f"{url}/api/create", json={"model": model, "stream": False, **fields}, timeout=3600)
    if not reply.ok:
        sys.exit(f"Ollama could not import {model}: {reply.text}")


def upload(url, path):
    digest = hashlib.sha256()
    with open(path, "rb") as file:
        while block := file.read(1 << 20):
            digest.update(block)
        file.seek(0)
        name = f"sha256:{digest.hexdigest()}"
        requests.post(f"{url}/api/blobs/{name}", data=file, timeout=600).raise_for_status()
    return name


def import_model(url, model):
    """Through the API, since `ollama create` skips the subfolder that an embedding model needs."""
    from huggingface_hub import hf_hub_download

    repository, further, options = MODELS[model]
    print(f"Fetching and converting {repository}; this happens once and can take several minutes", flush=True)
    folder = CACHE / "weights" / model
    names = f"{COMMON} {further}".split()
    files = {name: upload(url, hf_hub_download(repository, name, local_dir=folder)) for name in names}
    create(url, model, files=files, **options)
    shutil.rmtree(folder)


def drop_unused_blobs():
    """The originals and the unquantised copy are four fifths of the store."""
    used = "".join(path.read_text() for path in STORE.glob("manifests/*/*/*/*"))
    for path in STORE.glob("blobs/*"):
        if path.name.replace("-", ":") not in used:
            path.unlink()


def install(*programs):
    for program in ("ollama", *programs):
        install_program(program)
    with ollama() as url:
        for model in MODELS:
            if not manifest(model).exists():
                import_model(url, model)
        template = (HERE / "smol.tmpl").read_text()
        parameters = {"stop": ["<|im_end|>"], "num_thread": THREADS, "temperature": 0}
        create(url, "smol", template=template, parameters=parameters, **{"from": "smol"})
    drop_unused_blobs()


def run(*command):
    with ollama() as url:
        return subprocess.run(
            command, env={**os.environ, "OLLAMA_HOST": url, "MODEL": "ollama:smol"}
        ).returncode


if __name__ == "__main__":
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    action = {"install": install, "run": run}.get("".join(sys.argv[1:2]))
    sys.exit(action(*sys.argv[2:]) if action else __doc__)
