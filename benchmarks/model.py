"""The simulator's speed and memory, compared with OpenCV, SciPy, APyTypes and C.

    ./run --bench python benchmarks/model.py [TABLE...]

It prints Markdown. The tables are peers, diffusion, terms, convergence, holes, wave, memory,
threads and features. Each time is the minimum of several calls, which alternate with the
peer's. Every peer's result is checked.
"""

import sys

from model_comparisons import measure_diffusion, measure_holes, measure_peers
from model_features import measure_features, measure_terms
from model_memory import measure_memory
from model_runs import measure_convergence, measure_threads, measure_wave

TABLES = {
    table.__name__.removeprefix("measure_"): table
    for table in (
        *(measure_peers, measure_diffusion, measure_terms, measure_convergence, measure_holes),
        *(measure_wave, measure_memory, measure_threads, measure_features),
    )
}


def main(arguments: list[str]) -> None:
    if unknown := set(arguments) - set(TABLES):
        sys.exit(f"no table {unknown.pop()!r}; the tables are {', '.join(TABLES)}")
    for name in arguments or TABLES:
        print(f"## {name.capitalize()}\n\n{' '.join((TABLES[name].__doc__ or '').split())}\n")
        for row_index, row in enumerate(TABLES[name]()):
            print("|", " | ".join(map(str, row)), "|", flush=True)
            if row_index == 0:
                print("|---" * len(row) + "|")
        print()


if __name__ == "__main__":
    main(sys.argv[1:])
