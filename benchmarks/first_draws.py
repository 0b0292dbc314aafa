"""Time the first draws of a new model in a new process, and compare with nutpie's compile time.

    taskset -c 0 python -m benchmarks.first_draws [MODEL ...] [--peers DIRECTORY] [--alone]

Each library builds the model and takes 5 draws after 20 of warm-up. Imports are not timed.
nutpie's caches are empty. probad's cache is primed by sampling one other model, and the time of
that run, with an empty cache, is reported too.
"""

import argparse
import shutil
import tempfile
from pathlib import Path

from benchmarks.nuts import import_peers
from benchmarks.posteriors import DIRECTORY
from benchmarks.timing import PEERS_DIRECTORY, in_new_process, machine

OURS = """
import time, warnings
import probad as pb
from benchmarks import posteriors
warnings.simplefilter("ignore", pb.ProbadWarning)
data = posteriors.load({name!r})
start = time.perf_counter()
pb.sample(**posteriors.{name}(data), chains=1, warmup=20, draws=5, seed=0)
print(time.perf_counter() - start)
"""
NUTPIE = """
import pathlib, sys
sys.dont_write_bytecode = True
sys.path.insert(0, {peers!r})
import nuts_peers
data = nuts_peers.load_data({model!r}, {data!r})
print(nuts_peers.peer_nutpie({model!r}, data, "diag", pathlib.Path({cache!r}))[0])
"""
OTHER_MODEL = "mesquite"


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("models", nargs="*")
    parser.add_argument("--peers", type=Path, default=PEERS_DIRECTORY)
    parser.add_argument("--alone", action="store_true", help="leave nutpie out")
    args = parser.parse_args()
    nuts_peers = import_peers(args.peers)
    print(f"{machine() if args.alone else machine('nutpie')}\n")
    print("| Model | probad, s | Whole process, s | nutpie, s | Ratio |\n|---|--:|--:|--:|--:|")
    with tempfile.TemporaryDirectory() as scratch:
        support = f"{scratch}/support"
        first = in_new_process(OURS.format(name=OTHER_MODEL), PROBAD_CACHE_DIR=support)
        print(
            f"| {OTHER_MODEL}, nothing cached | {first[0]:.1f} | {first[1]:.1f} | | |", flush=True
        )
        for model in args.models or nuts_peers.MODELS:
            cache, name = f"{scratch}/{model}", nuts_peers.MODELS[model][0]
            shutil.copytree(support, cache)
            ours, whole = in_new_process(OURS.format(name=name), PROBAD_CACHE_DIR=cache)
            cells = " |"
            if not args.alone:
                places = {"peers": str(args.peers), "data": str(DIRECTORY), "cache": cache}
                theirs, _ = in_new_process(NUTPIE.format(model=model, **places))
                cells = f"{theirs:.1f} | {ours / theirs:.2f}"
            print(f"| {model} | {ours:.1f} | {whole:.1f} | {cells} |", flush=True)


if __name__ == "__main__":
    main()
