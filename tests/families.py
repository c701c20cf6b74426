"""Tiny transformers models of every family, each with a real tokeniser of that family's class."""

import json
from dataclasses import dataclass, field

import sentencepiece
import tokenizers
import torch
import transformers

from simultrans.data.sentences import SAMPLE_SENTENCES

PAIRS = {
    "de": [
        "Der Zug hat Verspätung.",
        "Meine Schwester wohnt am Meer, nicht hier.",
        "Wir warten auf den Bus.",
    ],
    "zh": ["火车晚点了。", "我姐姐住在 New York 海边。", "我们等公共汽车。"],
    "en": ["The train is late.", "My sister lives near the sea, not here.", "We wait for the bus."],
}
_SIZES = {"layers": 2, "attention_heads": 2, "ffn_dim": 48}
BART = {f"{side}_{key}": n for side in ("encoder", "decoder") for key, n in _SIZES.items()}
BART |= {"d_model": 32, "dropout": 0.0, "scale_embedding": True, "init_std": 0.1}
LLAMA = {"hidden_size": 32, "intermediate_size": 48, "num_hidden_layers": 2}
LLAMA |= {"num_attention_heads": 4, "num_key_value_heads": 2, "initializer_range": 0.1}
CHAT = (
    "{% for m in messages %}<|start|>{{ m.role }}\n{{ m.content }}<|end|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|start|>assistant\n{% endif %}"
)


@dataclass
class Family:
    """`template` and `options` are how the family's own documentation says to call `generate`."""

    model: object
    tokenizer: object
    pair: str = "en-de"
    prompt: str | None = None
    template: str = "{text}"
    options: dict = field(default_factory=dict)
    reply_end: str = ""

    @property
    def sources(self):
        return PAIRS[self.pair[:2]]

    def inputs(self, text):
        text = self.template.format(text=text)
        if self.tokenizer.chat_template:
            turn = [{"role": "user", "content": text}]
            return self.tokenizer.apply_chat_template(turn, add_generation_prompt=True)["input_ids"]
        return self.tokenizer(text)["input_ids"]

    def generate(self, text):
        ids = self.inputs(text)
        options = {"max_new_tokens": 60, "num_beams": 1, "do_sample": False} | self.options
        output = self.model.generate(torch.tensor([ids]), **options)[0]
        reply = output if self.model.config.is_encoder_decoder else output[len(ids) :]
        tags = [self.options[key] for key in self.options if key.endswith("token_id")]
        reply = [token for token in reply.tolist() if token not in tags]
        return self.tokenizer.decode(reply, skip_special_tokens=True).strip().split("\n")[0]

    def learn(self):
        """Random weights would repeat one token for ever, and agree with anything."""
        model, tokenizer, losses = self.model, self.tokenizer, []
        rows = []
        for source, target in zip(self.sources, PAIRS[self.pair[-2:]], strict=True):
            ids = self.inputs(source)
            reply = tokenizer.encode(target + self.reply_end, add_special_tokens=False)
            reply = [*reply, tokenizer.eos_token_id]
            if model.config.is_encoder_decoder:
                first = self.options.get(
                    "decoder_start_token_id", model.config.decoder_start_token_id
                )
                reply = [
                    self.options[k] for k in self.options if k == "forced_bos_token_id"
                ] + reply
                rows.append(
                    {"input_ids": ids, "decoder_input_ids": [first, *reply[:-1]], "labels": reply}
                )
            else:
                rows.append({"input_ids": ids + reply, "labels": [-100] * len(ids) + reply})
        optimizer = torch.optim.Adam(model.parameters(), 5e-3)
        while len(losses) < 900 and max(losses[-3:], default=1) > 0.15:
            optimizer.zero_grad()
            loss = model(**{k: torch.tensor([v]) for k, v in rows[len(losses) % 3].items()}).loss
            loss.backward()
            torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
            optimizer.step()
            losses.append(loss.item())
        assert max(losses[-3:]) <= 0.15
        model.eval()


def _text():
    return [*SAMPLE_SENTENCES.read_text().splitlines()[:40], *sum(PAIRS.values(), [])]  # noqa: RUF017


def _pieces(folder):
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(_text()),
        model_prefix=folder / "spm",
        vocab_size=180,
        character_coverage=1.0,
        minloglevel=2,
    )
    spm = sentencepiece.SentencePieceProcessor(str(folder / "spm.model"))
    return [(spm.id_to_piece(i), spm.get_score(i)) for i in range(3, len(spm))]


def _vocabulary(folder, specials, pieces):
    names = [*specials, *(piece for piece, _ in pieces)]
    (folder / "vocab.json").write_text(json.dumps({name: i for i, name in enumerate(names)}))
    return str(folder / "vocab.json"), str(folder / "spm.model")


def _marian(folder, tags, target, **changes):
    vocabulary, spm = _vocabulary(folder, ["</s>", "<unk>", "<pad>", *tags], _pieces(folder))
    tokenizer = transformers.MarianTokenizer(spm, spm, vocabulary, None, "en", target)
    size, ids = len(tokenizer), {"pad_token_id": 2, "decoder_start_token_id": 2, "eos_token_id": 0}
    config = transformers.MarianConfig(
        vocab_size=size,
        decoder_vocab_size=size,
        activation_function="swish",
        **ids,
        **BART | changes,
    )
    model = transformers.MarianMTModel(config)
    model.final_logits_bias.normal_(std=0.5)
    model.generation_config.bad_words_ids = [[2]]
    return model, tokenizer


def marian(folder):
    return Family(*_marian(folder, [], "de"))


def marian_multilingual(folder):
    parts = _marian(folder, [">>fra<<", ">>deu<<", ">>cmn_Hans<<", ">>cmn_Hant<<"], "mul")
    return Family(*parts, "en-zh", template=">>cmn_Hans<< {text}")


def marian_lopsided(folder):
    return Family(*_marian(folder, [], "de", decoder_ffn_dim=24))


def _m2m(tokenizer, size):
    ids = {"pad_token_id": 1, "eos_token_id": 2, "decoder_start_token_id": 2}
    config = transformers.M2M100Config(
        vocab_size=size,
        encoder_layerdrop=0,
        decoder_layerdrop=0,
        attention_dropout=0,
        **ids,
        **BART,
    )
    return transformers.M2M100ForConditionalGeneration(config), tokenizer


def m2m100(folder):
    files = _vocabulary(folder, ["<s>", "<pad>", "</s>", "<unk>"], _pieces(folder))
    tokenizer = transformers.M2M100Tokenizer(*files, src_lang="zh")
    options = {"forced_bos_token_id": tokenizer.get_lang_id("en")}
    return Family(*_m2m(tokenizer, len(tokenizer) + 110), "zh-en", options=options)


def nllb(folder):
    bpe = tokenizers.SentencePieceBPETokenizer()
    specials = ["<s>", "<pad>", "</s>", "<unk>"]
    bpe.train_from_iterator(_text(), 250, special_tokens=specials, show_progress=False)
    trained = json.loads(bpe.to_str())["model"]
    merges = list(map(tuple, trained["merges"]))
    tokenizer = transformers.NllbTokenizer(trained["vocab"], merges, src_lang="deu_Latn")
    options = {"forced_bos_token_id": tokenizer.convert_tokens_to_ids("zho_Hans")}
    return Family(*_m2m(tokenizer, len(tokenizer)), "de-zh", options=options)


def _mbart(kind, folder, key):
    specials = [(name, 0.0) for name in ("<s>", "<pad>", "</s>", "<unk>")]
    tokenizer = kind(vocab=[*specials, *_pieces(folder)], src_lang="de_DE")
    config = transformers.MBartConfig(vocab_size=len(tokenizer), decoder_start_token_id=2, **BART)
    options = {key: tokenizer.convert_tokens_to_ids("en_XX")}
    return Family(
        transformers.MBartForConditionalGeneration(config), tokenizer, "de-en", options=options
    )


def mbart(folder):
    return _mbart(transformers.MBartTokenizer, folder, "decoder_start_token_id")


def mbart50(folder):
    return _mbart(transformers.MBart50Tokenizer, folder, "forced_bos_token_id")


def _t5(folder, tags, kind="T5"):
    specials = [(name, 0.0) for name in ("<pad>", "</s>", "<unk>", *tags)]
    tokenizer = transformers.T5Tokenizer(vocab=[*specials, *_pieces(folder)], extra_ids=0)
    config = getattr(transformers, f"{kind}Config")(
        vocab_size=len(tokenizer),
        d_model=32,
        d_kv=12,
        d_ff=32,
        num_layers=2,
        num_decoder_layers=1,
        num_heads=2,
        dropout_rate=0.0,
        feed_forward_proj="gated-gelu",
        decoder_start_token_id=0,
    )
    return getattr(transformers, f"{kind}ForConditionalGeneration")(config), tokenizer


def madlad(folder):
    return Family(*_t5(folder, ["<2de>", "<2fr>", "<2zh>", "<2zh_Hant>"]), template="<2de> {text}")


def t5_prompted(folder):
    return Family(*_t5(folder, []), "de-en", "To English: {text}", "To English: {text}")


def mt5_prompted(folder):
    return Family(*_t5(folder, [], "MT5"), "en-de", "Say {text} in German", "Say {text} in German")


def _causal(kind, chat, pair="en-de", **sizes):
    bpe = tokenizers.Tokenizer(tokenizers.models.BPE())
    # As in Qwen and Llama 3, a mark and the newline after it are one token.
    words = tokenizers.Regex(r" ?\p{L}+| ?[^\s\p{L}]+\n*|\s+")
    bytewise = tokenizers.pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)
    split = tokenizers.pre_tokenizers.Split(words, "isolated")
    bpe.pre_tokenizer = tokenizers.pre_tokenizers.Sequence([split, bytewise])
    bpe.decoder = tokenizers.decoders.ByteLevel()
    trainer = tokenizers.trainers.BpeTrainer(
        vocab_size=380,
        special_tokens=["<|end|>", "<|start|>"],
        initial_alphabet=bytewise.alphabet(),
        show_progress=False,
    )
    bpe.train_from_iterator([f"{line}\n" for line in _text()], trainer)
    tokenizer = transformers.PreTrainedTokenizerFast(
        tokenizer_object=bpe, eos_token="<|end|>", chat_template=CHAT if chat else None
    )
    ids = {"vocab_size": len(tokenizer), "eos_token_id": 0, "bos_token_id": 1, "pad_token_id": 0}
    model = transformers.AutoModelForCausalLM.from_config(
        transformers.AutoConfig.for_model(kind, **ids, **sizes)
    )
    prompt = "Translate: {text}" if chat else "Source: {text}\nTarget:"
    return Family(model, tokenizer, pair, prompt, prompt, reply_end="\nMore" * (kind != "llama"))


def llama_chat(folder):
    return _causal("llama", True, "en-zh", **LLAMA)


def mistral_windowed(folder):
    family = _causal("mistral", True, sliding_window=24, **LLAMA)
    family.model.generation_config.repetition_penalty = 1.3
    return family


def gpt2(folder):
    drops = dict.fromkeys(("resid_pdrop", "embd_pdrop", "attn_pdrop"), 0.0)
    return _causal("gpt2", False, n_embd=32, n_layer=2, n_head=2, n_positions=256, **drops)


def bloom(folder):
    return _causal("bloom", False, hidden_size=32, n_layer=2, n_head=2)


def lfm2_hybrid(folder):
    return _causal("lfm2", False, layer_types=["conv", "full_attention"], **LLAMA)


FAMILIES = {
    build.__name__: build
    for build in (
        *(marian, marian_multilingual, marian_lopsided, m2m100, nllb, mbart, mbart50, madlad),
        *(t5_prompted, mt5_prompted, llama_chat, mistral_windowed, gpt2, bloom, lfm2_hybrid),
    )
}
_built = {}


def saved(name, tmp_path_factory):
    """The family, trained on three sentences, and its folder."""
    if name not in _built:
        folder = tmp_path_factory.mktemp(name)
        torch.manual_seed(0)
        family = FAMILIES[name](folder)
        family.learn()
        family.model.save_pretrained(folder / "model")
        family.tokenizer.save_pretrained(folder / "model")
        _built[name] = family, folder / "model"
    return _built[name]
