"""Tiny Hugging Face models with random weights, saved as the real ones are."""

import io
import json

import sentencepiece

FAMILIES = ("t5", "flan", "mt5", "marian", "opus", "bart", "mbart", "mbart50")
_MODEL_TYPES = {"flan": "t5", "byt5": "t5", "opus": "marian", "mbart50": "mbart"}


def train_sentencepiece(path, text, size):
    """Write a unigram model of `text` to `path`, and return its (piece, score) pairs."""
    model = io.BytesIO()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(text), model_writer=model, vocab_size=size, hard_vocab_limit=False, minloglevel=2,
        pad_id=0, eos_id=1, unk_id=2, bos_id=-1,
    )  # fmt: skip
    path.write_bytes(model.getvalue())
    processor = sentencepiece.SentencePieceProcessor(model_proto=model.getvalue())
    return [(processor.id_to_piece(i), processor.get_score(i)) for i in range(len(processor))]


def build_tokenizer(directory, family, text, size, target_text):
    import transformers as hf

    if family == "byt5":
        return hf.ByT5Tokenizer()
    if family == "bart":
        return hf.BartTokenizer().train_new_from_iterator([f" {line}" for line in text], 400, show_progress=False)
    source_model = target_model = directory / "source.spm"
    pieces = train_sentencepiece(source_model, text, size)
    if family == "opus":
        target_model = directory / "target.spm"
        pieces += train_sentencepiece(target_model, target_text, size)
    if family in ("marian", "opus"):
        vocab_file = directory / "vocab.json"
        vocab_file.write_text(json.dumps({piece: i for i, piece in enumerate(dict(pieces))}))
        return hf.MarianTokenizer(str(source_model), str(target_model), str(vocab_file))
    if family == "mbart":
        return hf.MBartTokenizer([(name, 0.0) for name in ("<s>", "<pad>", "</s>", "<unk>")] + pieces[3:])
    if family == "mbart50":
        return hf.MBart50Tokenizer(pieces)
    return hf.T5Tokenizer(pieces, extra_ids=0)


def write_hub_model(out, family, text, size=60, target_text=None):
    """Save a model of `family` to `out`. "opus" is a Marian model with a second tokenizer, for `target_text`."""
    import torch
    import transformers as hf

    out.mkdir()
    model_type = _MODEL_TYPES.get(family, family)
    tokenizer = build_tokenizer(out, family, text, size, target_text)
    shape = {"vocab_size": len(tokenizer), "d_model": 48, "pad_token_id": tokenizer.pad_token_id}
    decoder_start_id = tokenizer.eos_token_id if family in ("bart", "mbart50") else tokenizer.pad_token_id
    shape |= {"eos_token_id": tokenizer.eos_token_id, "decoder_start_token_id": decoder_start_id}
    if model_type in ("marian", "bart", "mbart"):
        for side in ("encoder", "decoder"):
            shape |= {f"{side}_layers": 2, f"{side}_attention_heads": 4, f"{side}_ffn_dim": 96}
        shape |= {"scale_embedding": True, "max_position_embeddings": 512, "init_std": 0.1}
    else:
        shape |= {"num_layers": 2, "num_heads": 4, "d_kv": 12, "d_ff": 96}
        shape |= {} if family == "t5" else {"feed_forward_proj": "gated-gelu", "tie_word_embeddings": False}
    torch.manual_seed(1)
    config = hf.AutoConfig.for_model(model_type, **shape)
    model = hf.AutoModelForSeq2SeqLM.from_config(config)
    if family in ("flan", "mt5"):  # The published ones have an output layer of their own.
        model.lm_head.weight = torch.nn.Parameter(torch.randn_like(model.lm_head.weight) * 0.1)
    model.save_pretrained(out)
    tokenizer.save_pretrained(out)
