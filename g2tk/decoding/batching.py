"""Run search inputs in batches of similar length, on several threads, and restore their order."""

from collections.abc import Callable, Sequence

from g2tk.decoding.base import SearchInput

_NOMINAL_SENTENCE_LENGTH = 64  # In tokens. A batch of longer sentences has proportionally fewer of them.


def map_in_batches[T](
    process_batch: Callable[[list[SearchInput]], list[T]],
    inputs: Sequence[SearchInput],
    batch_size: int,
    worker_count: int,
) -> list[T]:
    """Return the result of `process_batch` for each of `inputs`, with `batch_size` inputs in each of its calls."""
    lengths = [max(len(item.source_ids), len(item.prefix_ids), len(item.draft_ids)) for item in inputs]
    order = sorted(range(len(inputs)), key=lengths.__getitem__, reverse=True)
    batches, start = [], 0
    while start < len(order):
        max_length = max(_NOMINAL_SENTENCE_LENGTH, lengths[order[start]])
        stop = start + max(1, batch_size * _NOMINAL_SENTENCE_LENGTH // max_length)
        batches.append([inputs[index] for index in order[start:stop]])
        start = stop
    if min(worker_count, len(batches)) > 1:
        from concurrent.futures import ThreadPoolExecutor

        pool = ThreadPoolExecutor(worker_count)
        try:
            batch_results = list(pool.map(process_batch, batches))
        finally:
            pool.shutdown(cancel_futures=True)
    else:
        batch_results = list(map(process_batch, batches))
    result_by_index = dict(zip(order, (result for results in batch_results for result in results), strict=True))
    return [result_by_index[index] for index in range(len(inputs))]
