"""Run experiments by name: python -m experiments recognition --scale reduced"""

import argparse
from pathlib import Path

from experiments import cost, doppler, profile_pictures, profiles
from experiments.scales import SCALES
from experiments.study import Study

EXPERIMENTS = {
    run.__name__.replace("_", "-"): run
    for run in (
        profiles.recognition,
        profiles.sample_sizes,
        profiles.lambda_sweep,
        profiles.rejection,
        profile_pictures.profile_attention,
        profile_pictures.features,
        doppler.denoising,
        doppler.noise,
        doppler.depth,
        doppler.padding,
        doppler.doppler_attention,
        cost.cost,
    )
}


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(
        "python -m experiments",
        description="The papers' experiments, on simulated data. A run that is stopped goes on where it left off.",
        epilog="\n".join(f"{name:19}{run.__doc__}" for name, run in EXPERIMENTS.items()),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("names", nargs="+", choices=[*EXPERIMENTS, "all"], metavar="NAME", help="as below, or all")
    parser.add_argument("--scale", choices=SCALES, default="reduced", help="full is the papers' size, for a GPU")
    parser.add_argument("--seed", type=int, default=0, help="for the models; the data stays the same")
    parser.add_argument("-o", "--output", type=Path, default=Path("out/experiments"), metavar="FOLDER")
    asked = parser.parse_args(arguments)
    study = Study(SCALES[asked.scale], asked.output / f"{asked.scale}-seed-{asked.seed}", asked.seed)
    for name in EXPERIMENTS if "all" in asked.names else asked.names:
        EXPERIMENTS[name](study)


if __name__ == "__main__":
    main()
