"""Each library loads the export of a folder that it wrote, and gets the same model."""

import dataclasses
import json
import shutil
import sys
from unittest import mock

import pytest
import safetensors.torch
import torch
import transformers

from support.programs import CLI, run
from support.published import MINILM

FORMATS = ["safetensors", "pytorch"]
AUDIO = torch.linspace(-1, 1, 400)[None]
ARPA = (
    "\\data\\\nngram 1=4\nngram 2=1\n\n"
    "\\1-grams:\n-1\t<unk>\n-1\t<s>\t0\n-1\t</s>\n-1\tab\t0\n\n"
    "\\2-grams:\n-1\t<s> ab\n\n\\end\\\n"
)


def exported(source, format="safetensors"):
    """The source is then removed, so that no loader can fall back on it."""
    out = source.with_name("out")
    result = run(CLI, "export", source, out, "--format", format)
    assert not (out / "OMITTED.txt").exists(), result.stderr
    shutil.rmtree(source)
    return out


def speech_model():
    config = transformers.Wav2Vec2Config(
        **{"vocab_size": 5, "hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2},
        **{"intermediate_size": 16, "conv_dim": [8], "conv_stride": [5], "conv_kernel": [10]},
        **{"num_conv_pos_embeddings": 4, "num_conv_pos_embedding_groups": 2},
        **{"adapter_attn_dim": 4, "do_stable_layer_norm": True},
    )
    return transformers.Wav2Vec2ForCTC(config).eval()


@pytest.mark.parametrize("format", FORMATS)
def test_a_speech_model_with_an_adapter_for_each_language(tmp_path, format):
    model, folder, expected = speech_model(), tmp_path / "mms", {}
    model.save_pretrained(folder)
    for language in ["eng", "deu"]:
        adapter = {name: torch.randn_like(w) for name, w in model._get_adapters().items()}
        safetensors.torch.save_file(adapter, folder / f"adapter.{language}.safetensors")
        model.load_state_dict(adapter, strict=False)
        expected[language] = model(AUDIO).logits
    out = exported(folder, format)
    for language, logits in expected.items():
        again = transformers.Wav2Vec2ForCTC.from_pretrained(out, target_lang=language)
        assert torch.equal(again(AUDIO).logits, logits)


def test_a_speech_model_with_a_language_model(tmp_path):
    import pyctcdecode

    folder, letters = tmp_path / "w2v", ["<pad>", "|", "<unk>", "a", "b"]
    speech_model().save_pretrained(folder)
    (tmp_path / "vocab.json").write_text(json.dumps({c: i for i, c in enumerate(letters)}))
    (tmp_path / "2gram.arpa").write_text(ARPA)
    transformers.Wav2Vec2ProcessorWithLM(
        feature_extractor=transformers.Wav2Vec2FeatureExtractor(),
        tokenizer=transformers.Wav2Vec2CTCTokenizer(
            tmp_path / "vocab.json", bos_token=None, eos_token=None
        ),
        decoder=pyctcdecode.build_ctcdecoder(letters, str(tmp_path / "2gram.arpa")),
    ).save_pretrained(folder)
    # Wav2Vec2ProcessorWithLM.from_pretrained of transformers 5.27 fails on any folder.
    decoder = pyctcdecode.BeamSearchDecoderCTC.load_from_dir(str(exported(folder)))
    assert decoder.decode(20 * torch.eye(5)[[3, 4]].numpy()) == "ab"
    assert decoder._language_model.order == 2


@pytest.mark.parametrize("format", FORMATS)
def test_a_router_of_sentence_transformers(tmp_path, format):
    from sentence_transformers import SentenceTransformer
    from sentence_transformers.base.modules import Dense, Router

    model = SentenceTransformer(MINILM)
    model.append(Router.for_query_document([Dense(384, 4)], [Dense(384, 4)]))
    model.save(str(tmp_path / "st"), create_model_card=False)
    again = SentenceTransformer(str(exported(tmp_path / "st", format)))
    for encode in [SentenceTransformer.encode_query, SentenceTransformer.encode_document]:
        assert (encode(again, "a sentence") == encode(model, "a sentence")).all()


@pytest.mark.parametrize("format", FORMATS)
@pytest.mark.parametrize("stored", ["consolidated.safetensors", "consolidated.00.pth"])
def test_mistrals_own_layout(tmp_path, monkeypatch, stored, format):
    # Its attention needs a GPU, and loading does not.
    for module in ["", ".ops", ".ops.fmha", ".ops.fmha.attn_bias"]:
        monkeypatch.setitem(sys.modules, "xformers" + module, mock.MagicMock())
    from mistral_inference.transformer import Transformer, TransformerArgs

    sizes = {"dim": 8, "n_layers": 1, "head_dim": 4, "hidden_dim": 8, "vocab_size": 5}
    arguments = TransformerArgs(**sizes, n_heads=2, n_kv_heads=1, norm_eps=1e-5)
    weights = Transformer(arguments).state_dict()
    (folder := tmp_path / "mistral").mkdir()
    (folder / "params.json").write_text(json.dumps(dataclasses.asdict(arguments)))
    (torch.save if stored.endswith("pth") else safetensors.torch.save_file)(
        weights, folder / stored
    )
    again = Transformer.from_folder(exported(folder, format), device="cpu").state_dict()
    torch.testing.assert_close(again, weights, rtol=0, atol=0)


def test_a_model_with_its_own_code(tmp_path):
    folder = tmp_path / "own"
    config = transformers.GPT2Config(n_layer=1, n_embd=8, n_head=2, vocab_size=5)
    config.auto_map = {"AutoModel": "modeling_own.OwnModel"}
    (model := transformers.GPT2Model(config).eval()).save_pretrained(folder)
    (folder / "helper.py").write_text("ANSWER = 42\n")
    (folder / "modeling_own.py").write_text(
        "import transformers\nfrom .helper import ANSWER\n"
        "class OwnModel(transformers.GPT2Model):\n    answer = ANSWER\n"
    )
    (folder / "LICENSE").write_text("MIT")
    out = exported(folder)
    again = transformers.AutoModel.from_pretrained(out, trust_remote_code=True)
    assert (again.answer, (out / "LICENSE").read_text()) == (42, "MIT")
    torch.testing.assert_close(again.state_dict(), model.state_dict(), rtol=0, atol=0)
