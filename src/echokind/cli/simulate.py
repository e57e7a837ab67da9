"""`echokind simulate`: write a labelled data set of simulated flights."""

import shlex
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from echokind.cli.terminal import say
from echokind.errors import InputError

DWELLS = (1024, 2048, 3072)
_IQ, _PROFILES = "Rotorcraft only", "Aircraft only"


class Family(StrEnum):
    rotorcraft = "rotorcraft"
    aircraft = "aircraft"


def _option(text: str, default: str, panel: str | None = None, metavar: str | None = None) -> Any:
    """An option that is None unless given, so that the library's default holds."""
    return Option(help=text, show_default=default, rich_help_panel=panel, metavar=metavar)


def simulate(
    family: Annotated[Family, Argument(help="rotorcraft: IQ as SigMF. aircraft: range profiles as .npy.")],
    output: Annotated[Path, Option("--output", "-o", help="A new or empty folder.")],
    types: Annotated[
        str | None,
        _option(
            "Rotorcraft: hexacopter, helicopter-3-blade, helicopter-4-blade, quadcopter, bird. "
            "Aircraft: yak-42, an-26, citation.",
            "all",
            metavar="NAME,NAME",
        ),
    ] = None,
    flights: Annotated[int, Option(help="Flights of each type.")] = 8,
    carrier: Annotated[float | None, _option("Carrier frequency in Hz.", "5.52e9")] = None,
    snr: Annotated[
        str | None,
        _option("Echo over noise per sample in dB: a range, or one value.", "3,18; aircraft 5,20", metavar="LOW,HIGH"),
    ] = None,
    seed: Annotated[int, Option(help="The same seed gives the same flights.")] = 0,
    duration: Annotated[float | None, _option("Seconds in a flight.", "4", _IQ)] = None,
    prf: Annotated[float | None, _option("Pulses a second.", "10000", _IQ)] = None,
    clutter: Annotated[str | None, _option('Clutter over noise in dB, or "none".', "5,25", _IQ, "LOW,HIGH")] = None,
    profiles: Annotated[int | None, _option("Profiles in a flight.", "200", _PROFILES)] = None,
    cells: Annotated[int | None, _option("Range cells across the 96 m window.", "256", _PROFILES)] = None,
    outlier_types: Annotated[
        int | None, _option("Write this many random aircraft types: alone, or beside --types.", "none", _PROFILES)
    ] = None,
) -> None:
    """Write simulated flights, a folder for each class, ready for `echokind train`.

    Speed, geometry, SNR and gain vary between flights. Example: echokind simulate rotorcraft -o data
    """
    from echokind import simulate as simulator
    from echokind.simulate.writing import check_unused

    is_iq = family is Family.rotorcraft
    iq_options = {"--duration": duration, "--prf": prf, "--clutter": clutter}
    profile_options = {"--profiles": profiles, "--cells": cells, "--outlier-types": outlier_types}
    if misplaced := _given(**(profile_options if is_iq else iq_options)):
        raise InputError(f"{', '.join(misplaced)} cannot be used for {family}. Leave that out.")
    check_unused(output)

    chosen: list[Any] | None = None if types is None else [name.strip() for name in types.split(",")]
    if outlier_types is not None:
        chosen = [*(chosen or []), *simulator.random_aircraft(outlier_types, seed)]
    radar = simulator.Radar(**_given(carrier_hz=carrier, prf=prf))
    options = _given(types=chosen, n_flights=flights, radar=radar, snr_db=_levels("--snr", snr), seed=seed)
    if is_iq:
        options |= {"clutter_db": None} if clutter == "none" else _given(clutter_db=_levels("--clutter", clutter))
        flown = simulator.rotorcraft_flights(**options, **_given(duration_s=duration))
        dwells = ",".join(str(dwell) for dwell in DWELLS if dwell <= len(flown[0].samples))
        reading = ["--dwell", dwells] if dwells else []
    else:
        flown = simulator.aircraft_flights(**options, **_given(n_profiles=profiles, n_cells=cells))
        reading = ["--kind", "profile"]
    simulator.write_flights(flown, output)

    labels = list(dict.fromkeys(flight.label for flight in flown))
    size = f"{len(flown[0].samples):,} {'pulses' if is_iq else 'profiles'}"
    say(f"Wrote simulated flights of {size} to {output}: {flights} each of {', '.join(labels)}.")
    if len(labels) > 1:
        say(f"Next: {shlex.join(['echokind', 'train', str(output), '-o', 'model.ek', *reading])}")


def _given(**options: Any) -> dict[str, Any]:
    return {name: value for name, value in options.items() if value is not None}


def _levels(option: str, text: str | None) -> tuple[float, float] | None:
    if text is None:
        return None
    low, comma, high = text.partition(",")
    try:
        return float(low), float(high if comma else low)
    except ValueError:
        raise InputError(f'{option} is "{text}". Give one level in dB, or the lowest and highest, as 0,15.') from None
