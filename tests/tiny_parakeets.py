"""Small random Parakeets, saved as the Hub holds them."""

import torch
import transformers as tf
from tokenizers import Tokenizer, decoders, models, pre_tokenizers

TOKENS = ["<unk>", "▁", *"abcdefghijklmnopqrstuvwxyz.жи", "▁a", "▁t", "▁ж", "<pad>"]
ENCODER = {"hidden_size": 64, "intermediate_size": 48, "num_hidden_layers": 2, "num_mel_bins": 16}
ENCODER |= {"num_attention_heads": 2, "subsampling_conv_channels": 16}
_TRANSDUCER = {"decoder_hidden_size": 32, "blank_token_id": len(TOKENS) - 1}
_NO_BIASES = {"attention_bias": False, "convolution_bias": False, "scale_input": False}
KINDS = {
    "TDT": (_TRANSDUCER, _NO_BIASES),
    "RNNT": (_TRANSDUCER | {"max_symbols_per_step": 3}, {"subsampling_factor": 4}),
    "CTC": ({}, {"conv_kernel_size": 5, "num_attention_heads": 4}),
}


def save_parakeet(folder, kind, dtype=torch.float32):
    """Returns the model in float32, and its feature extractor."""
    head, encoder = KINDS[kind]
    sizes = {"vocab_size": len(TOKENS), "pad_token_id": len(TOKENS) - 1}
    config = getattr(tf, f"Parakeet{kind}Config")(encoder_config=ENCODER | encoder, **sizes, **head)
    torch.manual_seed(0)
    model = getattr(tf, f"ParakeetFor{kind}")(config).eval()
    for name, tensor in model.state_dict().items():
        if name.endswith(("running_var", "norm.weight")) or ("norm_" in name and "weight" in name):
            tensor.uniform_(0.5, 1.5)
        elif tensor.is_floating_point():
            tensor.normal_(0, 1.5 / tensor[0].numel() ** 0.5 if tensor.ndim > 1 else 0.1)
        tensor.copy_(tensor.to(dtype)) if tensor.is_floating_point() else None
    if kind != "CTC":
        model.decoder.embedding.weight.data *= 8  # So that the tokens so far matter.
        model.decoder.decoder_projector.weight.data *= 8
        model.joint.head.weight.data *= 4
        model.joint.head.bias.data[len(TOKENS) - 1] += 4
        model.joint.head.bias.data[len(TOKENS) :][:1] -= 8  # Or it would stay on one frame.
        model.generation_config.decoder_start_token_id = len(TOKENS) - 1
        durations = range(len(TOKENS), model.joint.head.out_features)
        model.generation_config.suppress_tokens = list(durations)
    stored = {k: v.to(dtype) if v.is_floating_point() else v for k, v in model.state_dict().items()}
    model.save_pretrained(folder, state_dict=stored)
    merges = [("▁", letter) for letter in "atж"]
    vocabulary = {token: id for id, token in enumerate(TOKENS)}
    backend = Tokenizer(models.BPE(vocabulary, merges, unk_token="<unk>"))
    backend.pre_tokenizer, backend.decoder = pre_tokenizers.Metaspace(), decoders.Metaspace()
    tokenizer = tf.ParakeetTokenizer(tokenizer_object=backend, unk_token="<unk>", pad_token="<pad>")
    tokenizer.save_pretrained(folder)
    features = tf.ParakeetFeatureExtractor(feature_size=ENCODER["num_mel_bins"])
    features.save_pretrained(folder)
    return model, features
