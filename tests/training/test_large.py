from itertools import count

import numpy as np
from hypothesis import given, strategies

from g2tk.text import subwords
from g2tk.text.vocabulary import Vocabulary
from g2tk.training import dataset, setup
from g2tk.training.dataset import DiskArray, EncodedDataset
from g2tk.training.parallel_corpus import ParallelCorpus, TrainingCorpora
from g2tk.training.train import train_model
from g2tk.training.trainer import Trainer
from tests.helpers import any_line, read_file_lines, write_file_lines


def get_contents(encoded):
    sequences = encoded.pad_sequences(np.arange(2 * len(encoded)))
    return sequences.tolist(), encoded.token_ids[:].tolist(), encoded.too_long_count, encoded.pair_counts


@given(strategies.lists(strategies.tuples(any_line, any_line)))
def test_corpus_yields_its_non_blank_pairs_and_counts_their_words(tmp_path_factory, pairs):
    pairs, directory = [*pairs, ("a b", "c")], tmp_path_factory.getbasetemp()
    sides = zip(*pairs, strict=True)
    corpus = ParallelCorpus([write_file_lines(directory / f"side{index}", side) for index, side in enumerate(sides)])
    assert list(corpus) == [pair for pair in pairs if all(pair)]
    assert corpus.pair_count + corpus.blank_pair_count == len(pairs)
    source_count, target_count = (side.words.total() for side in corpus.count_words())
    assert corpus.word_count == source_count + target_count
    assert corpus.source_fraction == source_count / corpus.word_count


def test_parallel_encoding_equals_serial_encoding(demo, monkeypatch):
    monkeypatch.setattr(dataset, "_PAIRS_PER_CHUNK", 300)
    corpora = [ParallelCorpus([demo / f"{split}.gloss", demo / f"{split}.text"]) for split in ("dev", "train")]
    statistics = TrainingCorpora(corpora[:1], corpora[0]).compute_statistics(None)  # Leaves some words OOV.
    vocabulary = Vocabulary.from_statistics(statistics, subwords.train_bpe_model(statistics.count_keys(), 200))
    named_pairs = [(corpus.name, corpus) for corpus in corpora]
    serial, parallel = (EncodedDataset.from_corpora(named_pairs, vocabulary, 16, processes) for processes in (1, 2))
    assert get_contents(serial) == get_contents(parallel) and serial.too_long_count


def test_large_corpus_is_reencoded_only_if_it_changed_or_the_cache_is_corrupt(toy, tmp_path, monkeypatch, capsys):
    datasets, cache_directory, run_numbers = [], tmp_path / "cache/encoded", count()
    monkeypatch.setattr(setup, "_MIN_CACHED_WORDS", 0)
    monkeypatch.setattr(setup, "export_graphs", lambda model: {})
    monkeypatch.setattr(Trainer, "run_training", lambda trainer: datasets.append(trainer.sampler.dataset))
    train_paths, dev_paths = ([toy / f"{split}.gloss", toy / f"{split}.text"] for split in ("train", "dev"))

    def uses_cache(paths=train_paths, **overrides):
        overrides |= {"cache_dir": cache_directory, "cpu_threads": 1, "dim_emb": 16}
        train_model("transformer", [paths], dev_paths, tmp_path / str(next(run_numbers)), overrides)
        return "Reusing" in capsys.readouterr().err

    assert not uses_cache() and uses_cache(seed=2) and get_contents(datasets[0]) == get_contents(datasets[1])
    assert isinstance(datasets[0].token_ids, DiskArray)

    monkeypatch.setattr(setup, "_MIN_CACHED_WORDS", 10**9)
    assert not uses_cache() and get_contents(datasets.pop()) == get_contents(datasets[0])

    monkeypatch.setattr(setup, "_MIN_CACHED_WORDS", 0)
    (cache_file,) = cache_directory.iterdir()
    corrupt_bytes = np.fromfile(cache_file, np.uint8)
    corrupt_bytes[1000] ^= 1
    corrupt_bytes.tofile(cache_file)
    assert not uses_cache() and get_contents(datasets[0]) == get_contents(datasets[2]) and uses_cache()

    reordered_paths = [train_paths[0], write_file_lines(tmp_path / "other", read_file_lines(train_paths[1])[::-1])]
    assert not uses_cache(reordered_paths) and not uses_cache(max_length=6) and not uses_cache(dim_vocabs=70)
    assert len(list(cache_directory.iterdir())) == 3
