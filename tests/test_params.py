import re
import shutil

import pytest

from actionmill.errors import InputError
from actionmill.models.catalog import Catalog
from actionmill.models.registry import find_network
from actionmill.storage.source_code import source_key
from actionmill.workflow.project import template


@pytest.fixture
def catalog(tmp_path):
    def load(text):
        (tmp_path / "params.yaml").write_text(text)
        return Catalog(tmp_path / "params.yaml")

    return load


def test_shipped_hdca_is_the_papers():
    shipped = Catalog(template() / "params.yaml")
    assert shipped.paper("hdca").departures == ()
    assert "train.optimizer is adamw, not sgd" in shipped.paper("hdca-tiny").departures


def test_variant_is_laid_over_its_base(catalog):
    loaded = catalog("models: {hdca: {train: {epochs: 3}}, mine: {base: hdca, train: {lr: 1e-4}}}")
    train = loaded.model("mine").train
    assert (train.epochs, train.lr, train.batch_size) == (3, 0.0001, 32)


def test_spelling_of_a_number_does_not_matter(catalog):
    texts = [f"models: {{hdca: {{options: {{alpha: {one}}}}}}}" for one in ("1", "1e0", "'1.0'")]
    assert len({catalog(text).model("hdca").model_dump_json() for text in texts}) == 1


def test_seed_is_no_departure_but_a_smaller_cache_is(catalog):
    loaded = catalog("{frames: {short_side: 128}, models: {hdca: {train: {seed: 5}}}}")
    assert loaded.paper("hdca").departures == ("frames.short_side is 128, not 256",)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("frame: {}", "frame is not a setting. Did you mean 'frames'?"),
        (
            "models: {hdca: {train: {Epoch: 1}}}",
            "hdca.train.Epoch is not a setting. Did you mean 'epochs'?",
        ),
        ("models: {hdca: {inputs: {clip: {frame: 1}}}}", "Did you mean 'frames'?"),
        (
            "models: {hdca: {options: {alfa: 1}}}",
            "options.alfa is not a setting. Did you mean 'alpha'?",
        ),
        ("models: {hdca: {train: {lr: -1}}}", "train.lr is -1. Input should be greater than 0"),
        ("models: {hdca: {train: {lr: .nan}}}", "train.lr is nan"),
        ("models:\n hdca:\n  train:\n   lr: 0,01", "train.lr is '0,01'"),
        ("models: {hdca: {train: {epochs: true}}}", "train.epochs is True"),
        ("models: {hdca: {train: {optimizer: adam}}}", "'sgd' or 'adamw'"),
        ("models: {hdca: {train: {patience: 3}}}", "set keep to best"),
        ("models: {hdca: {splits: 1}}", "splits is 1. Input should be a list"),
        ("models: {hdac: {train: {lr: 1}}}", "Did you mean 'hdca'?"),
        ("models: {a: {bse: hdca}}", "needs a `base` or a `network`"),
        (
            "models: {a: {base: hcda}}",
            "models.a.base: There is no model 'hcda'. Did you mean 'hdca'?",
        ),
        ("models: {a: {base: b}, b: {base: a}}", "its own base"),
        ("models: {my_net: {base: hdca}}", "only letters, digits"),
        ("models: {hdca: {network: hdac}}", "Did you mean 'hdca'?"),
        ("models: {dualstream: {options: {flow: {weights: w.pt}}}}", "`pretrained` is false"),
        ("runtime: {workers: some}", "runtime.workers is 'some'"),
        ("frames:\n\tmax_fps: 1", "line 2"),
        ("frames: {}\nframes: {}", "duplicate key"),
        ("studies: {a: {models: [hdca]}}", "both `datasets` and `models`"),
        ("studies: {a: {experiments: [x], seed: 1}}", "Did you mean 'seeds'?"),
        ("- 1", "the top level"),
    ],
)
def test_mistakes_are_named(catalog, text, message):
    with pytest.raises(InputError, match=re.escape(message)):
        catalog(text)


def test_a_models_key_follows_its_code_and_imports_but_not_its_comments(tmp_path, monkeypatch):
    models = shutil.copytree(find_network("hdca").parents[1], tmp_path / "models")
    monkeypatch.setattr("actionmill.storage.source_code._PACKAGE", tmp_path)

    def key_after(file, old, new):
        source = (models / file).read_text()
        assert old in source
        (models / file).write_text(source.replace(old, new))
        return source_key(models / "hdca/__init__.py")

    original = source_key(models / "hdca/__init__.py")
    assert key_after("hdca/network.py", "# Table 1", "# The table") == original
    assert key_after("hdca/network.py", '"""HDCA', '"""') == original
    assert key_after("tuning.py", "nn.Identity()", "nn.Sequential()") == original
    edited = key_after("hdca/network.py", "EXPANSION = 4", "EXPANSION = 2")
    assert len({original, edited, key_after("hdca/contrastive.py", ".mean()", ".sum()")}) == 3


def test_suffixes_and_per_dataset_settings(catalog):
    loaded = catalog("models: {dualstream-gated: {per_dataset: {ucf11: {train: {lr: 0.5}}}}}")
    model = loaded.model("dualstream-gated+kfold+seed7", "ucf11")
    assert (model.protocol, model.train.seed, model.train.lr) == ("kfold", 7, 0.5)
    epochs = [
        loaded.model(name, dataset).train.epochs
        for name in ("dualstream-gated", "dualstream-flow")
        for dataset in ("ucf11", "ucf50")
    ]
    assert epochs == [10, 7, 50, 30]


def test_shipped_studies_follow_their_papers():
    shipped = Catalog(template() / "params.yaml")
    rows = {row for study in shipped.studies.values() for row in study.rows}
    papers = {row: shipped.paper(*row.split("_")[::-1]) for row in rows}
    assert {row for row, paper in papers.items() if paper.departures} == {
        "ucf11_dualstream-attention-map",
        "ucf50_dualstream-attention-map",
    }
    assert papers["hmdb51_hdca-no-icl"].claims["hmdb51"] == 77.2
    assert papers["ucf11_dualstream-late+random"].protocol == "random"
