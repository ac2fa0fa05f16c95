"""The server's process: run llama.cpp until the process that started it is gone.

It is run as a script. Its settings, which hold the key, come as one line of JSON on standard
input, and it answers with its address on standard output.
"""

import json
import os
import sys
from typing import Any


def _start(settings: dict[str, Any]) -> Any:
    import xllamacpp

    params = xllamacpp.CommonParams()
    params.model.path = settings["model"]
    if settings["adapter"]:
        params.lora_adapters = [xllamacpp.CommonAdapterLoraInfo(settings["adapter"], 1.0)]
    params.model_alias = {"local"}  # or else replies carry the file's path
    params.hostnames, params.port, params.api_keys = ["127.0.0.1"], 0, [settings["key"]]
    params.cors_origins, params.cors_origins_explicit = "localhost", True
    params.ui = params.endpoint_slots = params.warmup = False
    # Mapped weights are paged out while the model is idle, and read from disk again mid-reply.
    params.load_mode = xllamacpp.llama_load_mode.LLAMA_LOAD_MODE_NONE
    params.verbosity = 1  # errors only
    params.n_parallel, params.cache_ram_mib = settings["slots"], 2048
    params.n_ctx = settings["context"] * settings["slots"]
    if settings["slots"] > 1:  # in one pool, each token's attention would span every slot's text
        params.kv_unified = params.cache_idle_slots = False
    else:  # agents copy much from their prompts, and a guess is checked as fast as a prompt is read
        guess = params.speculative
        guess.types = [xllamacpp.common_speculative_type.COMMON_SPECULATIVE_TYPE_NGRAM_SIMPLE]
        guess.ngram_simple.size_n, guess.ngram_simple.size_m = 2, 3
    params.n_batch = params.n_ubatch = 128  # a cancelled request stops between batches
    params.cpuparams.n_threads = params.cpuparams_batch.n_threads = settings["threads"]
    if all(device["name"] == "CPU" for device in xllamacpp.get_device_info()):
        # On a CPU, flash attention makes writing after a long prompt several times slower.
        params.flash_attn_type = xllamacpp.llama_flash_attn_type.LLAMA_FLASH_ATTN_TYPE_DISABLED
    return xllamacpp.Server(params)


def main() -> None:
    answer = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)
    server = _start(json.loads(sys.stdin.readline()))
    try:
        print(server.listening_address, file=answer, flush=True)
        sys.stdin.read()  # returns when the parent ends, however it ends
    finally:
        os._exit(0)


if __name__ == "__main__":
    main()
