"""Converts SmolLM2's safetensors weights, and those of its fine-tunes, to an 8-bit GGUF file."""

import json
import math
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import gguf
import numpy as np
from numpy.typing import NDArray

from treadle.models.local.report import Unusable

DESCRIPTIONS = ("config.json", "tokenizer.json", "tokenizer_config.json")
FIX = "Only SmolLM2 is converted. Name a repository that holds GGUF files; most end in -GGUF."

_Q8 = gguf.GGMLQuantizationType.Q8_0
_TYPES = {"BF16": np.uint16, "F16": np.float16, "F32": np.float32}


def describe(folder: Path) -> list[Any]:
    """The contents of `DESCRIPTIONS`, if they describe a model that can be converted."""
    try:
        config, tokenizer, chat = (json.loads((folder / n).read_bytes()) for n in DESCRIPTIONS)
    except (OSError, ValueError) as error:
        raise Unusable(f"{folder} is not a model's folder: {error}.") from None
    steps = [
        step["type"] for step in (tokenizer.get("pre_tokenizer") or {}).get("pretokenizers", ())
    ]
    if (
        config.get("model_type") != "llama"
        or config.get("rope_scaling")
        or steps != ["Digits", "ByteLevel"]
    ):
        raise Unusable(f"This {config.get('model_type')} model has no GGUF file. {FIX}")
    return [config, tokenizer, chat]


def to_gguf(folder: Path, target: Path, progress: Callable[[float, float], None]) -> None:
    """It holds one tensor in memory at a time."""
    config, tokenizer, chat = describe(folder)
    writer = gguf.GGUFWriter(target, "llama")
    _add_shape(writer, config)
    _add_tokenizer(writer, config, tokenizer, chat)
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    tensors = [
        (ours, raw)
        for name, raw in _tensors(folder)
        if (ours := names.get_name(name, try_suffixes=(".weight", ".bias")))
    ]
    for name, raw in tensors:
        kind = _Q8 if raw.ndim == 2 else gguf.GGMLQuantizationType.F32
        size = math.prod(gguf.quant_shape_to_byte_shape(raw.shape, kind))
        writer.add_tensor_info(name, raw.shape, np.dtype(np.float32), size, kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_ti_data_to_file()
    heads = {"attn_q": config["num_attention_heads"], "attn_k": config["num_key_value_heads"]}
    for done, (name, raw) in enumerate(tensors, 1):
        if count := heads.get(name.split(".")[-2]):  # llama.cpp pairs rotary halves differently
            raw = raw.reshape(count, 2, -1, *raw.shape[1:]).swapaxes(1, 2).reshape(raw.shape)
        if raw.ndim == 2:  # a few rows at a time stay in the processor's cache
            rows = [gguf.quantize(_floats(raw[n : n + 64]), _Q8) for n in range(0, len(raw), 64)]
        writer.write_tensor_data(np.concatenate(rows) if raw.ndim == 2 else _floats(raw))
        progress(done, len(tensors))
    writer.close()


def _tensors(folder: Path) -> Iterator[tuple[str, NDArray[Any]]]:
    """numpy has no bfloat16, so safetensors' own reader can't load these without torch."""
    for path in sorted(folder.glob("model*.safetensors")):
        data = np.asarray(np.memmap(path, mode="r"))
        start = 8 + int.from_bytes(data[:8].tobytes(), "little")
        for name, entry in json.loads(data[8:start].tobytes()).items():
            if name != "__metadata__":
                first, last = entry["data_offsets"]
                raw = data[start + first : start + last].view(_TYPES[entry["dtype"]])
                yield name, raw.reshape(entry["shape"])


def _floats(raw: NDArray[Any]) -> NDArray[np.float32]:
    if raw.dtype == np.uint16:  # bfloat16 is the top half of a float32
        return (raw.astype(np.uint32) << 16).view(np.float32)
    return raw.astype(np.float32)


def _add_shape(writer: gguf.GGUFWriter, config: dict[str, Any]) -> None:
    writer.add_file_type(gguf.LlamaFileType.MOSTLY_Q8_0)
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_freq_base(config["rope_theta"])


def _add_tokenizer(writer: gguf.GGUFWriter, config: Any, tokenizer: Any, chat: Any) -> None:
    added = tokenizer["added_tokens"]
    special = {token["id"] for token in added if token["special"]}
    texts = {id: text for text, id in tokenizer["model"]["vocab"].items()}
    texts |= {token["id"]: token["content"] for token in added}
    ids, kinds = range(config["vocab_size"]), gguf.TokenType
    merges = tokenizer["model"]["merges"]
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list([texts.get(id, f"[PAD{id}]") for id in ids])
    writer.add_token_types([kinds.CONTROL if id in special else kinds.NORMAL for id in ids])
    writer.add_token_merges([pair if isinstance(pair, str) else " ".join(pair) for pair in merges])
    writer.add_bos_token_id(config["bos_token_id"])
    writer.add_eos_token_id(config["eos_token_id"])
    writer.add_add_bos_token(False)
    writer.add_chat_template(chat.get("chat_template"))
