"""Loads a model and answers a long prompt. Prints the bytes of the weights and the cache, and the pool's peak."""

import argparse
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait

import metalloid
import metalloid.llm

PROMPT_TOKENS = 2048
NEW_TOKENS = 32
POLL_SECONDS = 0.001


def peak_growth(read: Callable[[], int], work: Callable[[], object]) -> int:
    start = peak = read()
    with ThreadPoolExecutor(1) as pool:
        job = pool.submit(work)
        while wait([job], POLL_SECONDS).not_done:
            peak = max(peak, read())
        job.result()
    return max(peak, read()) - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder")
    parser.add_argument("device", type=metalloid.Device)
    parser.add_argument("bits", type=int, help="0 leaves the weights as they are")
    arguments = parser.parse_args()

    def answer() -> None:
        model = metalloid.llm.load(arguments.folder, arguments.device, bits=arguments.bits or None)
        cache = metalloid.llm.Cache()
        model.generate([0] * PROMPT_TOKENS, NEW_TOKENS, stop_tokens=[], cache=cache)
        print(model.weight_bytes + cache.nbytes)

    print(peak_growth(lambda: arguments.device.memory_in_use, answer))


if __name__ == "__main__":
    main()
